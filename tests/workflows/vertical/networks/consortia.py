"""The kinds of vertical networks in threads, on CSV files, with no gateway."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import rankdata

from epsiledger.analytics_backends.sources.opening import open_source
from epsiledger.workflows.kinds import kind_named
from epsiledger.workflows.parties.encoding import decode
from epsiledger.workflows.parties.held import Held
from epsiledger.workflows.settings import Setting
from epsiledger.workflows.vertical.cohorts import held_out
from epsiledger.workflows.vertical.models import PART_FILE
from tests.support.peers import in_threads, party_among

NUMBER, FLAG = {"type": "real", "bounds": [-4, 4]}, {"type": "boolean"}
COLUMNS = dict.fromkeys(["a", "b", "c", "idle"], NUMBER) | {
    "colour": {"type": "text", "values": ["red", "blue"]},
    "y": FLAG,
    "late": FLAG,
}
SQL = {
    "bank": "SELECT a, y FROM t",
    "shop": "SELECT b, idle FROM t",
    "telco": "SELECT c, colour FROM t",
}


def people(count, seed=0):
    """Synthetic. About a quarter have the label, whose log-odds are linear in the columns."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(count, 4)).round(3), columns=["a", "b", "c", "idle"])
    frame["colour"], frame["id"] = random.choice(["red", "blue"], count), np.arange(count)
    odds = frame.a / 2 + 1.5 * frame.b - frame.c + (frame.colour == "red") - 2.2
    return frame.assign(y=random.random(count) < expit(odds), late=random.random(count) < 0.5)


def is_held_out(frame):
    return held_out([str(each) for each in frame.id], "", 0.2)


def auc(scores, labels):
    labels = np.asarray(labels, bool)
    ranks, positives = rankdata(scores), labels.sum()
    return (ranks[labels].mean() - (positives + 1) / 2) / (len(labels) - positives)


class Consortium:
    """`frames` has each party's rows, and `sql` which columns of them it brings."""

    def __init__(self, folder, frames, sql=SQL, columns=COLUMNS):
        self.folder, self.sql, self.peers = folder, {name: sql[name] for name in frames}, {}
        for name, frame in frames.items():
            (folder / name).mkdir(parents=True)
            frame.sample(frac=1, random_state=len(name)).to_csv(
                folder / name / "t.csv", index=False
            )
        dataset = {"population": "people", "tables": {"t": {"person": "id", "columns": columns}}}
        self.setting = Setting(
            parties={name: {"owners": ["owner"]} for name in frames},
            holds={name: name for name in frames},
            datasets={name: dataset | {"source": f"party://{name}"} for name in frames},
            populations={"people": {"budget": {"epsilon": 1e6, "delta": 1e-5}, "size": 30_000}},
            now=datetime(2027, 1, 1, tzinfo=UTC),
        )
        self._sources = {
            name: open_source(str(folder / name), None, each)
            for name, each in self.setting.datasets.items()
        }

    def spec(self, kind, **settings):
        usual = {"kind": kind, "sql": self.sql, "label_holder": "bank", "label": "y"}
        return kind_named(kind)(**usual | {"parties": {n: n for n in self.sql}} | settings)

    def terms(self, kind, **settings):
        return self.spec(kind, **settings).terms(self.setting)

    def run(self, kind, meddle=lambda peers: None, **settings):
        self.last = spec = self.spec(kind, **settings)

        def protocol(party):
            self.peers[party.name] = party.peers
            meddle(party.peers)
            return spec.run(party)

        [outcome] = filter(None, self._play(list(spec.parties), protocol).values())
        return outcome

    def score(self, frame):
        """By the last model, from its saved parts."""
        cells = {name: frame[name].tolist() for name in frame}
        scorers = self.last.scorers
        found = self._play(scorers, lambda party: self.last.score(party, "job", cells, len(frame)))
        assert all(found[other] is None for other in scorers[1:])
        return found[scorers[0]]

    def part(self, party, kind):
        return kind.model_validate_json((self.folder / party / "job" / PART_FILE).read_bytes())

    def sent(self, sender, to):
        return [decode(data) for receiver, data in self.peers[sender].sent if receiver == to]

    def _play(self, names, protocol):
        terms = self.last.terms(self.setting)

        def take_part(peers):
            held = Held(
                self.setting.datasets[peers.me], self._sources[peers.me], {}, self.setting.now
            )
            held.unlock()
            party = party_among(peers, self.setting, terms, held, self.folder / peers.me)
            return protocol(party)

        return in_threads(names, take_part)
