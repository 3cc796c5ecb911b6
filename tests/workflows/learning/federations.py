"""The `train` kind in threads, on CSV files, with no gateway."""

from datetime import UTC, datetime
from functools import cached_property

import numpy as np
import pandas as pd

from epsiledger.analytics_backends.sources.opening import open_source
from epsiledger.workflows.kinds.train import Job
from epsiledger.workflows.learning.checkpoints import State
from epsiledger.workflows.learning.rounds import state_path
from epsiledger.workflows.parties.held import Held
from epsiledger.workflows.settings import Setting
from tests.support.peers import in_threads, party_among
from tests.workflows.learning.samples import MODULES

COLUMNS = {
    "x": {"type": "real", "bounds": [-3, 3]},
    "colour": {"type": "text", "values": ["red", "blue"]},
    "y": {"type": "boolean"},
    "note": {"type": "text"},
    "image": {"type": "integer"},
}


def rows(people, seed=0, each=1):
    """`y` follows from `x` and `colour`, so a model can get nearly all of them right."""
    random, count = np.random.default_rng(seed), people * each
    x, colour = random.normal(size=count).round(3), random.choice(["red", "blue"], count)
    found = {"id": np.arange(count) // each, "x": x, "colour": colour, "note": "text"}
    return pd.DataFrame(found | {"y": x + (colour == "red") > 0.5, "image": np.arange(count)})


class Federation:
    def __init__(self, folder, tables, disjoint=True, arrays=None, files=None):
        self.folder, self.names, self.arrays, self.files = folder, list(tables), arrays, files
        for name, table in tables.items():
            (folder / name).mkdir(parents=True)
            table.to_csv(folder / name / "t.csv", index=False)
        dataset = {"population": "people", "tables": {"t": {"person": "id", "columns": COLUMNS}}}
        budget = {"budget": {"epsilon": 1e6, "delta": 1e-5}}
        self.setting = Setting(
            parties={name: {"owners": ["owner"]} for name in tables},
            holds={name: name for name in tables},
            datasets={name: dataset | {"source": f"party://{name}"} for name in tables},
            populations={"people": budget | {"disjoint": self.names * disjoint}},
            now=datetime(2027, 1, 1, tzinfo=UTC),
        )
        self.jobs, self.published = 0, {}

    @cached_property
    def _sources(self):
        datasets = self.setting.datasets.items()
        return {name: open_source(str(self.folder / name), None, each) for name, each in datasets}

    def spec(self, **settings):
        usual = {"kind": "train", "sql": "SELECT x, colour, y FROM t", "label": "y"}
        return Job(**usual | {"parties": {name: name for name in self.names}} | settings)

    def terms(self, **settings):
        return self.spec(**settings).terms(self.setting)

    def run(self, meddle=lambda peers: None, resume=False, **settings):
        """`meddle` gets each party's peers first. `resume` goes on with the last job."""
        spec, terms = self.spec(**settings), self.terms(**settings)
        self.jobs += not resume

        def take_part(peers, held):
            party = party_among(
                peers,
                self.setting,
                terms,
                held,
                self.folder / "jobs" / peers.me,
                job=f"job{self.jobs}",
                attempt=1 + resume,
                files=self.files or {},
                modules=MODULES,
                publish=self.published.__setitem__,
            )
            spec.rehearse(party)
            if held:
                held.unlock()
            meddle(peers)
            return spec.run(party)

        def protocol(peers):
            if peers.me not in self.names:
                return take_part(peers, None)
            dataset = self.setting.datasets[peers.me]
            source = self._sources[peers.me]
            return take_part(peers, Held(dataset, source, self.arrays or {}, self.setting.now))

        [outcome] = filter(None, in_threads(list(spec.parties), protocol).values())
        return outcome

    def state(self, aggregator=None):
        folder = self.folder / "jobs" / (aggregator or self.names[0]) / f"job{self.jobs}"
        return State.load(state_path(folder))

    def model(self):
        path = self.folder / "model.safetensors"
        path.write_bytes(self.published[path.name])
        return path
