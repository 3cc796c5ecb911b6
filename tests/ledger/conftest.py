"""Every test in this folder runs on SQLite and on PostgreSQL."""

from contextlib import closing

import pytest

from epsiledger.ledger.charges import Order, charge
from epsiledger.mechanisms.costs import Price
from epsiledger.mechanisms.noise import Mechanism
from epsiledger.policy.models import Policy
from tests.support.gateways import Clock, open_ledger
from tests.support.policies import apply_policy


class Books:
    """A ledger under a small policy in basic mode, where epsilons simply add."""

    def __init__(self, place):
        self.clock = Clock()
        self.open_ledger = lambda: open_ledger(place, self.clock)
        self.ledger = self.open_ledger()

    def apply(self, datasets=None, grants=None, budget=1, composition="basic", also=(), team="t"):
        """`datasets` gives each name its population and its place."""
        datasets = datasets or {"clinic": ("patients", "file")}
        limit = {"budget": {"epsilon": budget, "delta": 1e-6}, "composition": composition}
        policy = Policy(
            populations=dict.fromkeys([*(each for each, _ in datasets.values()), *also], limit),
            datasets={
                name: {"population": population, "source": place, "tables": {"t": {"person": "p"}}}
                for name, (population, place) in datasets.items()
            },
            users={"ana": {"team": team}, "ben": {"team": team}},
            grants=grants or [{"team": team, "dataset": name} for name in datasets],
        )
        places = {name: {place} for name, (_, place) in datasets.items()}
        self.stored = apply_policy(self.ledger, policy, places)
        return self.stored

    def charge(self, epsilon, user="ana", dataset="clinic", key=None):
        price = Price(Mechanism.LAPLACE, epsilon, 0.0)
        return charge(self.ledger, Order(self.stored, user, dataset, "SELECT", "plan", price, key))

    def restart(self):
        self.close()
        self.ledger = self.open_ledger()

    def close(self):
        self.ledger.close()


@pytest.fixture(params=["sqlite", "postgres"])
def where(request, tmp_path):
    """The options that name a new ledger on the command line."""
    if request.param == "sqlite":
        return "--state", tmp_path / "state"
    return "--ledger", request.getfixturevalue("postgres").new_database()


@pytest.fixture
def books(where):
    with closing(Books(where[1])) as opened:
        opened.apply()
        yield opened
