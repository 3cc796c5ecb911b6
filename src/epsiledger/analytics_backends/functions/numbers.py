"""Arithmetic and functions of numbers."""

import math
from dataclasses import replace

from epsiledger.analytics_backends.algebra.expressions import (
    NUMBERS,
    Expr,
    Literal,
    Overflowed,
    Type,
    integer,
    is_total,
    real,
)
from epsiledger.analytics_backends.functions.casts import cast, expect, round_to_whole, unify
from epsiledger.analytics_backends.functions.literals import MOST_DECIMALS
from epsiledger.analytics_backends.functions.primitives import (
    boolean,
    call,
    case,
    choice,
    constant,
    double,
    is_known,
    retyped,
)
from epsiledger.errors import QueryRefused


def number(expr: Expr, where: str) -> Expr:
    return expr if expr.type in NUMBERS else expect(expr, Type.REAL, where)


def fractional(expr: Expr, where: str) -> Expr:
    """As PostgreSQL passes a number to a function that has no integer form."""
    return expr if expr.type is Type.NUMERIC else expect(expr, Type.REAL, where)


def _shifted(expr: Expr, places: int) -> Expr:
    """Times 10 to the power of `places`, by a factor that a double holds exactly."""
    if places == 0:
        return expr
    return double("mul" if places > 0 else "div", expr, real(10 ** abs(places)))


def in_units(expr: Expr, scale: int) -> Expr:
    """As a whole number of its last decimal place, on which doubles are exact."""
    return call("round_even", Type.REAL, _shifted(expr, scale)) if scale else expr


def as_numeric(expr: Expr, scale: int | None) -> Expr:
    """The double nearest to the decimal that exact arithmetic would have given."""
    if scale is None or scale > MOST_DECIMALS:
        return retyped(expr, Type.NUMERIC)
    return retyped(_shifted(in_units(expr, scale), -scale), Type.NUMERIC, scale)


def arithmetic(operator: str, left: Expr, right: Expr) -> Expr:
    """`operator` is add, sub, mul, div or mod."""
    left, right = (number(arg, "Arithmetic") for arg in unify([left, right], "Arithmetic"))
    if operator == "div" and (is_total(left) or is_total(right)):
        left, right = cast(left, Type.NUMERIC), cast(right, Type.NUMERIC)
    if left.type is Type.INTEGER:
        return call(f"int_{operator}", Type.INTEGER, left, right)
    if operator == "mod":
        quotient = whole("trunc", arithmetic("div", left, right))
        return arithmetic("sub", left, arithmetic("mul", right, quotient))
    if left.scale is None or right.scale is None:
        return double(operator, left, right, kind=left.type)
    scale = max(left.scale, right.scale)
    if operator == "div":
        return double("div", in_units(left, scale), in_units(right, scale), kind=Type.NUMERIC)
    result = double(operator, left, right)
    return as_numeric(result, left.scale + right.scale if operator == "mul" else scale)


def negative(expr: Expr) -> Expr:
    if isinstance(expr, Overflowed):
        return replace(expr, sign=-expr.sign)
    if isinstance(expr, Literal) and expr.type in NUMBERS and expr.value is not None:
        return Literal(0 - expr.value, expr.type, expr.scale)
    return arithmetic("sub", integer(0), expr)


def whole(function: str, expr: Expr) -> Expr:
    """`function` is floor, ceil or trunc."""
    expr = fractional(expr, function)
    return call(function, expr.type, expr, scale=0 if expr.type is Type.NUMERIC else None)


def rounded(function: str, expr: Expr, digits: Expr | None = None) -> Expr:
    """`function` is round or trunc."""
    if digits is None:
        expr = fractional(expr, function)
        return round_to_whole(expr) if function == "round" else whole("trunc", expr)
    places = constant(expect(digits, Type.INTEGER, function), f"The digits of {function}")
    expr = cast(number(expr, function), Type.NUMERIC)
    if expr.scale == 0 and places > 0:  # as text it would have decimals
        return as_numeric(expr, min(places, MOST_DECIMALS))
    if places > MOST_DECIMALS or (expr.scale is not None and places >= expr.scale):
        return expr
    places = max(places, -22)
    moved = as_numeric(_shifted(expr, places), None if expr.scale is None else expr.scale - places)
    return retyped(_shifted(rounded(function, moved), -places), Type.NUMERIC, max(places, 0))


def absolute(expr: Expr) -> Expr:
    expr = number(expr, "abs")
    if expr.type is Type.INTEGER:
        return case([(boolean("lt", expr, integer(0)), negative(expr))], expr)
    return choice("abs", expr)


def sign(expr: Expr) -> Expr:
    expr = fractional(expr, "sign")
    zero, one, minus_one = (cast(integer(value), expr.type) for value in (0, 1, -1))
    below, above = boolean("lt", expr, zero), boolean("lt", zero, expr)
    return case([(below, minus_one), (above, one), (is_known(expr), zero)])


def smooth(function: str, expr: Expr) -> Expr:
    """`function` is sqrt, exp, ln or log10."""
    expr = fractional(expr, function)
    return call(function, expr.type, expr)


def power(base: Expr, exponent: Expr) -> Expr:
    base, exponent = (fractional(arg, "power") for arg in unify([base, exponent], "power"))
    return call("power", base.type, base, exponent)


def logarithm(first: Expr, second: Expr | None = None) -> Expr:
    if second is None:
        return smooth("log10", first)
    # Exact powers must come out whole, as they do in PostgreSQL's decimals.
    quotient = double("div", smooth("ln", second), smooth("ln", first))
    return retyped(as_numeric(quotient, MOST_DECIMALS), Type.NUMERIC)


def quotient(left: Expr, right: Expr) -> Expr:
    return whole("trunc", arithmetic("div", cast(number(left, "div"), Type.NUMERIC), right))


def pi() -> Expr:
    return real(math.pi)


def width_bucket(expr: Expr, low: Expr, high: Expr, buckets: Expr) -> Expr:
    count = constant(expect(buckets, Type.INTEGER, "width_bucket"), "The count of width_bucket")
    args = unify([expr, low, high], "width_bucket")
    expr, low, high = (fractional(arg, "width_bucket") for arg in args)
    ends = [constant(end, "Each end of width_bucket") for end in (low, high)]
    if count < 1 or ends[0] >= ends[1]:
        raise QueryRefused("width_bucket needs a low end under its high end, and a positive count.")
    scaled = arithmetic("mul", arithmetic("sub", expr, low), buckets)
    bucket = whole("floor", arithmetic("div", scaled, arithmetic("sub", high, low)))
    limited = call("greatest", Type.REAL, call("least", Type.REAL, bucket, real(count)), real(-1))
    numbered = call("to_integer", Type.INTEGER, double("add", limited, real(1)))
    return case([(is_known(expr), numbered)])
