"""Search, burn-downs and spending by user, against plain sums of the entries."""

import random
from datetime import date, timedelta

import pytest

from epsiledger.ledger import search
from epsiledger.ledger.accounts import cap_accounts
from epsiledger.ledger.audit import list_entries
from epsiledger.ledger.events import Kind
from epsiledger.ledger.search import search_entries, search_events
from epsiledger.ledger.selections import Selection
from epsiledger.ledger.spending import burn_down, every_account, spending_by_user
from epsiledger.ledger.vocabularies import BLOCK, LONGEST_QUERY
from epsiledger.policy.models import Grant
from tests.audit.histories import apply_monthly, buy, live_a_while, note
from tests.support.big_ledger import fill_ledger


def all_pages(books, selection, text="", limit=1000):
    found, before = [], None
    while True:
        page = search_entries(books.ledger, books.stored.lineage, selection, text, before, limit)
        found += [entry.sequence for entry in page.items]
        if not (before := page.next):
            return found


def test_search_finds_what_reading_every_entry_would(books, monkeypatch):
    books.apply({"clinic": ("patients", "file"), "hr": ("staff", "other")})
    for sql in ("WHERE a LIKE '50%_\\'", "x " * LONGEST_QUERY + "Needle", "WHERE n = '山田'"):
        buy(books, 1e-9, sql=sql)
        fill_ledger(books.ledger, BLOCK + 40, days=20)
    entries, rng = list_entries(books.ledger, 0, 10**6)[::-1], random.Random(0)
    monkeypatch.setattr(search, "_PATIENCE_SECONDS", -1)  # so that every page stops early
    monkeypatch.setattr(search, "_BLOCKS_AT_ONCE", 1)
    for text in ("", "", "", "needle", "%_\\", "_", "山", "ART 12", "t(*) from", "absent"):
        for _ in range(3):
            since = rng.choice([None, date(2026, 1, 1), date(2026, 1, 14)])
            until = rng.choice([None, None, date(2026, 1, 5)])
            user, dataset = rng.choice([None, "ana", "ben"]), rng.choice([None, "clinic", "hr"])
            chosen = Selection(since, until, user, dataset) if rng.random() < 0.7 else Selection()
            expected = [
                entry.sequence
                for entry in entries
                if text.lower() in entry.query.lower()
                and chosen.has_day(entry.created_at.date())
                and chosen.user in (None, entry.user)
                and chosen.dataset in (None, entry.dataset)
            ]
            assert all_pages(books, chosen, text, limit=97) == expected, (text, chosen)


def test_totals_and_search_follow_renames(books):
    dataset, population = live_a_while(books, seed=3)
    books.clock.now += timedelta(days=5)
    own = [each for each in list_entries(books.ledger, 0, 999) if each.dataset != "hr"]
    assert len({entry.population for entry in own}) > 1
    for chosen in (Selection(dataset=dataset), Selection(population=population)):
        assert all_pages(books, chosen) == [entry.sequence for entry in reversed(own)]

    spenders = spending_by_user(books.ledger, books.stored, Selection(population=population))
    assert {each.user: each.epsilon_spent for each in spenders} == {
        user: pytest.approx(sum(entry.epsilon for entry in own if entry.user == user))
        for user in ("ana", "ben")
    }
    days = burn_down(books.ledger, every_account(books.ledger, books.stored)[0], days=10).days
    assert [day.epsilon_spent for day in days] == pytest.approx(
        [sum(each.epsilon for each in own if each.created_at.date() <= day.day) for day in days]
    )


def test_an_account_runs_out_at_its_recent_rate_unless_it_renews_first(books):
    books.apply(grants=[{"team": "t", "dataset": "clinic", "epsilon": 0.9, "per": "week"}])
    books.clock.now = books.clock.now.replace(hour=0, minute=0, second=0)

    def ends():
        accounts = every_account(books.ledger, books.stored)
        return [burn_down(books.ledger, account).runs_out_on for account in accounts]

    assert ends() == [None, None]
    buy(books, 0.49)
    books.clock.now += timedelta(days=30)
    assert ends() == [None, None]
    for _ in range(14):
        buy(books, 0.02)
        books.clock.now += timedelta(days=1)
    assert ends() == [books.clock.now.date() + timedelta(days=11), None]  # 0.23 is left
    buy(books, 0.23)
    assert ends()[0] == books.clock.now.date()


def test_a_cap_with_no_stored_balance_counts_each_charge_once_however_often_it_is_seen(books):
    grant = Grant(user="ana", dataset="clinic", epsilon=1)
    (cap,) = cap_accounts([grant], books.stored.policy, books.stored.lineage, books.clock.now)
    for charges in (1, 2, 3):
        buy(books, 0.125), buy(books, 0.125, "ben")
        assert burn_down(books.ledger, cap).standing.epsilon_spent == 0.125 * charges


def test_a_population_of_periods_shows_its_fullest(books):
    apply_monthly(books)
    (account,) = every_account(books.ledger, books.stored)
    assert account.name == "population patients, month of 2025-11-01"
    assert burn_down(books.ledger, account).share == pytest.approx(0.9)
    shares = [(each.user, each.share) for each in spending_by_user(books.ledger, books.stored)]
    assert shares == [("ana", pytest.approx(0.9)), ("ben", pytest.approx(0.4))]


def test_events_are_paged_by_kind_and_general_ones_bear_on_every_dataset(books):
    ours, _, _, general = (
        note(books, Kind.REFUSAL, dataset="clinic"),
        note(books, Kind.REFUSAL, dataset="hr"),
        note(books, Kind.REFUSAL),
        note(books, Kind.APPROVAL),
    )
    asked = books.ledger, books.stored.lineage, Selection(dataset="clinic")
    kinds = Kind.REFUSAL, Kind.APPROVAL
    first = search_events(*asked, kinds, limit=1)
    second = search_events(*asked, kinds, first.next, limit=1)
    assert [event.hash for event in first.items + second.items] == [general.hash, ours.hash]
    assert second.next is None
