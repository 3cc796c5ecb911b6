"""Owners and a simulated enclave, in threads."""

from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import datetime
from functools import cache
from uuid import uuid4

import duckdb

from epsiledger.analytics_backends.sources.opening import open_source
from epsiledger.policy.enclaves import Platform
from epsiledger.workflows.enclaves.simulated import TEST_ROOT_FILE, Simulator
from epsiledger.workflows.kinds.enclave import Job
from epsiledger.workflows.parties.held import Held
from epsiledger.workflows.settings import Setting
from tests.support.peers import in_threads, party_among

simulator = cache(Simulator.new)
EXACT = 1e9  # an epsilon


class World:
    """`owners` has, for each of an owner's tables, its policy and the SQL that makes its rows."""

    def __init__(self, folder, owners, platform=Platform.NITRO, **population):
        self.folder, self.simulator, self.peers = folder, simulator(platform), {}
        self.erased = {}
        self.parties = {name: name for name in owners} | {"vault": None}
        (folder / "root.pem").write_bytes(self.simulator.pem)
        datasets = {}
        for name, tables in owners.items():
            with duckdb.connect(folder / f"{name}.duckdb") as database:
                for table, (_, rows) in tables.items():
                    database.execute(f"CREATE TABLE {table} AS {rows}")
            policies = {table: policy for table, (policy, _) in tables.items()}
            datasets[name] = {"population": "all", "source": f"party://{name}", "tables": policies}
        self.setting = Setting(
            parties={name: {"owners": ["olga"]} for name in owners}
            | {"vault": {"owners": ["olga"], "enclave": self.simulator.allowed}},
            holds={name: name for name in owners},
            datasets=datasets,
            populations={"all": {"budget": {"epsilon": 10, "delta": 1e-6}, **population}},
            now=datetime(2027, 1, 1),
        )

    def move_to_own_population(self, owner):
        self.setting.populations[owner] = self.setting.populations["all"]
        moved = self.setting.datasets[owner].model_copy(update={"population": owner})
        self.setting.datasets[owner] = moved

    def job(self, sql, epsilon=EXACT, **settings):
        return Job(kind="enclave", parties=self.parties, sql=sql, epsilon=epsilon, **settings)

    def party(self, job, job_id, peers, stack):
        held = None
        if dataset := self.setting.datasets.get(peers.me):
            source = open_source(str(self.folder / f"{peers.me}.duckdb"), None, dataset)
            stack.enter_context(closing(source))
            held = Held(dataset, source, {}, self.setting.now, self.erased.get(peers.me))
        return party_among(
            peers,
            self.setting,
            job.terms(self.setting),
            held,
            self.folder / peers.me,
            job=job_id,
            files={TEST_ROOT_FILE: self.folder / "root.pem"},
            enclaves={"vault": self.simulator.allowed},
        )

    def run(self, job, job_id=None, changes=None, **plays):
        """`changes` replace parts of some parties, and `plays` what some of them do."""
        job_id = job_id or uuid4().hex

        def play(peers):
            self.peers[peers.me] = peers
            with ExitStack() as stack:
                party = self.party(job, job_id, peers, stack)
                party = replace(party, **(changes or {}).get(peers.me, {}))
                job.rehearse(party)
                if party.held:
                    party.held.unlock()
                return plays.get(peers.me, job.run)(party)

        outcomes = in_threads(list(self.parties), play)
        first, *others = (outcomes[name] for name in job.holders)
        assert all(other == first for other in others)
        return first

    def ask(self, sql, **settings):
        return self.run(self.job(sql, **settings))

    def bytes_sent(self, sender, to="vault"):
        return b"".join(data for peer, data in self.peers[sender].sent if peer == to)
