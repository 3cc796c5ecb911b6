import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from epsiledger.errors import BudgetSpent, Conflict
from epsiledger.ledger.answers import (
    RequestKey,
    earlier_attempt,
    record_answer,
    record_stage,
)
from epsiledger.ledger.audit import list_entries, verify
from epsiledger.ledger.charges import Outdated
from epsiledger.ledger.pieces import FLIGHT_TIME, last_entry_unless_in_flight
from epsiledger.ledger.tables import Stage

OPEN = {"team": "t", "dataset": "clinic"}


def fits(books, *arguments, **options):
    try:
        return bool(books.charge(*arguments, **options))
    except BudgetSpent:
        return False


def test_ten_tenths_fit_and_the_eleventh_does_not_even_after_a_restart(books):
    assert [fits(books, 0.1) for _ in range(11)] == [True] * 10 + [False]
    books.restart()
    assert books.apply().version == 1
    assert not fits(books, 1e-30)


def test_a_refusal_names_the_account_the_shortfall_and_what_would_fit(books):
    books.apply(grants=[{"user": "ana", "dataset": "clinic", "epsilon": 0.5, "per": "month"}])
    books.charge(0.3)
    words = "user ana on clinic per month is short by 0.2.*epsilon 0.2 or less.*2026-02-01"
    with pytest.raises(BudgetSpent, match=words):
        books.charge(0.4)


def test_users_and_datasets_share_their_populations_budget(books):
    books.apply({"clinic": ("patients", "a"), "labs": ("patients", "b"), "hr": ("staff", "c")})
    books.charge(0.6, "ana", "clinic")
    assert not fits(books, 0.6, "ben", "labs")
    assert fits(books, 0.6, "ben", "hr")
    keys = [(e.user, e.dataset, e.population) for e in list_entries(books.ledger, 0, 9)]
    assert keys == [("ana", "clinic", "patients"), ("ben", "hr", "staff")]


def test_a_charge_passes_every_cap_or_none(books):
    books.apply(
        grants=[OPEN | {"epsilon": 0.5}, {"user": "ben", "dataset": "clinic", "epsilon": 0.2}]
    )
    assert not fits(books, 0.3, "ben")
    assert fits(books, 0.5, "ana")  # the refused charge took nothing from the team
    assert not fits(books, 0.1, "ben")


@pytest.mark.parametrize(("per", "days"), [("day", 1), ("week", 5), ("month", 18)])
def test_a_window_renews_but_the_population_does_not(books, per, days):
    books.apply(grants=[OPEN | {"epsilon": 0.4, "per": per}])
    books.charge(0.4)
    books.clock.now += timedelta(days=days - 1)
    assert not fits(books, 0.1)
    books.clock.now += timedelta(days=1)
    assert fits(books, 0.4)
    books.clock.now -= timedelta(days=1)  # a clock that jumps back renews nothing
    assert not fits(books, 0.1)
    books.clock.now += timedelta(days=40)
    assert not fits(books, 0.4)


def test_a_cap_counts_what_was_spent_while_it_was_away(books):
    capped = [OPEN | {"epsilon": 0.5}]
    books.apply(grants=capped)
    books.charge(0.1)
    books.apply()
    books.charge(0.3)
    books.apply(grants=capped)
    assert not fits(books, 0.2) and fits(books, 0.1)


def test_a_charge_planned_under_an_older_policy_is_not_made(books):
    older = books.stored
    books.apply(budget=0.5)
    books.stored = older
    with pytest.raises(Outdated):
        books.charge(0.9)
    assert list_entries(books.ledger, 0, 9) == []


def test_racing_charges_never_overspend(books):
    with ThreadPoolExecutor(16) as pool:
        assert sum(pool.map(lambda _: fits(books, 0.05), range(64))) == 20
    assert verify(books.ledger).faults == []


def test_a_key_is_charged_once_however_many_race(books):
    key = RequestKey("ana", "k", "request")
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: books.charge(1, key=key).id, range(16)))) == 1
    with pytest.raises(Conflict):
        earlier_attempt(books.ledger, RequestKey("ana", "k", "another request"))
    assert earlier_attempt(books.ledger, RequestKey("ben", "k", "request")).entry is None


def test_only_the_first_stage_and_answer_are_ever_given(books):
    key = RequestKey("ana", "k", "request")
    entry = books.charge(0.1, key=key)
    assert earlier_attempt(books.ledger, key).stages == []
    for draw in ("first", "second"):
        stage = Stage(entry_id=entry.id, number=0, is_last=True, content=draw)
        assert record_stage(books.ledger, stage) == (draw == "first")
    assert earlier_attempt(books.ledger, key).stages == ["first"]
    assert [record_answer(books.ledger, key, draw) for draw in ("first", "second")] == ["first"] * 2


def test_a_purchase_is_in_flight_until_it_is_settled_or_stale(books):
    entries = [books.charge(0.1), books.charge(0.1)]
    assert last_entry_unless_in_flight(books.ledger, "another plan") == 2
    for entry in entries:
        assert last_entry_unless_in_flight(books.ledger, "plan") is None
        record_stage(books.ledger, Stage(entry_id=entry.id, number=0, is_last=True, content=""))
    assert last_entry_unless_in_flight(books.ledger, "plan") == 2
    books.charge(0.1)
    books.clock.now += FLIGHT_TIME
    assert last_entry_unless_in_flight(books.ledger, "plan") == 3


@pytest.mark.parametrize("seed", range(3))
def test_the_ledger_agrees_with_a_plain_model(books, seed):
    """Random charges, days, restarts and caps, in hundredths."""
    rng, day, spent, caps = random.Random(seed), 0, Counter(), {}
    books.apply(budget=4)
    for _ in range(120):
        match rng.choice(["charge"] * 6 + ["day", "policy", "restart"]):
            case "day":
                day, books.clock.now = day + 1, books.clock.now + timedelta(days=1)
            case "restart":
                books.restart()
            case "policy":
                caps = {user: rng.randint(10, 60) for user in ("ana", "ben") if rng.random() < 0.7}
                daily = [
                    {"user": user, "dataset": "clinic", "epsilon": cap / 100, "per": "day"}
                    for user, cap in caps.items()
                ]
                books.apply(budget=4, grants=[OPEN, *daily])
            case "charge":
                user, price = rng.choice(["ana", "ben"]), rng.randint(1, 20)
                expected = spent.total() + price <= 400 and spent[user, day] + price <= caps.get(
                    user, 400
                )
                assert fits(books, price / 100, user) == expected
                spent[user, day] += price * expected
    assert verify(books.ledger).faults == []
