"""Typed scalar expressions: literals, columns, and calls of primitives."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from epsiledger.analytics_backends import limits
from epsiledger.errors import TooLarge

PERSON = "person"  # what a person column identifies; a foreign key identifies its parent's key


class Type(StrEnum):
    BOOLEAN = "boolean"
    INTEGER = "integer"
    NUMERIC = "numeric"  # held as a double, and rounded to its scale after each step
    REAL = "real"
    TEXT = "text"
    DATE = "date"
    TIMESTAMP = "timestamp"
    TIMESTAMPTZ = "timestamptz"  # held as a timestamp in UTC
    INTERVAL = "interval"  # held as a double of microseconds
    CALENDAR = "interval of months or years"  # only ever added to a time, never held
    UNKNOWN = "unknown"  # a quoted literal or NULL that has not met a type yet


NUMBERS = (Type.INTEGER, Type.NUMERIC, Type.REAL)
MOMENTS = (Type.DATE, Type.TIMESTAMP, Type.TIMESTAMPTZ)
DOUBLES = (Type.NUMERIC, Type.REAL, Type.INTERVAL)


@dataclass(frozen=True)
class Literal:
    value: Any
    type: Type
    scale: int | None = None  # for a numeric, its decimal places where they are known

    weight = depth = 1


@dataclass(frozen=True)
class Overflowed(Literal):
    """A number that is infinite or too large. It is NULL, except that it still compares."""

    sign: int = 1


@dataclass(frozen=True)
class Placeholder(Literal):
    """A parameter, such as $1, in a statement that is only being described."""

    met: list[Type] = field(default_factory=list, compare=False)  # the types that it was cast to


@dataclass(frozen=True, eq=False)
class Unspoken:
    """Values that no plan's digest may depend on, since a digest would confirm a guess."""

    values: tuple[Any, ...] = field(repr=False)


@dataclass(frozen=True)
class Listed(Literal):
    """All the constants of an IN."""

    value: Unspoken


@dataclass(frozen=True, eq=False)
class Column:
    """Equal only to itself, so a column is traced by lineage and never by its name."""

    label: str  # for messages
    type: Type
    scale: int | None = None
    identifies: str | None = None  # where not NULL, it is the id of its row's person, or a key
    reveals_person: bool = False  # computed from such a column
    weight: int = 1  # of its definition, which an engine may write out at each use
    depth: int = 1
    is_total: bool = False  # see the functions of these names
    is_elapsed: bool = False


@dataclass(frozen=True)
class Call:
    function: str
    args: tuple["Expr", ...]
    type: Type
    scale: int | None = None
    weight: int = field(init=False, compare=False)
    depth: int = field(init=False, compare=False)
    _hash: int = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "weight", 1 + sum(arg.weight for arg in self.args))
        object.__setattr__(self, "depth", 1 + max(arg.depth for arg in self.args))
        object.__setattr__(self, "_hash", hash((self.function, self.args, self.type)))
        if self.weight > limits.EXPRESSION_WEIGHT or self.depth > limits.EXPRESSION_DEPTH:
            raise TooLarge(
                f"An expression has over {limits.EXPRESSION_WEIGHT:,} parts, or is over "
                f"{limits.EXPRESSION_DEPTH} deep, once its subqueries are written out.",
                "Simplify it.",
            )

    def __hash__(self) -> int:
        return self._hash


Expr = Literal | Column | Call

TRUE = Literal(True, Type.BOOLEAN)
FALSE = Literal(False, Type.BOOLEAN)


def integer(value: int) -> Literal:
    return Literal(value, Type.INTEGER)


def real(value: float) -> Literal:
    return Literal(float(value), Type.REAL)


def text(value: str) -> Literal:
    return Literal(value, Type.TEXT)


def null(kind: Type) -> Literal:
    return Literal(None, kind)


def is_null_literal(expr: Expr) -> bool:
    return isinstance(expr, Literal) and expr.value is None


def args_of(expr: Expr, *functions: str) -> tuple[Expr, ...]:
    """The arguments if this is a call of one of these functions, else nothing."""
    return expr.args if isinstance(expr, Call) and expr.function in functions else ()


def walk(expr: Expr) -> Iterator[Expr]:
    stack = [expr]
    while stack:
        yield (current := stack.pop())
        if isinstance(current, Call):
            stack.extend(reversed(current.args))


def columns_in(*exprs: Expr) -> set[Column]:
    return {part for expr in exprs for part in walk(expr) if isinstance(part, Column)}


def substitute(expr: Expr, replacements: Mapping[Any, Expr]) -> Expr:
    """Replace the largest matching parts."""
    if expr in replacements:
        return replacements[expr]
    if isinstance(expr, Call):
        return replace(expr, args=tuple(substitute(arg, replacements) for arg in expr.args))
    return expr


def conjuncts(condition: Expr) -> tuple[Expr, ...]:
    return () if condition == TRUE else args_of(condition, "and") or (condition,)


def branches(expr: Expr) -> tuple[Expr, ...]:
    """The arguments that a CASE or COALESCE may return."""
    if arms := args_of(expr, "case"):
        return (*arms[1::2], arms[-1])
    return args_of(expr, "coalesce")


def identified_by(*exprs: Expr) -> str | None:
    """What all of these identify wherever they are not NULL, if they agree."""
    found = {
        expr.identifies if isinstance(expr, Column) else identified_by(*branches(expr))
        for expr in exprs
        if not is_null_literal(expr)
    }
    return found.pop() if len(found) == 1 else None


def reveals_person(expr: Expr) -> bool:
    """Whether this is a function of a person's id. That a join found no match is not."""
    if isinstance(expr, Call):
        tests_for_match = expr.function == "is_null" and isinstance(expr.args[0], Column)
        return not tests_for_match and any(map(reveals_person, expr.args))
    return isinstance(expr, Column) and (expr.reveals_person or expr.identifies is not None)


def is_total(expr: Expr) -> bool:
    """Whether this integer comes from a SUM. PostgreSQL makes that a numeric, which shows only in
    that it divides with decimals."""
    if isinstance(expr, Call):
        return expr.type is Type.INTEGER and expr.function != "as" and any(map(is_total, expr.args))
    return isinstance(expr, Column) and expr.is_total


def is_elapsed(expr: Expr) -> bool:
    """Whether this interval is one time less another, so that its hours never make up a day."""
    if values := branches(expr) or args_of(expr, "least", "greatest", "nullif"):
        return all(map(is_elapsed, values))
    if isinstance(expr, Literal):
        return not expr.value
    return expr.is_elapsed if isinstance(expr, Column) else expr.function == "microseconds_since"


def column_for(*exprs: Expr, label: str = "") -> Column:
    """A new column that can hold any of these expressions, which are of one type."""
    names = (part.label for expr in exprs for part in walk(expr) if isinstance(part, Column))
    return Column(
        label or next(names, "a constant"),
        exprs[0].type,
        common_scale(*exprs),
        identified_by(*exprs),
        any(map(reveals_person, exprs)),
        max(expr.weight for expr in exprs),
        max(expr.depth for expr in exprs),
        is_total=any(map(is_total, exprs)),
        is_elapsed=exprs[0].type is Type.INTERVAL and all(map(is_elapsed, exprs)),
    )


def common_scale(*exprs: Expr) -> int | None:
    scales = [expr.scale for expr in exprs if not is_null_literal(expr)]
    return None if None in scales or not scales else max(scale or 0 for scale in scales)
