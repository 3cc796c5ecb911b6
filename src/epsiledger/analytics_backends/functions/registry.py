"""The listed functions. No other name runs anywhere."""

import difflib
import inspect
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from epsiledger.analytics_backends.algebra.expressions import (
    MOMENTS,
    NUMBERS,
    Call,
    Expr,
    Literal,
    Overflowed,
    Type,
)
from epsiledger.analytics_backends.functions import numbers, texts, time_formats, times
from epsiledger.analytics_backends.functions.casts import cast, expect, holdable, unify
from epsiledger.analytics_backends.functions.primitives import boolean, call, choice
from epsiledger.errors import QueryRefused

INTERVAL_ENDS = ("ci_low", "ci_high")


def operate(operator: str, left: Expr, right: Expr) -> Expr:
    """`operator` is add, sub, mul, div or mod."""
    if {left.type, right.type} <= {*NUMBERS, Type.UNKNOWN, Type.TEXT, Type.BOOLEAN}:
        return numbers.arithmetic(operator, left, right)
    return times.time_arithmetic(operator, left, right)


def comparable(exprs: Sequence[Expr]) -> list[Expr]:
    return [_as_compared(each) for each in unify(exprs, "A comparison")]


def _as_compared(expr: Expr) -> Expr:
    if isinstance(expr, Overflowed):
        return Literal(expr.sign * 1e150, expr.type)
    return cast(expr, Type.INTERVAL) if expr.type is Type.CALENDAR else expr


def compare(operator: str, left: Expr, right: Expr) -> Expr:
    """`operator` is eq, ne, lt, le, gt, ge or same."""
    if operator in ("gt", "ge"):
        operator, left, right = operator.replace("g", "l"), right, left
    return boolean(operator, *comparable([left, right]))


def _one_of(function: str, first: Expr, *rest: Expr) -> Expr:
    return choice(function, *map(holdable, unify([first, *rest], function.upper())))


def _nullif(value: Expr, unwanted: Expr) -> Expr:
    kept, unwanted = map(holdable, unify([value, unwanted], "NULLIF"))
    result = call("nullif", kept.type, kept, unwanted, scale=kept.scale)
    return cast(result, value.type) if value.type in MOMENTS else result


def _interval_end(function: str, value: Expr) -> Expr:
    value = holdable(value)
    return Call(function, (value,), value.type, value.scale)


def _date(moment: Expr) -> Expr:
    is_quoted = moment.type is Type.UNKNOWN
    return cast(moment if is_quoted else expect(moment, Type.TIMESTAMPTZ, "date"), Type.DATE)


def _each(build: Callable[..., Expr], *names: str) -> dict[str, Callable[..., Expr]]:
    return {name: partial(build, name) for name in names}


FUNCTIONS: dict[str, Callable[..., Expr]] = {
    **_each(_one_of, "coalesce", "least", "greatest"),
    "nullif": _nullif,
    **_each(_interval_end, *INTERVAL_ENDS),
    # Numbers
    **_each(numbers.whole, "floor", "ceil"),
    **_each(numbers.rounded, "round", "trunc"),
    **_each(numbers.smooth, "sqrt", "exp", "ln", "log10"),
    **dict.fromkeys(("power", "pow"), numbers.power),
    "ceiling": partial(numbers.whole, "ceil"),
    "abs": numbers.absolute,
    "sign": numbers.sign,
    "log": numbers.logarithm,
    "mod": partial(numbers.arithmetic, "mod"),
    "div": numbers.quotient,
    "pi": numbers.pi,
    "width_bucket": numbers.width_bucket,
    # Text
    **_each(texts.change_case, "lower", "upper"),
    **_each(texts.end, "left", "right"),
    **_each(texts.trim, "ltrim", "rtrim", "btrim"),
    **_each(texts.pad, "lpad", "rpad"),
    **dict.fromkeys(("length", "char_length", "character_length"), texts.length),
    "substr": texts.substring,
    "substring": texts.substring_from,
    "concat": texts.concat,
    "strpos": texts.strpos,
    "starts_with": texts.starts_with,
    "replace": texts.replace,
    "split_part": texts.split_part,
    # Times
    "date": _date,
    "date_trunc": times.date_trunc,
    "date_part": times.date_part,
    "date_bin": times.date_bin,
    "make_date": times.make_date,
    "timezone": times.at_time_zone,
    "to_char": time_formats.to_char,
    "to_timestamp": time_formats.to_timestamp,
    "to_date": time_formats.to_date,
}


def apply_function(name: str, arguments: Iterable[Expr]) -> Expr:
    if name not in FUNCTIONS:
        near = difflib.get_close_matches(
            name, [*FUNCTIONS, "count", "sum", "avg"], n=1, cutoff=0.75
        )
        raise QueryRefused(
            f"The function {name[:60]}() is not one of the listed functions that may run here.",
            f"Did you mean {near[0]}()?" if near else "The SQL reference lists those that are.",
        )
    args = list(arguments)
    try:
        inspect.signature(FUNCTIONS[name]).bind(*args)
    except TypeError:
        raise QueryRefused(f"{name}() does not take {len(args)} arguments.") from None
    return FUNCTIONS[name](*args)
