"""Conversions between types, implicit and written."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, time

from epsiledger.analytics_backends.algebra.expressions import (
    MOMENTS,
    NUMBERS,
    Column,
    Expr,
    Literal,
    Overflowed,
    Placeholder,
    Type,
    args_of,
    integer,
    is_null_literal,
    null,
    real,
)
from epsiledger.analytics_backends.functions.literals import DAY, SAMPLES, read_as
from epsiledger.analytics_backends.functions.primitives import (
    call,
    case,
    double,
    negation,
    retyped,
)
from epsiledger.errors import QueryRefused

# Within a family, a type converts to any later one without being asked.
_FAMILIES = (NUMBERS, MOMENTS, (Type.CALENDAR, Type.INTERVAL))
# Lifts a decimal half that a double holds just too low, such as 267.49999999999994.
_NUDGE = 1 + 2.0**-50


def unify(exprs: Sequence[Expr], where: str) -> list[Expr]:
    """Convert to the one type that all of them can take."""
    if any(expr.type in NUMBERS for expr in exprs):
        exprs = [cast(each, Type.INTEGER) if _is_text_id(each) else each for each in exprs]
    types = list(dict.fromkeys(expr.type for expr in exprs if expr.type is not Type.UNKNOWN))
    target = (*types, Type.TEXT)[0]
    if len(types) > 1:
        family = next((each for each in _FAMILIES if set(types) <= set(each)), None)
        if family is None:
            way_out = (
                "Quote a date, as '2024-01-31'." if set(types) & set(MOMENTS) else "Add a CAST."
            )
            raise QueryRefused(f"{where} cannot mix {types[0]} with {types[1]}.", way_out)
        target = max(types, key=family.index)
    return [cast(expr, target) for expr in exprs]


def _is_text_id(expr: Expr) -> bool:
    """A file's ids are text unless the policy lists them, though most are written as numbers."""
    return isinstance(expr, Column) and expr.type is Type.TEXT and bool(expr.identifies)


def expect(expr: Expr, kind: Type, where: str) -> Expr:
    """An argument that must be of this type, or convert to it without being asked."""
    family = next((each for each in _FAMILIES if kind in each), (kind,))
    if expr.type is not Type.UNKNOWN and expr.type not in family[: family.index(kind) + 1]:
        raise QueryRefused(f"{where} takes {kind}, not {expr.type}.", "Add a CAST.")
    return cast(expr, kind)


def holdable(expr: Expr) -> Expr:
    """The expression as a column can hold it."""
    if expr.type is Type.CALENDAR:
        raise QueryRefused(
            "An interval of months or years can only be added to a date or time, or compared.",
            "Write it in days.",
        )
    return cast(expr, Type.TEXT) if expr.type is Type.UNKNOWN else expr


def cast(expr: Expr, target: Type) -> Expr:
    source = expr.type
    if isinstance(expr, Placeholder):
        expr.met.append(target)
        return read_as(SAMPLES[target], target)
    if source is target:
        return expr
    if isinstance(expr, Overflowed) and target in (Type.NUMERIC, Type.REAL):
        return replace(expr, type=target)
    if is_null_literal(expr):
        return null(Type.INTERVAL if target is Type.CALENDAR else target)
    if isinstance(expr, Literal) and source in (Type.UNKNOWN, Type.TEXT):
        return read_as(expr.value, target)
    if source in NUMBERS and target in NUMBERS:
        return _cast_number(expr, target)
    if source in MOMENTS and target in MOMENTS:
        return _cast_moment(expr, target)
    match source, target:
        case Type.CALENDAR, Type.INTERVAL:  # PostgreSQL compares a month as 30 days
            months, rest = args_of(expr, "calendar") or (holdable(expr),) * 2
            return double("add", double("mul", months, real(30 * DAY)), rest, kind=target)
        case Type.BOOLEAN, Type.INTEGER:
            return case([(expr, integer(1)), (negation(expr), integer(0))])
        case Type.INTEGER, Type.BOOLEAN:
            return call("ne", target, expr, integer(0))
        case Type.BOOLEAN | Type.INTEGER | Type.DATE | Type.TIMESTAMP, Type.TEXT:
            return call("to_text", target, expr)
        case Type.NUMERIC, Type.TEXT if expr.scale == 0:
            return cast(cast(expr, Type.INTEGER), target)
        case Type.TEXT, Type.INTEGER:
            return call("parse_integer", target, expr)
        case Type.TEXT, Type.NUMERIC | Type.REAL:
            return call("parse_real", target, expr)
    raise QueryRefused(
        f"A cast from {source} to {target} is not supported.",
        "For a number, cast to integer first; for a time, use to_char.",
    )


def _cast_number(expr: Expr, target: Type) -> Expr:
    if target is Type.INTEGER:
        if whole := args_of(expr, "to_real"):
            return whole[0]
        return call("to_integer", target, round_to_whole(expr))
    if expr.type is not Type.INTEGER:
        return retyped(expr, target)
    scale = 0 if target is Type.NUMERIC else None
    if isinstance(expr, Literal):
        return Literal(float(expr.value), target, scale)
    return call("to_real", target, expr, scale=scale)


def round_to_whole(expr: Expr) -> Expr:
    """Halves go away from zero for a numeric, and to the even neighbour for a real."""
    if expr.type is Type.REAL:
        return call("round_even", Type.REAL, expr)
    if expr.scale == 0:
        return expr
    return call("round_away", Type.NUMERIC, double("mul", expr, real(_NUDGE)), scale=0)


def _cast_moment(expr: Expr, target: Type) -> Expr:
    if target is Type.DATE:
        return (args_of(expr, "to_timestamp") or (call("to_date", target, expr),))[0]
    if expr.type is not Type.DATE:
        return retyped(expr, target)
    if isinstance(expr, Literal):
        return Literal(datetime.combine(expr.value, time()), target)
    return call("to_timestamp", target, expr)
