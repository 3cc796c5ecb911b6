"""Carry bounds and listed values through expressions."""

import math
import operator
from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime, time, timedelta
from itertools import product
from typing import Any

from epsiledger.analytics_backends import local
from epsiledger.analytics_backends.algebra.domains import ANYTHING, Domain, union
from epsiledger.analytics_backends.algebra.expressions import Call, Expr, Literal, Type
from epsiledger.analytics_backends.functions.times import FIELD_RANGES
from epsiledger.analytics_backends.inference.directions import (
    DIRECTIONS,
    NULL_ONLY_FROM_NULL,
    PRODUCTS,
    QUOTIENTS,
)
from epsiledger.analytics_backends.inference.narrowing import Known, implied_by, implied_by_not

_UNCHANGED = ("as", "finite", "int_fit")
_IN_PYTHON: dict[str, Callable[..., Any]] = {  # as the engines do them, and far quicker to ask
    **dict.fromkeys(("add", "int_add"), operator.add),
    **dict.fromkeys(("sub", "int_sub"), operator.sub),
    **dict.fromkeys(PRODUCTS, operator.mul),
    "div": operator.truediv,
    "to_real": float,
    "to_units": round,
}
_CLOCK_CHANGE = timedelta(hours=3)  # longer than any


def domain_of(expr: Expr, known: Known) -> Domain:
    if isinstance(expr, Literal):
        return Domain.of([expr.value])
    domain = _of_call(expr, known) if isinstance(expr, Call) else ANYTHING
    if expr.type is Type.BOOLEAN and domain.values is None:
        domain = Domain.of([False, True], domain.nullable)
    return domain.intersect(known[expr]) if expr in known else domain


def _of_call(call: Call, known: Known) -> Domain:
    if call.function == "case":
        return _of_case(call.args, known)
    if call.function in ("is_null", "same"):
        return Domain(nullable=False)
    args = [domain_of(arg, known) for arg in call.args]
    if call.function in _UNCHANGED:
        return args[0]
    if call.function == "nullif":
        return args[0].or_null()
    if call.function == "coalesce":
        reached = args[: next((at + 1 for at, arg in enumerate(args) if not arg.nullable), None)]
        return replace(union(reached), nullable=reached[-1].nullable)
    if call.function in ("least", "greatest"):
        return _of_extreme(call.function, args)
    if call.type is not Type.BOOLEAN and any(arg.is_empty for arg in args):
        return Domain.of([None])
    low, high = _ends(call, args)
    by_constant = call.function in (*QUOTIENTS, "int_mod") and not args[1].admits(0)
    keeps = call.function in (*NULL_ONLY_FROM_NULL, "in") or by_constant
    return Domain(low, high, nullable=not keeps or any(arg.nullable for arg in args))


def _of_case(args: Sequence[Expr], known: Known) -> Domain:
    results = []
    for when, then in zip(args[:-1:2], args[1::2], strict=True):
        results.append(domain_of(then, _also(known, implied_by(when))))
        # Later arms are also reached where the condition is NULL, which says nothing of a pair.
        failed = implied_by_not(when)
        if len(failed) == 1 and len(args) < 50:
            known = _also(known, {expr: domain.or_null() for expr, domain in failed.items()})
    return union([*results, domain_of(args[-1], known)])


def _also(known: Known, more: Known) -> Known:
    narrowed = {expr: known.get(expr, ANYTHING).intersect(domain) for expr, domain in more.items()}
    return ChainMap(narrowed, known)  # type: ignore[arg-type]


def _of_extreme(function: str, args: list[Domain]) -> Domain:
    """These skip NULLs, so only an argument that is never NULL is sure to limit the result."""
    either = union(args)
    sure = [arg for arg in args if not arg.nullable]
    if function == "least":
        limit = Domain(high=min((a.high for a in sure if a.high is not None), default=None))
    else:
        limit = Domain(low=max((a.low for a in sure if a.low is not None), default=None))
    return replace(either.intersect(limit), nullable=not sure)


def _ends(call: Call, args: list[Domain]) -> tuple[Any, Any]:
    function, first = call.function, args[0]
    if function == "date_part" and args[1].low in FIELD_RANGES:
        return FIELD_RANGES[args[1].low]
    if directions := DIRECTIONS.get("date_trunc" if function == "date_part" else function):
        if function == "add_months" and first.low != first.high:
            args = [_over_month_ends(first), args[1]]
        if function in ("to_zone", "from_zone") and first.is_bounded:
            return _across_clock_changes(call, first, args[1].low)
        pairs = list(zip(args, directions, strict=True))
        low = _at(call, [arg.high if way < 0 else arg.low for arg, way in pairs])
        high = _at(call, [arg.low if way < 0 else arg.high for arg, way in pairs])
        return (0.0 if function == "sqrt" and low is None else low), high
    if function == "abs":
        return _of_abs(first)
    if function == "int_mod" and args[1].is_bounded:
        most = max(_of_abs(args[1])[1] - 1, 0)
        return (0 if first.low is not None and first.low >= 0 else -most), most
    if function == "power" and args[1].is_bounded:
        if args[1].low == args[1].high and args[1].low % 2 == 0:
            args = [Domain(*_of_abs(first)), args[1]]
        if args[0].low is None or args[0].low < 0:
            return None, None
    elif function in QUOTIENTS and args[1].is_bounded and args[1].low <= 0 <= args[1].high:
        # Division by zero gives NULL, and a whole divisor is otherwise at least 1 in size.
        if function == "div" and not _is_whole(call.args[1]):
            return None, None
        one = type(args[1].low)(1)
        args = [first, Domain(one if args[1].low == 0 else -one, one)]
        return _with_zero(*_corners(call, args))
    elif function not in (*PRODUCTS, *QUOTIENTS):
        return None, None
    return _corners(call, args)


def _over_month_ends(domain: Domain) -> Domain:
    """The last days of a month can all land on one day, each with its own time."""
    low, high = domain.low, domain.high
    return Domain(
        datetime.combine(low, time.min) if low and low.day >= 28 else low,
        datetime.combine(high, time.max) if high and high.day > 28 else high,
    )


def _across_clock_changes(call: Call, domain: Domain, zone: str) -> tuple[Any, Any]:
    """Just inside an end, the clock may have been set back past it."""
    step = min(_CLOCK_CHANGE, domain.high - domain.low)
    lows = [_at(call, [moment, zone]) for moment in (domain.low, domain.low + step)]
    highs = [_at(call, [moment, zone]) for moment in (domain.high, domain.high - step)]
    if None in lows + highs:
        return None, None
    return min(lows[0], lows[1] - step), max(highs[0], highs[1] + step)


def _is_whole(expr: Expr) -> bool:
    while isinstance(expr, Call) and expr.function in ("nullif", "as"):
        expr = expr.args[0]
    return isinstance(expr, Call) and expr.function == "to_real"


def _with_zero(low: Any, high: Any) -> tuple[Any, Any]:
    return (None, None) if low is None else (min(low, 0 * low), max(high, 0 * high))


def _of_abs(domain: Domain) -> tuple[Any, Any]:
    if not domain.is_bounded:
        return 0.0, None
    return max(domain.low, -domain.high, 0 * domain.low), max(-domain.low, domain.high)


def _corners(call: Call, args: list[Domain]) -> tuple[Any, Any]:
    corners = [_at(call, ends) for ends in product(*((arg.low, arg.high) for arg in args))]
    return (None, None) if None in corners else (min(corners), max(corners))


def _at(call: Call, values: Sequence[Any]) -> Any:
    """The call's value at these arguments, or None where there is none."""
    if None in values:
        return None
    if call.function not in _IN_PYTHON:
        args = (Literal(value, arg.type) for value, arg in zip(values, call.args, strict=True))
        return local.evaluate(replace(call, args=tuple(args)))
    value = _IN_PYTHON[call.function](*values)
    fits = abs(value) < (2**63 if call.type is Type.INTEGER else 1e100)
    return value if fits and not math.isnan(value) else None
