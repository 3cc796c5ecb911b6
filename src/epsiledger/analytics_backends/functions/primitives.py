"""Build calls of primitives. Constant ones are worked out at once."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from epsiledger.analytics_backends import local
from epsiledger.analytics_backends.algebra.expressions import (
    DOUBLES,
    FALSE,
    TRUE,
    Call,
    Column,
    Expr,
    Literal,
    Type,
    args_of,
    common_scale,
    conjuncts,
    is_null_literal,
)
from epsiledger.errors import QueryRefused

_GUARDED_DIGITS = 100  # of a stored value, a constant, or the result of `finite`
_CLEAN_DIGITS = 150


def call(function: str, kind: Type, *args: Expr, scale: int | None = None) -> Expr:
    built = Call(function, args, kind, scale)
    if all(isinstance(arg, Literal) for arg in args):
        return Literal(local.evaluate(built), kind, scale)
    return built


def boolean(function: str, *args: Expr) -> Expr:
    return call(function, Type.BOOLEAN, *args)


def choice(function: str, *args: Expr) -> Expr:
    """A function that returns one of its arguments, which are of one type."""
    return call(function, args[0].type, *args, scale=common_scale(*args))


def retyped(expr: Expr, kind: Type, scale: int | None = None) -> Expr:
    """The same held value under another type."""
    if (expr.type, expr.scale) == (kind, scale):
        return expr
    if isinstance(expr, Literal):
        return Literal(expr.value, kind, scale)
    if held := args_of(expr, "as"):
        return retyped(held[0], kind, scale)
    return Call("as", (expr,), kind, scale)


def negation(condition: Expr) -> Expr:
    return (args_of(condition, "not") or (boolean("not", condition),))[0]


def is_known(expr: Expr) -> Expr:
    return negation(boolean("is_null", expr))


def _connect(function: str, conditions: Iterable[Expr], neutral: Expr, decisive: Expr) -> Expr:
    flat = (part for each in conditions for part in args_of(each, function) or (each,))
    parts = tuple(dict.fromkeys(part for part in flat if part != neutral))
    if decisive in parts:
        return decisive
    return Call(function, parts, Type.BOOLEAN) if len(parts) > 1 else (*parts, neutral)[0]


def all_of(conditions: Iterable[Expr]) -> Expr:
    return _connect("and", conditions, TRUE, FALSE)


def any_of(conditions: Iterable[Expr]) -> Expr:
    """What all the alternatives share is drawn out, since a join's equality may be among it."""
    alternatives = [conjuncts(condition) for condition in conditions]
    shared = set.intersection(*map(set, alternatives)) if alternatives else set()
    rests = (all_of(part for part in parts if part not in shared) for parts in alternatives)
    drawn_out = (part for parts in alternatives[:1] for part in parts if part in shared)
    return all_of([*drawn_out, _connect("or", rests, FALSE, TRUE)])


def case(arms: Sequence[tuple[Expr, Expr]], otherwise: Expr | None = None) -> Expr:
    """The values are of one type."""
    kind = arms[0][1].type
    otherwise = otherwise or Literal(None, kind)
    live: list[Expr] = []
    for when, then in arms:
        if when == TRUE:
            otherwise = then
            break
        if not isinstance(when, Literal):
            live += (when, then)
    if not live:
        return otherwise
    return Call("case", (*live, otherwise), kind, common_scale(*live[1::2], otherwise))


def clamped(expr: Expr, low: Any, high: Any) -> Expr:
    """NULL stays NULL, which it would not under LEAST and GREATEST."""
    ends = Literal(low, expr.type, expr.scale), Literal(high, expr.type, expr.scale)
    arms = [(boolean("lt", expr, ends[0]), ends[0]), (boolean("lt", ends[1], expr), ends[1])]
    return case(arms, expr)


def _digits(expr: Expr) -> float:
    """An upper limit of how many powers of ten a nonzero value can be away from 1."""
    if expr.type not in DOUBLES:
        return 19
    if isinstance(expr, Literal):
        return abs(math.log10(abs(expr.value))) if expr.value else 0
    if isinstance(expr, Column):
        return _GUARDED_DIGITS if expr.weight == 1 else _CLEAN_DIGITS
    if expr.function in ("finite", "exp", "power", "parse_real"):
        return _GUARDED_DIGITS
    args = [_digits(arg) for arg in expr.args if not is_null_literal(arg)]
    if expr.function in ("mul", "div"):
        return sum(args)
    # A difference can be 16 digits smaller than its terms.
    return max(args, default=0) + (17 if expr.function in ("add", "sub") else 0)


def double(function: str, *args: Expr, kind: Type = Type.REAL) -> Expr:
    """A step on doubles, guarded if its result might not be clean."""
    result = call(function, kind, *args)
    allowed = _GUARDED_DIGITS if isinstance(result, Literal) else _CLEAN_DIGITS
    return finite(result) if _digits(result) > allowed else result


def finite(expr: Expr) -> Expr:
    return call("finite", expr.type, expr, scale=expr.scale)


def constant(expr: Expr, what: str) -> Any:
    if not isinstance(expr, Literal) or expr.value is None:
        raise QueryRefused(f"{what} must be a constant, and not NULL.")
    return expr.value
