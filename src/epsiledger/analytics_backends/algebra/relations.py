"""Relational operators. Each passes its input's columns on, unless it groups or unites them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Any

from epsiledger.analytics_backends import deadlines, limits
from epsiledger.analytics_backends.algebra.catalog import CatalogColumn, CatalogTable
from epsiledger.analytics_backends.algebra.expressions import TRUE, Column, Expr, columns_in
from epsiledger.errors import TooLarge

Row = tuple[Any, ...]


class Relation:
    def __post_init__(self) -> None:
        deadlines.seconds_left()  # every pass makes relations
        if self.depth > limits.RELATION_DEPTH:
            raise TooLarge(
                f"The query has over {limits.RELATION_DEPTH} steps on top of one another.",
                "Use fewer joins, subqueries and windows.",
            )

    @cached_property
    def depth(self) -> int:
        return 1 + max((child.depth for child in self.inputs), default=0)

    @property
    def inputs(self) -> tuple["Relation", ...]:
        return ()

    @property
    def columns(self) -> tuple[Column, ...]:
        raise NotImplementedError

    @property
    def expressions(self) -> tuple[Expr, ...]:
        """All that this operator itself reads from its inputs."""
        return ()

    def map_inputs(self, change: Callable[["Relation"], "Relation"]) -> "Relation":
        return self

    def walk(self) -> Iterator["Relation"]:
        yield self
        for child in self.inputs:
            yield from child.walk()

    @property
    def outer_columns(self) -> set[Column]:
        """Those that this operator reads and its inputs do not have."""
        own = {column for child in self.inputs for column in child.columns}
        return columns_in(*self.expressions) - own


@dataclass(frozen=True, eq=False)
class Scan(Relation):
    table: CatalogTable
    reads: Mapping[Column, CatalogColumn]

    @property
    def columns(self) -> tuple[Column, ...]:
        return tuple(self.reads)


@dataclass(frozen=True, eq=False)
class Values(Relation):
    names: tuple[Column, ...]
    rows: Sequence[Row]

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.names


@dataclass(frozen=True, eq=False)
class Series(Relation):
    """The integers from 0 to just under `count`."""

    column: Column
    count: int

    @property
    def columns(self) -> tuple[Column, ...]:
        return (self.column,)


@dataclass(frozen=True, eq=False)
class Released(Relation):
    """The noisy table that the plan's release of this number gives."""

    number: int
    names: tuple[Column, ...]

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.names


@dataclass(frozen=True, eq=False)
class Shipped(Relation):
    """Public or released rows, worked out in the gateway and sent to the source as values."""

    local: Relation
    names: tuple[Column, ...]

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.names


@dataclass(frozen=True, eq=False)
class Unary(Relation):
    input: Relation

    @property
    def inputs(self) -> tuple[Relation, ...]:
        return (self.input,)

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return self.input.columns

    def map_inputs(self, change: Callable[[Relation], Relation]) -> Relation:
        return replace(self, input=change(self.input))


@dataclass(frozen=True, eq=False)
class Filter(Unary):
    condition: Expr

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return (self.condition,)


@dataclass(frozen=True, eq=False)
class Extend(Unary):
    definitions: Mapping[Column, Expr]

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return (*self.input.columns, *self.definitions)

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return tuple(self.definitions.values())


@dataclass(frozen=True)
class SortKey:
    column: Column
    descending: bool = False
    nulls_first: bool = False


@dataclass(frozen=True)
class Reduction:
    """An aggregate or window function. Arguments after the first are constants."""

    function: str
    args: tuple[Expr, ...] = ()
    distinct: bool = False
    order: tuple[SortKey, ...] = ()


@dataclass(frozen=True, eq=False)
class Aggregate(Unary):
    keys: tuple[Column, ...]
    reductions: Mapping[Column, Reduction]
    for_lookup: bool = False  # made for an IN, EXISTS or set operation, and not by the analyst

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return (*self.keys, *self.reductions)

    @property
    def expressions(self) -> tuple[Expr, ...]:
        reductions = self.reductions.values()
        sorted_by = (key.column for reduction in reductions for key in reduction.order)
        return (*self.keys, *(arg for each in reductions for arg in each.args), *sorted_by)


@dataclass(frozen=True)
class Frame:
    """Offsets from the current row, negative before it; None is unbounded."""

    by_rows: bool
    start: float | None
    end: float | None


@dataclass(frozen=True, eq=False)
class Window(Unary):
    reductions: Mapping[Column, Reduction]
    partition: tuple[Column, ...] = ()
    order: tuple[SortKey, ...] = ()
    frame: Frame | None = None

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return (*self.input.columns, *self.reductions)

    @property
    def expressions(self) -> tuple[Expr, ...]:
        args = (arg for reduction in self.reductions.values() for arg in reduction.args)
        return (*args, *self.partition, *(key.column for key in self.order))


@dataclass(frozen=True, eq=False)
class Limit(Unary):
    """The first rows of each partition."""

    order: tuple[SortKey, ...]
    count: int | None
    offset: int = 0
    partition: tuple[Column, ...] = ()

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return (*self.partition, *(key.column for key in self.order))

    def keeps_all_of(self, rows: int) -> bool:
        return not (self.partition or self.offset) and (self.count is None or self.count >= rows)


class JoinKind(StrEnum):
    INNER = "INNER"
    LEFT = "LEFT"
    FULL = "FULL"
    SEMI = "SEMI"
    ANTI = "ANTI"


@dataclass(frozen=True, eq=False)
class Join(Relation):
    kind: JoinKind
    left: Relation
    right: Relation
    condition: Expr = TRUE
    is_scalar: bool = False  # a subquery that may give each left row one value at most

    @property
    def inputs(self) -> tuple[Relation, ...]:
        return (self.left, self.right)

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        only_filters = self.kind in (JoinKind.SEMI, JoinKind.ANTI)
        return self.left.columns + (() if only_filters else self.right.columns)

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return (self.condition,)

    def map_inputs(self, change: Callable[[Relation], Relation]) -> Relation:
        return replace(self, left=change(self.left), right=change(self.right))


@dataclass(frozen=True)
class Branch:
    relation: Relation
    values: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class UnionAll(Relation):
    names: tuple[Column, ...]
    branches: tuple[Branch, ...]

    @property
    def inputs(self) -> tuple[Relation, ...]:
        return tuple(branch.relation for branch in self.branches)

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.names

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return tuple(value for branch in self.branches for value in branch.values)

    def map_inputs(self, change: Callable[[Relation], Relation]) -> Relation:
        changed = (Branch(change(branch.relation), branch.values) for branch in self.branches)
        return replace(self, branches=tuple(changed))


@dataclass(frozen=True)
class Query:
    """A relation, with the names and order in which it is shown."""

    relation: Relation
    outputs: tuple[tuple[str, Column], ...]
    order: tuple[SortKey, ...] = ()

    @property
    def columns(self) -> tuple[Column, ...]:
        return tuple(column for _, column in self.outputs)


ONE_ROW = Values((), ((),))


def releases_in(relation: Relation) -> set[int]:
    return {part.number for part in relation.walk() if isinstance(part, Released)}


def filtered(relation: Relation, condition: Expr) -> Relation:
    return relation if condition == TRUE else Filter(relation, condition)


def extended(relation: Relation, definitions: Mapping[Column, Expr]) -> Relation:
    """Add columns, in the same step as the last ones unless they build on those."""
    if not definitions:
        return relation
    if isinstance(relation, Extend) and columns_in(*definitions.values()).isdisjoint(
        relation.definitions
    ):
        return Extend(relation.input, {**relation.definitions, **definitions})
    return Extend(relation, definitions)
