"""Gateways for tests: in this process, or as `epsiledger serve`."""

import re
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime
from importlib.resources import files

import httpx
import yaml

from epsiledger.gateway.admission import Shares
from epsiledger.gateway.gateway import Gateway
from epsiledger.gateway.messages import QueryRequest
from epsiledger.gateway.release_path import answer_query
from epsiledger.ledger.audit import list_entries
from epsiledger.ledger.database import Ledger, system_clock
from epsiledger.ledger.tokens import issue_token
from epsiledger.policy.models import Policy

HUGE = 1e14  # an epsilon at which noise is lost in rounding
EPSILEDGER = [sys.executable, "-m", "epsiledger"]


class Clock:
    def __init__(self, now=datetime(2026, 1, 14, 12, 30, 15, tzinfo=UTC)):
        self.now = now

    def __call__(self):
        return self.now


def clinic_policy(source, *, unlimited=False):
    """The sample policy as a dict to change, for a clinic of any size."""
    policy = yaml.safe_load(files("epsiledger.cli.sample").joinpath("policy.yaml").read_text())
    policy["datasets"]["clinic"]["source"] = str(source)
    del policy["populations"]["patients"]["size"]
    policy["populations"]["patients"]["budget"]["delta"] = 1e-6
    if unlimited:
        policy["populations"]["patients"]["budget"] = {"epsilon": 1e22, "delta": 0.01}
        policy["datasets"]["clinic"]["query"] = {"epsilon": HUGE}
        policy["grants"] = [{"team": "growth", "dataset": "clinic"}]
    return policy


def policy_for(source, tables, *, budget=1e22, price=HUGE, composition="gdp"):
    """One dataset, `data`, which ana may use."""
    population = {"budget": {"epsilon": budget, "delta": 0.01}, "composition": composition}
    dataset = {"population": "people", "source": str(source), "query": {"epsilon": price}}
    return {
        "populations": {"people": population},
        "datasets": {"data": dataset | {"tables": tables}},
        "users": {"ana": {"roles": ["analyst"]}, "cora": {"roles": ["compliance"]}},
        "grants": [{"user": "ana", "dataset": "data"}],
    }


class Site:
    """A gateway in this process, called below its doors."""

    def __init__(self, policy, state, clock=None):
        self.clock = clock or Clock()
        self.ledger = Ledger.in_folder(state, self.clock)
        self.gateway = Gateway(self.ledger, Policy.model_validate(policy), Shares(user_rate=1e9))

    def ask(self, sql, user="ana", key=None, **options):
        request = QueryRequest(sql=sql, **options)
        return answer_query(self.gateway, self.gateway.caller(user), request, key)

    def rows(self, sql, **options):
        return self.ask(sql, **options).rows

    def entries(self):
        return list_entries(self.ledger, 0, 10**6)

    def close(self):
        self.gateway.close()
        self.ledger.close()


def run(*arguments, **options):
    """Run an `epsiledger` command to its end."""
    command = [*EPSILEDGER, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def open_ledger(place, clock=system_clock, kind=Ledger):
    """`place` is a URL, or the Path of a folder."""
    return kind.at_url(place, clock) if isinstance(place, str) else kind.in_folder(place, clock)


class Served:
    """`epsiledger serve` in its own process. `where` is --state or --ledger, with its value."""

    program = EPSILEDGER

    def __init__(self, policy_path, where, *arguments):
        self.policy_path, self.where, self.arguments = policy_path, list(map(str, where)), arguments
        self.log_path = policy_path.with_suffix(".log")
        self._place, self._tokens = where[1], {}
        self.start()

    def start(self):
        command = [*self.program, "serve", self.policy_path, *self.where, "--port", "0"]
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen(
                [*command, *self.arguments], stdout=subprocess.PIPE, stderr=log, text=True
            )
        self.banner = self.process.stdout.readline()
        assert self.banner, self.log_path.read_text()
        self.url = re.search(r"https?://\S+", self.banner)[0]

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()

    def token(self, user):
        if user not in self._tokens:
            with closing(open_ledger(self._place)) as ledger:
                self._tokens[user] = issue_token(ledger, user)
        return self._tokens[user]

    def call(self, method, path, user="ana", key=None, **options):
        headers = {"Authorization": f"Bearer {self.token(user)}"} if user else {}
        headers |= {"Idempotency-Key": key} if key else {}
        headers |= options.pop("headers", {})
        return httpx.request(
            method, self.url + path, headers=headers, timeout=60, verify=False, **options
        )

    def query(self, sql, user="ana", key=None, **options):
        return self.call("POST", "/v1/query", user, key, json={"sql": sql, **options})

    def run(self, *arguments, user="ana", **options):
        """Run a client command against this gateway."""
        return run(*arguments, "--url", self.url, "--token", self.token(user), **options)
