"""Training and unlearning jobs with each party in a thread, on CSV files, with no gateway."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from epsiledger.analytics_backends.algebra.catalog import People
from epsiledger.analytics_backends.sources.opening import open_source
from epsiledger.errors import JobFailed
from epsiledger.policy.datasets import Dataset
from epsiledger.workflows.erasures import Erasure
from epsiledger.workflows.kinds import read_spec
from epsiledger.workflows.learning.checkpoints import State
from epsiledger.workflows.learning.rounds import state_path
from epsiledger.workflows.parties.held import Erased, Held
from epsiledger.workflows.settings import Earlier, Setting
from tests.support.peers import in_threads, party_among, pixels_in


@dataclass
class Erasing:
    """Whole clients, and people: at one party, or else wherever they appear."""

    clients: tuple = ()
    people: tuple = ()
    at: str | None = None

    def erasures(self, holders):
        found = {client: Erasure(scope="client", parties=[client]) for client in self.clients}
        if self.people:
            scope, parties = ("people", [self.at]) if self.at else ("person", holders)
            found["people"] = Erasure(scope=scope, parties=parties)
        return found

    def whom_at(self, party):
        ids = self.people if self.at in (None, party) else ()
        return People(frozenset(map(str, ids)), party in self.clients)


@dataclass
class Run:
    id: str
    spec: object
    setting: Setting
    terms: object
    erasings: list  # the last is the one that it serves
    outcome: object = None
    weights: object = None
    files: dict = field(default_factory=dict)
    peers: dict = field(default_factory=dict)
    progress: list = field(default_factory=list)

    @property
    def figures(self):
        return self.outcome.certificate.figures


def crash_at(*moment):
    """A watch for `World.run`, by a step's name and how much of it is done."""

    def watch(*now):
        if now == moment:
            raise JobFailed("It has crashed.")

    return watch


class World:
    def __init__(self, folder, tables, columns, spec, *, arrays=None, files=None, disjoint=True):
        """`spec` has what all its training specs share. A party that `tables` lacks only helps."""
        self.folder, self.names, self.arrays, self.files = folder, list(tables), arrays, files
        self._spec, self.disjoint, self.jobs = spec, self.names * disjoint, 0
        self._datasets, self._sources = {}, {}
        for name, table in tables.items():
            (folder / name).mkdir(parents=True)
            table.to_csv(folder / name / "t.csv", index=False)
            own = {"t": {"person": "id", "columns": {"id": {"type": "integer"}} | columns}}
            dataset = Dataset(population="people", source=f"party://{name}", tables=own)
            self._datasets[name] = dataset
            self._sources[name] = open_source(str(folder / name), None, dataset)

    def training(self, **settings):
        parties = {"hub": None} | {name: name for name in self.names}
        return self._draft({"kind": "train", "parties": parties} | self._spec | settings, [])

    def unlearning(self, old, erasing, **settings):
        parties = old.outcome.handover["spec"]["parties"]
        spec = {"kind": "unlearn", "parties": parties, "exact": old.spec.exact, "replaces": old.id}
        earlier = Earlier(spec={"kind": old.spec.kind}, terms=old.terms, outcome=old.outcome)
        return self._draft(spec | settings, [*old.erasings, erasing], earlier={old.id: earlier})

    def train(self, **settings):
        return self.run(self.training(**settings))

    def unlearn(self, old, erasing, **settings):
        return self.run(self.unlearning(old, erasing, **settings))

    def _draft(self, document, erasings, **more):
        spec, budget = read_spec(document), {"epsilon": 1e6, "delta": 1e-5}
        setting = Setting(
            parties={name: {"owners": ["owner"]} for name in spec.parties},
            holds={name: name for name in spec.holders},
            datasets={name: self._datasets[name] for name in spec.holders},
            populations={"people": {"budget": budget, "disjoint": self.disjoint}},
            now=datetime(2027, 1, 1, tzinfo=UTC),
            serves=erasings[-1].erasures(spec.holders) if erasings else {},
            **more,
        )
        self.jobs += 1
        return Run(f"{self.jobs:016x}", spec, setting, spec.terms(setting), erasings)

    def _held(self, run, name):
        *before, served = [People(), *(each.whom_at(name) for each in run.erasings)]
        ids = frozenset().union(*(each.ids for each in before))
        erased = Erased(People(ids) if ids else None, served if run.erasings else None)
        arrays = pixels_in(self.arrays[name]) if self.arrays else {}
        return Held(self._datasets[name], self._sources[name], arrays, run.setting.now, erased)

    def folder_of(self, run, party="hub"):
        return self.folder / "jobs" / party / run.id

    def run(self, run, attempt=1, watch=lambda step, done: None):
        def protocol(peers):
            def progress(step, done, of):
                run.progress.append((peers.me, step, done, of))
                watch(step, done)

            run.peers[peers.me] = peers
            held = self._held(run, peers.me) if peers.me in run.spec.holders else None
            party = party_among(
                peers,
                run.setting,
                run.terms,
                held,
                self.folder / "jobs" / peers.me,
                job=run.id,
                attempt=attempt,
                files=self.files or {},
                progress=progress,
                publish=run.files.__setitem__,
            )
            run.spec.rehearse(party)
            if held:
                held.unlock()
            return run.spec.run(party)

        outcomes = in_threads(list(run.spec.parties), protocol)
        [(aggregator, run.outcome)] = [each for each in outcomes.items() if each[1]]
        if run.files:
            run.weights = State.load(state_path(self.folder_of(run, aggregator))).weights
        return run
