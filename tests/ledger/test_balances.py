"""A balance that is missing or behind catches up to the plain sum of its entries."""

import random
from datetime import date, timedelta

import pytest
from sqlalchemy import event

from epsiledger.ledger import balances
from epsiledger.ledger.audit import verify
from epsiledger.ledger.charges import Order, charge
from epsiledger.ledger.standings import standings
from epsiledger.mechanisms.costs import Price
from epsiledger.mechanisms.noise import Mechanism
from epsiledger.policy.models import Policy
from tests.support.big_ledger import plain_sum
from tests.support.policies import apply_policy

DAYS = [date(2025, 3, day) for day in range(1, 13)]


def apply(books, population, caps=()):
    day = {"type": "date", "bounds": [DAYS[0], DAYS[-1]]}
    table = {"person": "p", "time": "day", "columns": {"day": day}}
    budget = {"budget": {"epsilon": 100, "delta": 1e-6}, "unit": "person-day"}
    policy = Policy(
        populations={population: budget},
        datasets={"daily": {"population": population, "source": "x", "tables": {"t": table}}},
        users={"ana": {"team": "t"}, "ben": {"team": "t"}},
        grants=[{"dataset": "daily"} | each for each in ({"team": "t"}, *caps)],
    )
    return apply_policy(books.ledger, policy, {"daily": {"x"}})


def buy(books, stored, user, epsilon, periods):
    price = Price(Mechanism.LAPLACE, epsilon, 0.0)
    charge(books.ledger, Order(stored, user, "daily", "SELECT", "plan", price, periods=periods))


@pytest.mark.parametrize("few_entries", [0, 2000], ids=["by the totals", "by the entries"])
def test_every_account_has_spent_the_sum_of_its_entries(books, monkeypatch, few_entries):
    monkeypatch.setattr(balances, "_FEW_ENTRIES", few_entries)
    rng, stored = random.Random(few_entries), apply(books, "people")
    caps = [
        {"epsilon": 100, "per": per} | holder
        for per in ("day", "week", None)
        for holder in ({"user": "ana"}, {"team": "t"})
    ]
    for step in range(1, 41):
        periods = tuple(sorted(rng.choices(DAYS, k=2)))
        buy(books, stored, rng.choice(["ana", "ben"]), rng.randint(1, 9) / 100, periods)
        books.clock.now += timedelta(hours=rng.choice([0, 0, 20, -7]))
        if step % 5 == 0:
            stored = apply(books, rng.choice(["people", "renamed"]), rng.sample(caps, 2))
        if step % 10 == 0:
            accounts = stored.accounts_of("ana", "daily", books.clock.now, (DAYS[0], DAYS[-1]))
            for standing in standings(books.ledger, accounts):
                assert standing.spent == plain_sum(books.ledger, standing.account.scope)
    assert verify(books.ledger).faults == []


def test_periods_share_one_pass_and_a_renewed_cap_needs_none(books, monkeypatch):
    monkeypatch.setattr(balances, "_FEW_ENTRIES", 0)
    daily, everything = [{"team": "t", "epsilon": 1, "per": "day"}], (DAYS[0], DAYS[-1])
    buy(books, apply(books, "people", daily), "ana", 0.1, everything)
    books.clock.now += timedelta(days=1)
    renamed, statements = apply(books, "renamed", daily), []
    event.listen(
        books.ledger.engine, "before_cursor_execute", lambda *sent: statements.append(sent[2])
    )
    buy(books, renamed, "ana", 0.1, everything)
    assert sum("FROM entry" in each for each in statements) == 1
