"""The interval of a noisy total over a noisy count, by Fieller's theorem (1954).

Interval arithmetic would take both to be at their worst at once. Their noise is independent, so
total − r · count is within the hypotenuse of their margins as often as either is within its own:
exactly so for Gaussian noise, and a little more often for Laplace. The ends are the two values of r
at which it just is. Allowances for clipping are no noise, and still count in full.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce

from epsiledger.analytics_backends.algebra.expressions import (
    Call,
    Column,
    Expr,
    Type,
    column_for,
    real,
)
from epsiledger.analytics_backends.algebra.relations import extended
from epsiledger.analytics_backends.functions.primitives import boolean, case
from epsiledger.analytics_backends.planner.intervals import end_columns
from epsiledger.analytics_backends.planner.labelled import Shared
from epsiledger.analytics_backends.releases.measures import LEAST_ROWS, Noisy, Ratio

_CLEAR_OF_NONE = 0.05  # margins; any nearer, and the ends are too far out to say anything

Definitions = dict[Column, Expr]


def with_ratios(ratios: Mapping[Column, Ratio], released: Shared) -> Shared:
    """In three steps, since an engine is slow to plan an expression that repeats its parts."""
    steps: list[Definitions] = [{}, {}, {}]
    spans = dict(released.spans)
    for column, ratio in ratios.items():
        spans[column] = low, high = end_columns(column)
        steps[2] |= {column: ratio.value, low: _end(ratio, -1, steps), high: _end(ratio, 1, steps)}
    return replace(released, relation=reduce(extended, steps, released.relation), spans=spans)


def _end(ratio: Ratio, side: int, steps: list[Definitions]) -> Expr:
    """The r at which (total − r · count)² = (total's margin)² + (r · count's margin)², or the end
    by interval arithmetic if the count may be near zero."""
    total, count = ratio.total, ratio.count
    outermost = total.high if side > 0 else total.low
    needs_fewest = boolean("le", real(0), _step("mul", outermost, real(side)))
    worst_rows = _step("greatest", case([(needs_fewest, count.low)], count.high), real(LEAST_ROWS))
    at_worst = _step("div", outermost, _held(worst_rows, steps[0]))

    is_clear = boolean("lt", _step("add", count.doubt(_CLEAR_OF_NONE), real(LEAST_ROWS)), count.low)
    rows = case([(needs_fewest, _unclipped(count, -1))], _unclipped(count, 1))
    rows = _held(case([(is_clear, rows)]), steps[0])
    quotient = _step("div", _unclipped(total, side), rows)
    own, theirs = (_step("div", each.margin, rows) for each in (total, count))
    rest = _step("sub", real(1), _squared(theirs))
    spread = _step(
        "add", _step("mul", _squared(own), rest), _squared(_step("mul", quotient, theirs))
    )
    reach = _step("mul", _step("sqrt", _held(spread, steps[1])), real(side))
    root = _step("div", _step("add", quotient, reach), _held(rest, steps[1]))
    return _step("coalesce", root, at_worst)


def _held(expr: Expr, step: Definitions) -> Column:
    step[column := column_for(expr)] = expr
    return column


def _unclipped(noisy: Noisy, side: int) -> Expr:
    """The value, with all that clipping may have cut on that side."""
    return (
        _step("sub", noisy.high, noisy.margin)
        if side > 0
        else _step("add", noisy.low, noisy.margin)
    )


def _squared(value: Expr) -> Expr:
    return _step("mul", value, value)


def _step(function: str, *args: Expr) -> Expr:
    """It needs no guard: no noisy value passes 1e99, and no divisor is near zero."""
    return Call(function, args, Type.REAL)
