"""Say which rows a release reads, in words that do not depend on how its query was written.

Aliases, the order of joins and conditions, subqueries that only rename, and columns that nothing
reads make no difference. Two shapes with the same base differ only in their conditions.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from epsiledger.analytics_backends.algebra.expressions import (
    Call,
    Column,
    Expr,
    Literal,
    args_of,
    conjuncts,
)
from epsiledger.analytics_backends.algebra.relations import (
    Aggregate,
    Extend,
    Filter,
    Join,
    JoinKind,
    Limit,
    Reduction,
    Relation,
    Scan,
    Series,
    SortKey,
    UnionAll,
    Values,
    Window,
)
from epsiledger.analytics_backends.releases.moving_times import floor_to, moving_range
from epsiledger.analytics_backends.releases.pieces import storable
from epsiledger.analytics_backends.releases.ranges import Range

_IN_ANY_ORDER = ("and", "or", "eq", "ne", "same", "add", "mul", "int_add", "int_mul")
_REVERSED = {"lt": "gt", "le": "ge", "eq": "eq"}
_LONGEST_LIST = 200  # of values that is kept with a piece


def fingerprint(*parts: object) -> str:
    """A short name for these Python values. The ledger's `digest` hashes JSON, for its chain."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@dataclass
class _Rows:
    parts: list[str]
    conditions: dict[str, Expr] = field(default_factory=dict)

    def sealed(self) -> str:
        return fingerprint(sorted(self.parts), sorted(self.conditions))


class Shape:
    def __init__(
        self, relation: Relation, coarsest_grain: str, now: datetime, times: Sequence[datetime]
    ) -> None:
        self.moving, self.grain = moving_range(relation, coarsest_grain, now, times)
        self._names: dict[Column, str] = {}
        self._definitions: dict[Column, Expr] = {}
        self._readings: Counter[str] = Counter()
        self._known: dict[Expr, str] = {}
        rows = self._visit(relation)
        self.base = fingerprint(sorted(rows.parts))
        self.conditions: Mapping[str, Expr] = rows.conditions

    @cached_property
    def ranges(self) -> Mapping[str, Range]:
        """By the names of their conditions."""
        found = ((name, self._range(each)) for name, each in self.conditions.items())
        return {name: each for name, each in found if each and not self.moving}

    def _range(self, condition: Expr) -> Range | None:
        call = self.definition(condition)
        if not isinstance(call, Call) or call.function not in (*_REVERSED, "in"):
            return None
        test, (subject, *others) = call.function, map(self.definition, call.args)
        if isinstance(subject, Literal) and test in _REVERSED:
            test, subject, others = _REVERSED[test], others[0], [subject]
        values = tuple(each.value if isinstance(each, Literal) else None for each in others)
        if None in values or len(values) > _LONGEST_LIST:
            return None
        return Range(self.name(subject), "in" if test == "eq" else test, storable([values])[0])

    def implies(self, condition: str, its_range: Range | None) -> bool:
        """Whether all of its rows meet a condition of a shape with the same base."""
        return condition in self.conditions or (
            its_range is not None and any(own.is_within(its_range) for own in self.ranges.values())
        )

    def definition(self, expr: Expr) -> Expr:
        """What the expression stands for, if it is only a name or a change of type."""
        while True:
            if isinstance(expr, Column) and expr in self._definitions:
                expr = self._definitions[expr]
            elif same := args_of(expr, "as"):
                expr = same[0]
            else:
                return expr

    def name(self, expr: Expr) -> str:
        expr = self.definition(expr)
        if isinstance(expr, Column):
            return self._names[expr]
        if isinstance(expr, Literal):
            is_moving = isinstance(expr.value, datetime) and expr.value in self.moving
            return repr((self.grain, floor_to(expr.value, self.grain)) if is_moving else expr.value)
        if expr not in self._known:
            self._known[expr] = self._name_call(expr)
        return self._known[expr]

    def _name_call(self, call: Call) -> str:
        args = [self.name(arg) for arg in call.args]
        fixed = 0 if call.function in _IN_ANY_ORDER else 1 if call.function == "in" else len(args)
        return fingerprint(call.function, args[:fixed], sorted(args[fixed:]))

    def _call(self, column: Column, *meaning: object) -> None:
        self._definitions.pop(column, None)
        self._names[column] = fingerprint(*meaning)
        self._known.clear()

    def _leaf(self, what: str, columns: Iterable[tuple[Column, object]]) -> _Rows:
        """Each reading of a table is numbered, so that the sides of a self-join stay apart."""
        self._readings[what] += 1
        leaf = fingerprint(what, self._readings[what])
        for column, own_name in columns:
            self._call(column, leaf, own_name)
        return _Rows([leaf])

    def _where(self, rows: _Rows, condition: Expr) -> _Rows:
        added = {self.name(each): each for each in conjuncts(condition)}
        return _Rows(rows.parts, rows.conditions | added)

    def _order(self, order: Iterable[SortKey]) -> list[object]:
        return [(self.name(key.column), key.descending, key.nulls_first) for key in order]

    def _reduced(self, reductions: Mapping[Column, Reduction], *over: object) -> None:
        for column, each in reductions.items():
            args = [self.name(arg) for arg in each.args]
            self._call(column, over, each.function, args, each.distinct, self._order(each.order))

    def _visit(self, relation: Relation) -> _Rows:
        match relation:
            case Scan(table, reads):
                return self._leaf(table.name, ((c, read.name) for c, read in reads.items()))
            case Values(names, rows):
                return self._leaf(
                    fingerprint(list(rows)), zip(names, range(len(names)), strict=True)
                )
            case Series(column, count):
                return self._leaf(fingerprint("series", count), [(column, 0)])
            case Filter(below, condition):
                return self._where(self._visit(below), condition)
            case Extend(below, definitions):
                found = self._visit(below)
                self._definitions |= definitions
                return found
            case Window(below, reductions, partition, order, frame):
                found = self._visit(below)
                keys = sorted(map(self.name, partition))
                self._reduced(reductions, found.sealed(), keys, self._order(order), frame)
                return found
            case Aggregate(below, keys_held, reductions):
                groups = fingerprint(self._visit(below).sealed(), sorted(map(self.name, keys_held)))
                self._reduced(reductions, groups)
                return _Rows([groups])
            case Limit(below, order, count, offset, partition):
                sealed, keys = self._visit(below).sealed(), sorted(map(self.name, partition))
                return _Rows([fingerprint(sealed, keys, self._order(order), count, offset)])
            case Join():
                return self._join(relation)
            case UnionAll(names, branches):
                sides = [
                    (self._visit(branch.relation).sealed(), [self.name(v) for v in branch.values])
                    for branch in branches
                ]
                for at, name in enumerate(names):
                    self._call(name, [(sealed, values[at]) for sealed, values in sides])
                return _Rows([fingerprint([sealed for sealed, _ in sides])])
        raise TypeError(f"{type(relation).__name__} has no shape")

    def _join(self, join: Join) -> _Rows:
        left, right = self._visit(join.left), self._visit(join.right)
        if join.kind is JoinKind.INNER:
            both = _Rows(left.parts + right.parts, left.conditions | right.conditions)
            return self._where(both, join.condition)
        matched = fingerprint(join.kind.name, self._where(right, join.condition).sealed())
        optional = join.right.columns
        if join.kind is JoinKind.FULL:  # here a condition means more on a side than in ON
            matched, optional = fingerprint(matched, left.sealed(), right.sealed()), join.columns
            left = _Rows([])
        # Where there is no match a column is NULL, whatever its definition says.
        for column, name in [(column, self.name(column)) for column in optional]:
            self._call(column, matched, name)
        return _Rows([*left.parts, matched], left.conditions)
