"""The forms for what is protected: populations, datasets and tables."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

from epsiledger.errors import QueryRefused
from epsiledger.gateway.console.forms import Fields
from epsiledger.gateway.console.policy_forms.columns import write_columns
from epsiledger.gateway.console.policy_forms.settings import Node, Setting
from epsiledger.gateway.console.policy_forms.subjects import Subject, new_name
from epsiledger.policy.datasets import Dataset, QueryDefaults, Table

_FIXED = "It cannot change after the first charge."
_SOURCES = "A database's URL, a path, or `party://NAME` for rows that a party keeps."
_OWNERS = {
    "person": "A column names each row's person",
    "person_through": "Each row belongs to a row of another table",
    "person_per_row": "Each row is a different person",
    "public": "Nobody's: the table is public",
}
_TABLE = (
    Setting("whose", "Whose rows these are", "choice", choices=list(_OWNERS.items())),
    Setting("person", "Column that names the person"),
    Setting(
        "rows_without_person",
        "A row without a person",
        "choice",
        choices=(("left_out", "Is left out"), ("own_person", "Counts as its own person")),
    ),
    Setting("person_through.column", "Column that points to the other table"),
    Setting("person_through.table", "The other table"),
    Setting("person_through.key", "The other table's unique key"),
    Setting("max_rows", "Most rows of one person", "number", "A loose ceiling is fine."),
)
_TIME = Setting("time", "Column that dates each row", hint="Only if the unit is a period.")


class PopulationForm(Subject):
    noun, tab = "population", "budgets"

    def _holder(self) -> Any:
        return self.document["populations"]

    def settings(self) -> Sequence[Setting]:
        modes = (
            ("gdp", "Gaussian: the most queries for a budget"),
            ("advanced", "Advanced composition"),
            ("basic", "Basic: epsilons simply add up"),
        )
        periods = [(f"person-{each}", f"One {each} of it") for each in ("day", "week", "month")]
        units = [("person", "A person's whole history"), *periods]
        own = (
            Setting(
                "budget.epsilon",
                "Budget, as epsilon",
                "number",
                "For life, over all users and datasets. Lower protects more, and allows less.",
                is_required=True,
            ),
            Setting(
                "budget.delta",
                "Delta",
                "number",
                "Keep it well under one in the number of people, such as 1e-7 for a million.",
                is_required=True,
            ),
            Setting("size", "Roughly how many people", "number", "Optional. It checks delta."),
            Setting("composition", "How charges add up", "choice", _FIXED, modes),
            Setting("unit", "What is protected", "choice", _FIXED, units),
        )
        disjoint = Setting(
            "disjoint",
            "Datasets of which nobody is in two",
            "checks",
            "Their joint jobs get less noise. Someone who is in two after all is protected less.",
            [(name, name) for name in self._datasets()],
        )
        return (*own, disjoint) if len(disjoint.choices) > 1 else own

    def _datasets(self) -> list[str]:
        datasets = self.document["datasets"]
        return [name for name, each in datasets.items() if each["population"] == self.key]

    def remove(self) -> None:
        if self._datasets():
            raise QueryRefused(f"Datasets are still about `{self.key}`.", "Remove them first.")
        super().remove()


class TableForm(Subject):
    noun, tab, has_columns = "table", "datasets", True
    blank: ClassVar[Node] = {"max_rows": Table.model_fields["max_rows"].default}

    def _holder(self) -> Any:
        return self.document["datasets"][self.within]["tables"]

    def settings(self) -> Sequence[Setting]:
        population = self.document["datasets"][self.within]["population"]
        is_timed = self.document["populations"][population]["unit"] != "person"
        return (*_TABLE, _TIME) if is_timed else _TABLE

    def view(self) -> Node:
        whose = next((each for each in _OWNERS if self.node.get(each)), "person")
        return self.node | {"whose": whose}

    def _settle(self, view: Node, fields: Fields) -> None:
        _settle_table(view, fields)


def _settle_table(table: Node, fields: Fields) -> None:
    """The fields of the other kinds of owner are hidden, and whatever they hold is dropped."""
    whose = table.pop("whose", "person")
    if whose in ("person", "person_through") and not table.get(whose):
        raise QueryRefused("The table's rows have no person.", "Name the column that leads to one.")
    for other in _OWNERS.keys() - {whose}:
        table.pop(other, None)
    if whose in ("person_per_row", "public"):
        table[whose] = True
    if whose != "person":
        table.pop("rows_without_person", None)
    write_columns(table, fields)


class DatasetForm(Subject):
    """A dataset cannot be empty, so a new one comes with its first table."""

    noun, tab = "dataset", "datasets"
    blank: ClassVar[Node] = {
        "query": QueryDefaults().model_dump(),
        "refresh": Dataset.model_fields["refresh"].default,
        "first": TableForm.blank,
    }

    def __init__(self, document: Node, key: str, within: str) -> None:
        super().__init__(document, key, within)
        self.has_columns = not key

    def _holder(self) -> Any:
        return self.document["datasets"]

    def settings(self) -> Sequence[Setting]:
        refreshes = [(each, each.capitalize()) for each in ("hourly", "daily", "weekly", "monthly")]
        own = (
            Setting("population", "About", "choice", choices=list(self.document["populations"])),
            Setting("source", "Source", hint=_SOURCES, is_required=True, is_wide=True),
            Setting("schema", "Schema in the source", hint="Optional."),
            Setting("query.epsilon", "Default price of a query, as epsilon", "number"),
            Setting(
                "refresh",
                "Answers expire",
                "choice",
                "Until then, a repeat is free.",
                [*refreshes, ("never", "Only by hand")],
            ),
            Setting(
                "query.when_short",
                "When the budget runs short",
                "choice",
                choices=(("refuse", "Refuse"), ("less_precise", "Answer less precisely")),
            ),
            Setting(
                "query.tolerance",
                "Error at which earlier answers are reused",
                "number",
                "As a share of the value: 0.05 is 5%.",
            ),
            Setting("snapshot", "Answer from a snapshot", "check", "It is taken at each expiry."),
            Setting(
                "discloses",
                "Allow exact disclosures",
                "check",
                "They have no noise, and are outside the privacy promise.",
            ),
        )
        if self.key:
            return own
        first = (Setting("name", "Name of the table", is_required=True), *_TABLE, _TIME)
        return (*own, *(replace(each, name=f"first.{each.name}") for each in first))

    def view(self) -> Node:
        return self.node | {"discloses": self.key in self.document["exact_disclosures"]}

    def _settle(self, view: Node, fields: Fields) -> None:
        name, listed = self.key or fields["name"].strip(), self.document["exact_disclosures"]
        if view.pop("discloses") != (name in listed):
            others = [each for each in listed if each != name]
            self.document["exact_disclosures"] = others if name in listed else [*others, name]
        if table := view.pop("first", None):
            view["tables"] = {new_name(table.pop("name", ""), "table", {}): table}
            _settle_table(table, fields)
