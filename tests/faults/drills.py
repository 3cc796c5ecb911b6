"""Two real gateways on one ledger, under load, while things around them are broken."""

import os
import random
import signal
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from decimal import Decimal

import httpx
import psycopg
import yaml
from sqlalchemy import text

from epsiledger.ledger.policies import current_policy
from epsiledger.ledger.tokens import issue_token
from epsiledger.policy.models import Policy
from tests.faults.clients import CAPPED, USERS, Clients
from tests.faults.evidence import Outage, check_entries, check_replies
from tests.faults.machinery import GatewayProcess, Link, filled, start_command, wait_for
from tests.faults.model import exact
from tests.support.gateways import open_ledger
from tests.support.policies import apply_policy

_ENTRIES = text('SELECT id, "user", epsilon, policy_version FROM entry ORDER BY sequence')
_CAPPED_PRICES = text(f"SELECT epsilon FROM entry WHERE \"user\" = '{CAPPED}'")
_UNSETTLED = text(
    "SELECT COUNT(*) FROM entry WHERE id NOT IN (SELECT entry_id FROM stage WHERE is_last)"
)
_OTHER_SESSIONS = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid()"""
_ROOM = Decimal("0.025")  # for two charges, and not for three


class Drill:
    def __init__(self, seed, place, sources, folder, stack):
        """`place` is the ledger's folder or URL, and `sources` a PostgreSQL server."""
        self._rng, self._place, self._folder = random.Random(seed), place, folder
        self._where = "--ledger" if isinstance(place, str) else "--state", place
        self.counts, self.slowest_recovery, self._outages = Counter(), Counter(), []
        self._link = stack.enter_context(closing(Link(sources.port)))
        self._source = _new_source(sources).replace(f":{sources.port}/", f":{self._link.port}/")
        self._caps = {1: _ROOM}  # by policy version
        (folder / "policy.yaml").write_text(yaml.safe_dump(self._policy(_ROOM)))
        self._gateways = []
        for name in ("first.log", "second.log"):
            gateway = GatewayProcess(folder / name, folder / "policy.yaml", *self._where)
            stack.callback(gateway.kill)
            self._gateways.append(gateway)
        for gateway in self._gateways:
            gateway.wait()
        self._ledger = stack.enter_context(closing(open_ledger(place)))
        tokens = {user: issue_token(self._ledger, user) for user in USERS}
        self.clients = stack.enter_context(closing(Clients(seed, self._gateways, tokens)))
        self._wait_for_charges()

    def _policy(self, cap):
        table = {"person": "id", "max_rows": 1, "columns": {"x": {"type": "integer"}}}
        population = {"budget": {"epsilon": 1e6, "delta": 0}, "composition": "basic"}
        dataset = {"population": "people", "source": self._source, "tables": {"people": table}}
        return {
            "populations": {"people": population},
            "datasets": {"data": dataset | {"query": {"epsilon": 0.005}, "refresh": "never"}},
            "users": {user: {"team": "all"} for user in USERS},
            "grants": [
                {"team": "all", "dataset": "data"},
                {"user": CAPPED, "dataset": "data", "epsilon": float(cap)},
            ],
        }

    def _raise_cap(self):
        """So that there is a last bit of budget to race for in every fault."""
        cap = _ROOM + sum(exact(price) for (price,) in self._ledger.fetch(_CAPPED_PRICES))
        places = {"data": set(current_policy(self._ledger).lineage.places["data"])}
        stored = apply_policy(self._ledger, Policy.model_validate(self._policy(cap)), places)
        self._caps[stored.version] = cap

    def _wait_for_each_gateway(self, is_awaited, what):
        since, start = time.monotonic(), len(self.clients.log)

        def has_happened():
            later = (each for each in self.clients.log[start:] if each.ended > since)
            return len({each.gateway for each in later if is_awaited(each, since)}) == 2

        wait_for(has_happened, f"{what} from each gateway")

    def _wait_for_charges(self):
        def is_new(exchange, since):
            return exchange.charge and not exchange.request.key and exchange.began > since

        self._wait_for_each_gateway(is_new, "a paid answer")

    def _wait_for_refusals(self, code):
        self._wait_for_each_gateway(lambda exchange, _: exchange.outcome == code, code)

    @contextmanager
    def _fault(self, name, *codes):
        """Afterwards, both gateways must charge and answer again."""
        self._raise_cap()
        time.sleep(self._rng.uniform(0, 0.15))
        began = time.monotonic()
        yield
        ended = time.monotonic()
        self._wait_for_charges()
        self._outages.append(Outage(codes, began, time.monotonic()))
        self.slowest_recovery[name] = max(self.slowest_recovery[name], time.monotonic() - ended)
        self.counts[name] += 1

    def kill_gateways(self):
        """One or both, and at times again while it starts."""
        victims = self._rng.sample(self._gateways, self._rng.choice([1, 1, 2]))
        with self._fault("rounds of kills"):
            self._kill_and_start(victims)
            if self._rng.random() < 0.15:
                time.sleep(self._rng.uniform(0, 0.5))
                self._kill_and_start(victims)
            for gateway in victims:
                gateway.wait()

    def _kill_and_start(self, victims):
        for gateway in victims:
            gateway.kill()
            self.counts["gateways killed"] += 1
        for gateway in victims:
            gateway.start()

    def restart_ledger(self, server, mode):
        with self._fault(f"ledger restarts, {mode}", "ledger_unavailable"):
            server.stop(mode)
            self._wait_for_refusals("ledger_unavailable")
            server.start()

    def end_ledger_sessions(self):
        with (
            self._fault("ledger sessions ended", "ledger_unavailable"),
            psycopg.connect(self._place) as connection,
        ):
            connection.execute(_OTHER_SESSIONS)

    def stall_gateway(self):
        """It is frozen while it holds the head. The other must answer all the same."""
        with self._fault("gateways stalled", "ledger_unavailable", "source_unavailable"):
            stalled = self._gateways[0].process.pid
            try:
                wait_for(lambda: self._is_caught_with_head(stalled), "a gateway to take the head")
                exchange = self.clients.send(self.clients.new_request(self._rng, ["ana"]), 1)
                assert exchange.status == 200, exchange
            finally:
                os.kill(stalled, signal.SIGCONT)

    def _is_caught_with_head(self, pid):
        os.kill(pid, signal.SIGCONT)
        time.sleep(self._rng.uniform(0.1, 0.3))
        os.kill(pid, signal.SIGSTOP)
        with psycopg.connect(self._place, options="-c lock_timeout=2s") as connection:
            try:
                connection.execute("SELECT 1 FROM head FOR UPDATE")
            except psycopg.errors.LockNotAvailable:
                return True
        return False

    def cut_source(self):
        with self._fault("source cuts", "source_unavailable"):
            self._link.cut_after(b"sum(")
            self._wait_for_refusals("source_unavailable")
            assert self._ledger.fetch(_UNSETTLED)[0][0], "the cut came before any charge"
            self._link.mend()

    def fill_disk(self, disk, server=None):
        with self._fault("full disks", "ledger_unavailable"):
            with filled(disk):
                self._wait_for_refusals("ledger_unavailable")
                wait_for(lambda: self._health() == {503}, "/healthz to show the full disk")
            if server:
                server.revive()
        assert self._health() == {200}

    def _health(self):
        urls = (f"http://127.0.0.1:{gateway.port}/healthz" for gateway in self._gateways)
        return {httpx.get(url, timeout=60).status_code for url in urls}

    def end(self):
        """Every key is tried until it is settled, and then the clients' log meets the ledger."""
        self.clients.close()
        for request in list(self.clients.unanswered):
            self.clients.send(request, self._rng.randrange(2))
        check_replies(self.clients.log, self._outages)
        assert not self.clients.unanswered
        entries = self._ledger.fetch(_ENTRIES)
        check_entries(self.clients.log, entries, self._caps)
        verifying = start_command(self._folder / "verify.log", "audit", "verify", *self._where)
        verifying.join()
        assert verifying.exitcode == 0, (self._folder / "verify.log").read_text()
        self.counts["requests"], self.counts["entries"] = len(self.clients.log), len(entries)
        self.counts["charges cut short"] = self._ledger.fetch(_UNSETTLED)[0][0]
        self.counts.update(f"requests: {each.outcome}" for each in self.clients.log)


def _new_source(server):
    url = server.new_database()
    with psycopg.connect(url) as connection:
        rows = "SELECT i AS id, i % 10 AS x FROM generate_series(1, 100) i"
        connection.execute(f"CREATE TABLE people AS {rows}")
    return url


@contextmanager
def drilling(seed, place, sources, folder):
    with ExitStack() as stack:
        drill = Drill(seed, place, sources, folder, stack)
        yield drill
        drill.end()
