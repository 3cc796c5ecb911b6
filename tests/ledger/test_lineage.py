"""No change of policy resets what a population has spent."""

import pytest

from epsiledger.errors import BudgetSpent, SetupError
from epsiledger.ledger.audit import verify


@pytest.mark.parametrize(
    "steps",
    [
        [{"clinic": ("people", "file")}],
        [{"care": ("patients", "file")}],
        [{"care": ("people", "file")}],
        [{"clinic": ("people", "copy")}],
        [{"clinic": ("staff", "file"), "hr": ("staff", "hr"), "labs": ("patients", "labs")}],
        [{"care": ("people", "file")}, {"care": ("folk", "copy")}, {"ward": ("all", "copy")}],
        [{"clinic": ("people", "file")}, {"clinic": ("patients", "file")}],
        [
            {"labs": ("patients", "labs")},
            {"care": ("people", "file"), "labs": ("patients", "labs")},
        ],
    ],
    ids=[
        "population renamed",
        "dataset renamed",
        "both renamed",
        "population renamed and file moved",
        "source moved to another population",
        "renamed again and again",
        "renamed and back",
        "removed, and back under new names",
    ],
)
def test_spending_follows_the_data(books, steps):
    books.charge(0.9)
    for datasets in steps:
        books.apply(datasets)
    dataset = next(iter(datasets))
    with pytest.raises(BudgetSpent):
        books.charge(0.2, dataset=dataset)
    books.charge(0.1, dataset=dataset)  # and it is counted only once
    assert verify(books.ledger).faults == []


def test_a_cap_follows_a_renamed_dataset(books):
    books.charge(0.4)
    books.apply(
        {"care": ("patients", "file")}, [{"user": "ana", "dataset": "care", "epsilon": 0.5}]
    )
    with pytest.raises(BudgetSpent, match="user ana on care"):
        books.charge(0.2, dataset="care")


def test_changing_every_name_at_once_needs_the_owners_word(books):
    books.charge(0.9)
    with pytest.raises(SetupError, match="`patients` has spent budget"):
        books.apply({"care": ("people", "copy")})
    books.apply({"care": ("people", "copy")}, also=["patients"])
    assert books.charge(1, dataset="care").population == "people"


def test_one_table_cannot_be_in_two_populations(books):
    with pytest.raises(SetupError, match="two budgets"):
        books.apply({"clinic": ("patients", "file"), "again": ("people", "file")})


def test_composition_is_fixed_at_the_first_charge(books):
    books.apply(composition="gdp")
    books.charge(0.01)
    for datasets in (None, {"clinic": ("people", "file")}):
        with pytest.raises(SetupError, match="composition: gdp"):
            books.apply(datasets, composition="advanced")


def test_only_a_changed_policy_is_a_new_version(books):
    assert [books.apply(budget=each).version for each in (1, 2, 2, 1)] == [1, 2, 2, 3]


def test_a_cap_follows_a_renamed_team(books):
    books.charge(0.4)
    books.apply(grants=[{"team": "new", "dataset": "clinic", "epsilon": 0.5}], team="new")
    with pytest.raises(BudgetSpent, match="team new on clinic"):
        books.charge(0.2, user="ben")
