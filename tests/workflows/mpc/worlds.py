"""Parties with small tables of their own, without a gateway."""

import csv
from datetime import datetime

from epsiledger.analytics_backends.sources.opening import open_source
from epsiledger.policy.datasets import Dataset
from epsiledger.workflows.parties.held import Held
from epsiledger.workflows.settings import Setting
from tests.support.peers import in_threads, party_among

NOW = datetime(2026, 1, 1)
COLUMNS = {
    "id": {"type": "integer", "bounds": [1, 2000]},
    "kind": {"type": "text", "values": ["a", "b"]},
    "n": {"type": "integer", "bounds": [-10, 100]},
    "x": {"type": "numeric", "bounds": [0, 1000]},
    "note": {"type": "text"},
}


class World:
    """`rows` has each party's, as (id, kind, n, x), or None for a party without a dataset.
    `tables` changes a party's table in the policy, and may give it another `name`."""

    def __init__(self, folder, rows, *, disjoint=False, delta=1e-6, max_rows=1000, tables=None):
        self.parties = {party: None if own is None else party for party, own in rows.items()}
        holders, datasets, self.held = [p for p in rows if self.parties[p]], {}, {}
        for party in holders:
            table = {"person": "id", "max_rows": max_rows, "columns": COLUMNS}
            table |= (tables or {}).get(party, {})
            name = table.pop("name", "t")
            path = folder / party / f"{name}.csv"
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("w", newline="") as file:
                csv.writer(file).writerows([COLUMNS, *((*row, "x") for row in rows[party])])
            dataset = Dataset(population="people", source=f"party://{party}", tables={name: table})
            datasets[party] = dataset
            self.held[party] = Held(dataset, open_source(str(path), None, dataset), {}, NOW)
            self.held[party].unlock()
        population = {
            "budget": {"epsilon": 1e6, "delta": delta},
            "composition": "gdp" if delta else "basic",
            "disjoint": holders * disjoint,
        }
        self.folder = folder
        self.setting = Setting(
            parties={party: {"owners": ["owner"]} for party in rows},
            holds={party: party for party in holders},
            datasets=datasets,
            populations={"people": population},
            now=NOW,
        )

    def spec(self, kind, **settings):
        return kind(kind="any", parties=self.parties, **settings)

    def play(self, spec):
        """Each party's outcome and peers."""
        terms = spec.terms(self.setting)

        def protocol(peers):
            party = party_among(peers, self.setting, terms, self.held.get(peers.me), self.folder)
            spec.rehearse(party)
            return spec.run(party), peers

        return in_threads(list(self.parties), protocol)

    def run(self, kind, **settings):
        first, *others = (
            each for each, _ in self.play(self.spec(kind, **settings)).values() if each
        )
        assert all(other == first for other in others)
        return first
