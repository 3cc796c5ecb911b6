import os
import shutil
from contextlib import ExitStack, closing

import duckdb
import pytest
from fastapi.testclient import TestClient

from epsiledger.gateway.gateway import Gateway
from epsiledger.gateway.http import create_app
from epsiledger.ledger.charges import Order, charge
from epsiledger.ledger.policies import current_policy
from epsiledger.mechanisms.costs import Price
from epsiledger.mechanisms.noise import Mechanism
from epsiledger.policy.models import Policy
from tests.support.gateways import Clock, open_ledger, policy_for
from tests.support.monitoring import SCRAPE_TOKEN, SECRET, Receiver, Scrape
from tests.support.policies import apply_policy


@pytest.fixture(autouse=True)
def secrets(monkeypatch):
    monkeypatch.setenv("EPSILEDGER_METRICS_TOKEN", SCRAPE_TOKEN)
    monkeypatch.setenv("EPSILEDGER_WEBHOOK_SECRET", SECRET)


@pytest.fixture(scope="session")
def prometheus_programs():
    if not (shutil.which("prometheus") and shutil.which("promtool")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Prometheus is not installed")


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("monitored") / "t.duckdb"
    with duckdb.connect(path) as database:
        database.execute(
            "CREATE TABLE t AS SELECT range AS p, DATE '2026-01-01' AS day FROM range(99)"
        )
    return path


@pytest.fixture
def policy(source):
    """A budget of 10 in basic mode, where epsilons simply add, and a default price of 1."""
    day = {"type": "date", "bounds": ["2025-01-01", "2099-12-31"]}
    tables = {"t": {"person": "p", "columns": {"day": day}}}
    return policy_for(source, tables, budget=10, price=1, composition="basic")


@pytest.fixture
def receiver():
    with closing(Receiver()) as started:
        yield started


class Monitored:
    """A gateway in this process. Its chores run only when they are asked for."""

    def __init__(self, ledger, policy):
        self.ledger, self.clock = ledger, ledger.clock
        self.gateway = Gateway(ledger, Policy.model_validate(policy))
        app = create_app(self.gateway)
        self.monitor, self.http = app.state.monitor, TestClient(app)

    def apply(self, policy):
        places = {name: each.places for name, each in self.gateway._open.items()}
        apply_policy(self.ledger, Policy.model_validate(policy), places)

    def charge(self, epsilon, user="ana", periods=None):
        price, stored = Price(Mechanism.LAPLACE, epsilon, 0.0), current_policy(self.ledger)
        charge(self.ledger, Order(stored, user, "data", "SELECT", "plan", price, None, periods))

    def scrape(self):
        return Scrape(self.monitor.exposition())

    def do_chores(self):
        self.monitor.watch_ledger()
        self.monitor.send_messages()

    def close(self):
        self.gateway.close()
        self.ledger.close()


@pytest.fixture
def store():
    return "sqlite"


@pytest.fixture
def monitored(request, store, tmp_path):
    """Opens gateways that share a ledger and a clock. A test may parametrize `store`."""
    clock = Clock()
    shared = request.getfixturevalue("postgres").new_database() if store == "postgres" else None

    def start(policy, url=shared):
        ledger = open_ledger(url or tmp_path / "state", clock)
        return stack.enter_context(closing(Monitored(ledger, policy)))

    with ExitStack() as stack:
        yield start
