"""Vertical jobs in threads, on rows that a test gives. The data is synthetic."""

from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
from scipy.special import expit

from epsiledger.workflows.kinds import read_spec
from epsiledger.workflows.parties.held import Rows
from epsiledger.workflows.settings import Earlier, Setting
from tests.support.peers import in_threads, party_among

REAL = {"type": "real", "bounds": [-10, 10]}
COLUMNS = {
    "bank": {"y": {"type": "boolean"}, "late": {"type": "boolean"}, "a": REAL},
    "shop": {"b": REAL, "tier": {"type": "text", "values": ["p", "q", "r"]}, "drifts": REAL},
    "telco": {"c": REAL, "idle": REAL},
}


def people(count, seed=0):
    """By party and column. A missing `b` is as risky as a high one, and `idle` says nothing."""
    random = np.random.default_rng(seed)
    a, b, c, idle, luck = random.normal(size=(5, count))
    tier, late = random.choice(["p", "q", "r"], count), random.random(count) < 0.5
    is_missing = random.random(count) < 0.15
    odds = a + 1.5 * np.where(is_missing, 2, b) + c + (tier == "q") - 1.5
    columns = {
        "bank": {"y": random.random(count) < expit(odds), "late": late, "a": a},
        "shop": {"b": np.where(is_missing, None, b), "tier": tier, "drifts": a + luck + 2 * late},
        "telco": {"c": c, "idle": idle},
    }
    return {
        party: {"id": list(range(count))} | {name: cells.tolist() for name, cells in own.items()}
        for party, own in columns.items()
    }


@dataclass
class HeldRows:
    table: dict
    setting: Setting
    party: str

    def rows_plan(self, sql):
        return self.setting.rows_plan(self.party, sql)

    def rows(self, sql):
        plan = self.rows_plan(sql)
        columns = {name: tuple(self.table[name]) for name in plan.columns}
        return Rows(plan, tuple(self.table["id"]), columns)


class World:
    """`seen` has the messages of the last job, by sender."""

    def __init__(self, folder, tables, parties=("bank", "shop"), columns=COLUMNS):
        self.folder, self.tables, self.parties, self.columns = folder, tables, parties, columns
        self.earlier, self.seen = {}, {}

    def document(self, kind, **settings):
        sql = {each: f"SELECT {', '.join(self.columns[each])} FROM t" for each in self.parties}
        labelled = {} if kind == "predict" else {"label_holder": "bank", "label": "y"}
        parties = {party: party for party in self.parties}
        return {"kind": kind, "parties": parties, "sql": sql} | labelled | settings

    def setting(self):
        def dataset(party):
            tables = {"t": {"person": "id", "columns": self.columns[party]}}
            return {"population": "people", "source": f"party://{party}", "tables": tables}

        return Setting(
            parties={party: {"owners": ["olga"], "key": "0" * 64} for party in self.parties},
            holds={party: party for party in self.parties},
            datasets={party: dataset(party) for party in self.parties},
            populations={"people": {"budget": {"epsilon": 1e6, "delta": 1e-5}}},
            earlier=self.earlier,
            now=datetime(2026, 1, 1, tzinfo=UTC),
        )

    def terms(self, kind, **settings):
        return read_spec(self.document(kind, **settings)).terms(self.setting())

    def run(self, job, kind, **settings):
        document, setting = self.document(kind, **settings), self.setting()
        spec = read_spec(document)
        terms = spec.terms(setting)

        def play(peers):
            held = HeldRows(self.tables[peers.me], setting, peers.me)
            party = party_among(peers, setting, terms, held, self.folder / peers.me, job=job)
            self.seen[peers.me] = peers.sent
            spec.rehearse(party)
            return spec.run(party)

        [outcome] = filter(None, in_threads(self.parties, play).values())
        self.earlier[job] = Earlier(spec=document, terms=terms, outcome=outcome)
        return outcome
