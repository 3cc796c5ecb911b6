"""Typed pieces of DuckDB SQL, and the names that stand for them."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

from epsiledger.analytics_backends.binder.parse import Node, too_deep
from epsiledger.errors import QueryRefused
from epsiledger.gateway.catalogs.builtin.relations import Relation

# In characters written or names searched. A short statement can stand for a vast one: some
# functions repeat an argument, and a star repeats a table's columns.
_MOST_WORK = 20_000_000


@dataclass(frozen=True)
class Value:
    sql: str
    type: str
    parameter: int | None = None  # its index, if it is a parameter whose type is still open


@dataclass(frozen=True)
class Query:
    """Its SQL calls the columns c0, c1 and so on."""

    sql: str
    names: Sequence[str]
    types: Sequence[str]


@dataclass(frozen=True)
class Field:
    table: str | None
    name: str
    value: Value
    relation: Relation | None = None
    source: str = ""  # the relation's own name for the column
    is_merged: bool = False  # by USING: only its table's name reaches it
    is_system: bool = False  # a star leaves it out


class Statement:
    def __init__(
        self, parameter_types: Sequence[str], translate_query: Callable[[Node, "Scope"], Query]
    ) -> None:
        self.parameter_types = list(parameter_types)
        self.translate_query = translate_query
        self.reads: defaultdict[Relation, set[str]] = defaultdict(set)
        self._numbers = count()
        self._work = 0

    def spend(self, work: int) -> None:
        self._work += work
        if self._work > _MOST_WORK:
            raise too_deep()

    def new_name(self) -> str:
        return f"t{next(self._numbers)}"

    def read(self, found: Field) -> Value:
        if found.relation:
            self.reads[found.relation].add(found.source)
        return found.value


@dataclass(frozen=True)
class Scope:
    statement: Statement
    fields: Sequence[Field] = ()
    outer: "Scope | None" = None
    ctes: Mapping[str, Query] = field(default_factory=dict)

    def inner(self, fields: Sequence[Field]) -> "Scope":
        return replace(self, fields=fields, outer=self)

    def of_table(self, table: str | None) -> list[Field]:
        self.statement.spend(len(self.fields))
        return [
            each for each in self.fields if (each.table == table if table else not each.is_merged)
        ]

    def resolve(self, table: str | None, name: str) -> Value:
        found = [each for each in self.of_table(table) if each.name == name]
        if len(found) == 1:
            return self.statement.read(found[0])
        written = f"{table}.{name}" if table else name
        if found:
            raise QueryRefused(f"The column `{written[:80]}` is ambiguous.", "Name its table.")
        if self.outer is None:
            raise QueryRefused(f"There is no column `{written[:80]}`.")
        return self.outer.resolve(table, name)
