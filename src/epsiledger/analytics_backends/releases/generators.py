"""List the values of an expression that has few."""

import math
from datetime import timedelta

from epsiledger.analytics_backends.algebra.domains import Domain
from epsiledger.analytics_backends.algebra.expressions import (
    Call,
    Column,
    Expr,
    Literal,
    Type,
    args_of,
    null,
)
from epsiledger.analytics_backends.algebra.relations import (
    ONE_ROW,
    Branch,
    Extend,
    Relation,
    Series,
    UnionAll,
    Values,
)
from epsiledger.analytics_backends.functions.casts import cast
from epsiledger.analytics_backends.functions.registry import operate
from epsiledger.analytics_backends.inference.directions import WHOLE_VALUED

_TICKS = {
    "second": timedelta(seconds=1),
    "minute": timedelta(minutes=1),
    "hour": timedelta(hours=1),
}


def _tick(expr: Expr) -> timedelta | None:
    if expr.type is Type.DATE:
        return timedelta(days=1)
    units = (arg.value for arg in args_of(expr, "date_trunc") if isinstance(arg, Literal))
    return _TICKS.get(next(units, ""))


def _is_whole(expr: Expr) -> bool:
    is_rounded = isinstance(expr, Call) and expr.function in WHOLE_VALUED
    return expr.type is Type.INTEGER or expr.scale == 0 or is_rounded


def count_of(expr: Expr, domain: Domain) -> int | None:
    """How many values other than NULL it can have, if they can be listed."""
    if domain.values is not None:
        return len(domain.values)
    if not domain.is_bounded:
        return None
    if tick := _tick(expr):
        return int((domain.high - domain.low) // tick) + 1
    return math.floor(domain.high) - math.ceil(domain.low) + 1 if _is_whole(expr) else None


def rows_of(expr: Expr, domain: Domain, column: Column) -> Relation:
    """Each possible value once, in `column`."""
    if domain.values is not None:
        values = [*sorted(domain.values), *[None] * domain.nullable]
        return Values((column,), [(value,) for value in values])
    position = Column("position", Type.INTEGER)
    tick = _tick(expr)
    if expr.type is Type.DATE:
        value = operate("add", Literal(domain.low, expr.type), position)
    elif tick:
        step = Literal(tick / timedelta(microseconds=1), Type.INTERVAL)
        start = domain.low - (domain.low - type(domain.low).min) % -tick
        value = operate("add", Literal(start, expr.type), operate("mul", step, position))
    else:
        first = Literal(math.ceil(domain.low), Type.INTEGER)
        if expr.type is Type.INTEGER:
            value = operate("add", first, position)
        else:
            value = operate("add", cast(first, Type.REAL), position)
    listed = Extend(Series(position, count_of(expr, domain) or 0), {column: value})
    return with_null_row(listed, (column,)) if domain.nullable else listed


def with_null_row(relation: Relation, columns: tuple[Column, ...]) -> Relation:
    nulls = tuple(null(column.type) for column in columns)
    return UnionAll(columns, (Branch(relation, columns), Branch(ONE_ROW, nulls)))
