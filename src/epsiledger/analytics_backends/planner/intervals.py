"""Carry 95% intervals through what is computed from noisy values.

Ends are combined as in interval arithmetic. For independent noise that is wider than need be,
so the result holds at least as often as its parts.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import product

from epsiledger.analytics_backends.algebra.expressions import (
    MOMENTS,
    NUMBERS,
    Call,
    Column,
    Expr,
    Literal,
    Type,
    columns_in,
    is_null_literal,
    null,
)
from epsiledger.analytics_backends.algebra.relations import Reduction
from epsiledger.analytics_backends.functions.casts import cast
from epsiledger.analytics_backends.functions.primitives import (
    all_of,
    any_of,
    boolean,
    call,
    case,
    is_known,
)
from epsiledger.analytics_backends.functions.registry import INTERVAL_ENDS
from epsiledger.analytics_backends.inference.directions import DIRECTIONS, PRODUCTS, QUOTIENTS

# Each noisy column, with the columns that hold its low and high ends if it has any.
Spans = Mapping[Column, tuple[Column, Column] | None]

_ORDERED = (*NUMBERS, *MOMENTS, Type.INTERVAL)
_RISING_REDUCTIONS = (
    *("sum", "avg", "min", "max", "percentile_cont", "percentile_disc"),
    *("lag", "lead", "first_value", "last_value"),
)
_HEAVIEST = 2000


class _NoInterval(Exception):
    pass


@dataclass(frozen=True)
class _Span:
    low: Expr
    high: Expr
    holds_if: tuple[Expr, ...] = ()


def is_noisy(expr: Expr, spans: Spans) -> bool:
    return not columns_in(expr).isdisjoint(spans)


def ends_of(expr: Expr, spans: Spans) -> tuple[Expr, Expr] | None:
    """Expressions for the interval's ends, which are NULL in a row where it has none."""
    if isinstance(expr, Column) and expr in spans:
        return spans[expr]
    if expr.type not in _ORDERED and is_noisy(expr, spans):
        return None
    try:
        span = _span(expr, spans)
    except _NoInterval:
        return None
    holds = all_of(span.holds_if)
    return case([(holds, span.low)]), case([(holds, span.high)])


def end_columns(column: Column) -> tuple[Column, Column]:
    return replace(column, weight=2, depth=1), replace(column, weight=2, depth=1)


def reduced_ends(reduction: Reduction, spans: Spans) -> list[Reduction] | None:
    """The same function over the low ends and over the high ends, if it rises with its input."""
    rises = reduction.function in _RISING_REDUCTIONS
    ends = [ends_of(arg, spans) for arg in reduction.args]
    known = [pair for pair in ends if pair]
    if not rises or reduction.distinct or len(known) < len(ends):
        return None
    return [replace(reduction, args=args) for args in zip(*known, strict=True)]


def resolved(expr: Expr, spans: Spans) -> Expr:
    """With ci_low and ci_high replaced by the ends that they ask for."""
    if not isinstance(expr, Call):
        return expr
    expr = replace(expr, args=tuple(resolved(arg, spans) for arg in expr.args))
    if expr.function not in INTERVAL_ENDS:
        return expr
    ends = ends_of(expr.args[0], spans)
    return ends[INTERVAL_ENDS.index(expr.function)] if ends else null(expr.type)


def _span(expr: Expr, spans: Spans) -> _Span:
    if isinstance(expr, Literal) or not is_noisy(expr, spans):
        return _Span(expr, expr)
    if isinstance(expr, Column):
        if not (ends := spans[expr]):
            raise _NoInterval
        return _Span(*ends, (any_of([boolean("is_null", expr), all_of(map(is_known, ends))]),))
    span = _of_case(expr, spans) if expr.function == "case" else _of_call(expr, spans)
    if span.low.weight > _HEAVIEST:
        raise _NoInterval
    return span


def _hull(corners: Iterable[Expr], kind: Type, holds_if: tuple[Expr, ...]) -> _Span:
    points = tuple(dict.fromkeys(corners))
    return _Span(call("least", kind, *points), call("greatest", kind, *points), holds_if)


def _conditions(parts: Iterable[_Span]) -> tuple[Expr, ...]:
    return tuple(dict.fromkeys(each for part in parts for each in part.holds_if))


def _of_case(expr: Call, spans: Spans) -> _Span:
    whens, values = expr.args[:-1:2], (*expr.args[1::2], expr.args[-1])
    parts = [_span(value, spans) for value in values]
    if any(is_noisy(when, spans) for when in whens):  # any arm may be the true one
        possible = [part for part in parts if not is_null_literal(part.low)]
        if len(possible) == 1:
            return possible[0]
        ends = (end for part in parts for end in (part.low, part.high))
        return _hull(ends, expr.type, _conditions(parts))
    low, high = (
        case(list(zip(whens, ends[:-1], strict=True)), ends[-1])
        for ends in zip(*((part.low, part.high) for part in parts), strict=True)
    )
    return _Span(low, high, _conditions(parts))


def _of_call(expr: Call, spans: Spans) -> _Span:
    function = expr.function
    parts = [_span(arg, spans) for arg in expr.args]
    holds_if = _conditions(parts)
    if function == "nullif":
        return parts[0]
    is_choice = function in ("least", "greatest", "coalesce")
    if directions := (1,) * len(parts) if is_choice else DIRECTIONS.get(function):
        pairs = [
            (part.low, part.high)[:: way or 1] for part, way in zip(parts, directions, strict=True)
        ]
        low, high = (replace(expr, args=args) for args in zip(*pairs, strict=True))
        is_partial = function in ("sqrt", "ln", "log10")
        return _Span(low, high, holds_if + (is_known(low),) * is_partial)
    if function not in (*PRODUCTS, *QUOTIENTS, "abs"):
        raise _NoInterval
    corners = [replace(expr, args=ends) for ends in product(*((p.low, p.high) for p in parts))]
    zero = cast(Literal("0", Type.UNKNOWN), expr.args[-1].type)
    avoids_zero = any_of([boolean("lt", zero, parts[-1].low), boolean("lt", parts[-1].high, zero)])
    if function == "abs":
        span = _hull(corners, expr.type, holds_if)
        return replace(span, low=case([(avoids_zero, span.low)], zero))
    return _hull(corners, expr.type, holds_if + (avoids_zero,) * (function in QUOTIENTS))
