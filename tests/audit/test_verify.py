"""Verifying a ledger and its export, alone and against a checkpoint."""

import hashlib
import json

import pytest

from epsiledger.errors import SetupError
from epsiledger.ledger import charges
from epsiledger.ledger.audit import verify
from epsiledger.ledger.cuts import current_cut, cut_at
from epsiledger.ledger.exports import export_lines, verify_export
from epsiledger.mechanisms.costs import Price
from epsiledger.mechanisms.noise import Mechanism
from epsiledger.policy.models import Policy
from tests.audit.histories import apply_monthly, buy, forge, live_a_while, note, tamper
from tests.support.big_ledger import fill_ledger
from tests.support.policies import apply_policy

on_sqlite = pytest.mark.parametrize("where", ["sqlite"], indirect=True)


def exported(books):
    return [line.encode() for line in export_lines(books.ledger, current_cut(books.ledger))]


def found_in_both(books, *checkpoints):
    verdicts = verify(books.ledger, checkpoints), verify_export(exported(books), checkpoints)
    return [" ".join(verdict.faults) for verdict in verdicts]


@pytest.fixture
def three_of_each(books):
    for budget in (2, 3, 3):
        books.apply(budget=budget)
        buy(books, 0.1, sql="SELECT 'é\n山'")
        note(books)
    return books


@pytest.mark.parametrize("seed", range(2))
def test_an_honest_history_verifies_against_each_of_its_own_cuts(books, seed):
    cuts = [current_cut(books.ledger)]
    live_a_while(books, seed)
    cuts += [cut_at(books.ledger, 5, 2, 1), current_cut(books.ledger)]
    assert found_in_both(books, *cuts) == ["", ""]


@on_sqlite
@pytest.mark.parametrize(
    ("statements", "words"),
    [
        ("UPDATE entry SET reads = '{}' WHERE sequence = 2", "Entry 2 was altered"),
        ("UPDATE entry SET sequence = 9 WHERE sequence = 1", "breaks between entries 0 and 2"),
        ("DELETE FROM entry WHERE sequence = 3", "followed entry 3, which is gone"),
        ("UPDATE event SET summary = '' WHERE sequence = 2", "Event 2 was altered"),
        ("DELETE FROM event WHERE sequence = 2", "breaks between events 1 and 3"),
        ("DELETE FROM event WHERE sequence = 6", "ends at event 5"),
        ("UPDATE policy_version SET author = 'x' WHERE version = 1", "version 1 was altered"),
        (
            "UPDATE policy_version SET document = replace(document, 'file', 'other')",
            "version 2 was altered",
        ),
        ("DELETE FROM policy_version WHERE version = 1", "version 1 is missing"),
        ("UPDATE policy_version SET version = version + 10", "was altered"),
    ],
)
def test_a_changed_record_shows_in_the_ledger_and_its_export(three_of_each, statements, words):
    tamper(three_of_each, statements)
    in_ledger, in_export = found_in_both(three_of_each)
    assert words in in_ledger
    assert in_export


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("UPDATE daily_total SET mu_squared = mu_squared / 2", "daily totals"),
        ("DELETE FROM daily_total WHERE \"user\" = 'ben'", "daily totals"),
        ("UPDATE vocabulary SET words = 'select'", "search index"),
        ("UPDATE balance SET through = through - 1", "does not equal the sum"),
    ],
)
def test_what_is_derived_from_the_entries_is_checked_too(books, statement, words):
    fill_ledger(books.ledger, 300, days=3)
    assert verify(books.ledger).faults == []
    tamper(books, statement)
    assert words in " ".join(verify(books.ledger).faults)


@on_sqlite
@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"cost": Price(Mechanism.LAPLACE, 0.09, 0).cost}, "Entry 2 does not cost"),
        ({"user": "eve", "team": None}, "did not allow entry 2"),
        ({"population": "others"}, "did not allow entry 2"),
    ],
)
def test_hashing_again_does_not_hide_an_impossible_entry(three_of_each, changes, words):
    forge(three_of_each, 2, **changes)
    assert all(words in faults for faults in found_in_both(three_of_each))


@on_sqlite
def test_overspending_is_judged_by_the_policy_of_its_time(books, monkeypatch):
    buy(books, 0.4)
    books.apply(budget=0.1)  # a limit may be lowered below what is spent
    books.apply(grants=[{"team": "t", "dataset": "clinic", "epsilon": 0.5, "per": "day"}])
    buy(books, 0.1, "ben")
    assert found_in_both(books) == ["", ""]
    monkeypatch.setattr(charges, "refuse_if_short", lambda *_, **__: None)
    buy(books, 0.01)
    books.apply(budget=9)  # which does not excuse it
    for faults in found_in_both(books):
        assert faults.count("overspent") == 1 and "team t on clinic per day" in faults


@on_sqlite
def test_each_period_has_its_own_account(books, monkeypatch):
    apply_monthly(books)
    assert found_in_both(books) == ["", ""]
    monkeypatch.setattr(charges, "refuse_if_short", lambda *_, **__: None)
    apply_monthly(books)
    assert all("month of 2025-12-01 was overspent" in faults for faults in found_in_both(books))


@on_sqlite
def test_only_a_checkpoint_catches_a_careful_rewrite(three_of_each):
    cut = current_cut(three_of_each.ledger)
    forge(three_of_each, 1, query="SELECT something else")
    assert found_in_both(three_of_each) == ["", ""]
    assert all("3 entries, but not the same" in each for each in found_in_both(three_of_each, cut))


@on_sqlite
def test_an_export_that_is_edited_or_cut_short_never_verifies(three_of_each):
    lines = exported(three_of_each)
    for at in range(1, len(lines)):
        assert verify_export(lines[:at]).faults
        assert verify_export([*lines[:at], lines[at][:-9]]).faults
        assert verify_export(lines[:at] + lines[at + 1 :]).faults
        assert verify_export(lines[: at + 1] + lines[at:]).faults
        assert verify_export([*lines[:at], lines[at].replace(b"e", b"a"), *lines[at + 1 :]]).faults
    for first in (b"", b"[]", b"\xff", lines[1]):
        with pytest.raises(SetupError, match="not one that"):
            verify_export([first, *lines[1:]])


def test_an_export_holds_no_password_and_follows_the_documented_format(books):
    policy = books.stored.policy.model_dump()
    policy["datasets"]["clinic"]["source"] = "postgresql://reader:hunter2@db.example/clinic"
    books.stored = apply_policy(books.ledger, Policy(**policy), {"clinic": {"file"}})
    buy(books, 0.1)
    lines = exported(books)
    assert b"hunter2" not in b"".join(lines)
    assert verify_export(lines).faults == []

    header, *records, end = map(json.loads, lines)
    for line, record in zip(lines[1:-1], records, strict=True):
        hashed = line[line.index(b":{") + 1 : -2]
        assert hashlib.sha256(hashed).hexdigest() == record["hash"]
    versions = "".join(record["hash"] for record in records if "policy" in record)
    assert header["cut"]["policies_hash"] == hashlib.sha256(versions.encode()).hexdigest()
    assert end == {"end": True}
