"""What is really summed and noised for each aggregate, and how the aggregate follows from that."""

import math
from dataclasses import dataclass, field, fields, replace
from enum import Enum, auto
from typing import Any

from epsiledger.analytics_backends.algebra.domains import Domain
from epsiledger.analytics_backends.algebra.expressions import (
    MOMENTS,
    PERSON,
    TRUE,
    Call,
    Column,
    Expr,
    Literal,
    Type,
    args_of,
    columns_in,
    identified_by,
    real,
    walk,
)
from epsiledger.analytics_backends.algebra.relations import Reduction
from epsiledger.analytics_backends.functions import times
from epsiledger.analytics_backends.functions.casts import cast
from epsiledger.analytics_backends.functions.literals import DAY, EPOCH, SECOND
from epsiledger.analytics_backends.functions.primitives import (
    boolean,
    call,
    case,
    clamped,
    constant,
    double,
    is_known,
    retyped,
)
from epsiledger.analytics_backends.inference.facts import Facts
from epsiledger.errors import QueryRefused

ROW_UNITS = 2**44  # a row's value is rounded to this many parts of the largest that it can be
LEAST_ROWS = 0.5  # that a total is divided by
_LARGEST_INTEGER = 9e18
_TOO_FEW = (
    "An average, spread or quantile is NULL in a group too small to stand out from the noise."
)
_TIME_STEPS = {Type.DATE: DAY, Type.TIMESTAMP: SECOND, Type.TIMESTAMPTZ: SECOND}


class Kind(Enum):
    SUM = auto()
    PEOPLE = auto()
    DISTINCT = auto()
    QUANTILE = auto()


@dataclass(frozen=True)
class Measure:
    """A count is of the rows where `value` is not NULL. For a sum, `value` is a row's share in
    whole units, at most `largest` in size."""

    kind: Kind
    value: Expr
    label: str = field(compare=False)
    unit: float = 1.0
    largest: int = 1
    signs: tuple[bool, bool] = (False, True)  # whether a row can be negative, and positive
    fraction: float = 0.0  # of a quantile, whose values lie within `ends`
    ends: tuple[float, float] = (0.0, 0.0)
    is_whole: bool = False
    interpolates: bool = False
    is_count: bool = field(default=True, compare=False)


@dataclass(frozen=True)
class Noisy:
    """A measure's columns in its release's table."""

    value: Column
    low: Column
    high: Column
    margin: Column  # half the interval's width, without its allowance for clipping

    @property
    def size(self) -> Expr:
        return call("abs", Type.REAL, self.value)

    def doubt(self, margins: float) -> Expr:
        return double("mul", self.margin, real(margins))


@dataclass(frozen=True)
class Ratio:
    total: Noisy
    count: Noisy

    @property
    def value(self) -> Expr:
        return double("div", self.total.value, _at_least(self.count.value, LEAST_ROWS))


class Measures:
    """Collects a release's measures. Aggregates that need the same one share its draw."""

    def __init__(self, facts: Facts, is_grouped: bool) -> None:
        self._facts, self._is_grouped = facts, is_grouped
        self.noisy: dict[Measure, Noisy] = {}
        self.tied: list[list[Measure]] = []  # in each list, a person is scaled alike
        self.ratios: dict[Column, Ratio] = {}  # to be added to the noisy table
        self.notes: list[str] = []

    def expression(self, column: Column, reduction: Reduction) -> Expr:
        """The aggregate, in terms of noisy columns."""
        function, value = reduction.function, reduction.args[0]
        if function == "count":
            (count,) = self._add(self._count(value, column.label, reduction.distinct))
            return _as_integer(_at_least(count, 0))
        if reduction.distinct or function in ("bool_and", "bool_or", "string_agg"):
            raise QueryRefused(
                f"`{column.label}` cannot be answered across people: one row can decide it.",
                "Use COUNT, SUM, AVG, a variance or a percentile, with FILTER if need be.",
            )
        if function in ("min", "max") or function.startswith("percentile"):
            return self._quantile(column, reduction)
        domain = self._bounds(value, column.label)
        if function == "sum":
            (total,) = self._add(_sum(value, domain.low, domain.high, 0, column.label))
            return _total(total, domain, value)
        return retyped(self._moment(function, value, domain, column.label), column.type)

    def has_people(self, label: str) -> Expr:
        """Whether a group stands out from the noise as having anyone."""
        (count,) = self._add(people := Measure(Kind.PEOPLE, TRUE, label))
        self.notes.append(f"{label} leaves out values too rare to stand out from the noise.")
        return boolean("le", real(0.5), double("sub", count, self.noisy[people].doubt(1.5)))

    def counts_every_row(self, measure: Measure) -> bool:
        """Whether it is above zero for any group that has a row."""
        if measure.kind not in (Kind.SUM, Kind.PEOPLE) or not measure.is_count:
            return False
        counted = columns_in(measure.value)
        is_bare = all(
            isinstance(arg, Column)
            for part in walk(measure.value)
            for arg in args_of(part, "is_null")
        )
        return is_bare and not any(self._facts.certain_domain(each).nullable for each in counted)

    def _add(self, *measures: Measure) -> list[Column]:
        for measure in measures:
            columns = (Column(measure.label, Type.REAL) for _ in fields(Noisy))
            self.noisy.setdefault(measure, Noisy(*columns))
        linked = [group for group in self.tied if set(group) & set(measures)]
        together = dict.fromkeys([*(each for group in linked for each in group), *measures])
        self.tied = [*(group for group in self.tied if group not in linked), list(together)]
        return [self.noisy[measure].value for measure in measures]

    def _count(self, value: Expr, label: str, distinct: bool = False) -> Measure:
        is_person = identified_by(self._facts.in_full(value)) == PERSON
        if distinct and not is_person:
            return Measure(Kind.DISTINCT, value, label)
        present = case([(is_known(value), TRUE)])
        return Measure(Kind.PEOPLE if distinct else Kind.SUM, present, label)

    def _bounds(self, value: Expr, label: str) -> Domain:
        domain = self._facts.domain(value)
        certain = self._facts.certain_domain(value)
        if domain.is_empty and certain.is_bounded:  # only rows that break the policy can match
            domain = certain
        if domain.is_empty and value.type not in (*MOMENTS, Type.TEXT):
            domain = Domain(0, 0) if value.type is Type.INTEGER else Domain(0.0, 0.0)
        if not domain.is_bounded or value.type is Type.TEXT:
            raise _unbounded(value, label, self._facts)
        if not certain.is_within(Domain(domain.low, domain.high)):
            self.notes.append(
                f"In {label}, a value under {_shown(domain.low)} or over {_shown(domain.high)} "
                "counts as that, by the policy's bounds."
            )
        return domain

    def _moment(self, function: str, value: Expr, domain: Domain, label: str) -> Expr:
        low, high = float(domain.low), float(domain.high)
        centre = _centre(low, high)
        measures = [self._count(value, label), _sum(value, domain.low, domain.high, centre, label)]
        if function != "avg":
            offset = double("sub", clamped(value, low, high), real(centre))
            most = max(high - centre, centre - low) ** 2
            measures.append(_sum(double("mul", offset, offset), 0.0, most, 0, label))
        count, _, *squares = self._add(*measures)
        rows, ratio = _at_least(count, LEAST_ROWS), Column(label, Type.REAL)
        self.ratios[ratio] = Ratio(self.noisy[measures[1]], self.noisy[measures[0]])
        mean = _between(ratio, low - centre, high - centre)
        if function == "avg":
            average = double("add", mean, real(centre)) if centre else mean
            return case([(self._has_rows(measures[0], 1), average)])
        spread = double("sub", double("div", squares[0], rows), double("mul", mean, mean))
        variance = _between(spread, 0, ((high - low) / 2) ** 2)
        if function == "var_pop":
            return case([(self._has_rows(measures[0], 1), variance)])
        others = _at_least(double("sub", count, real(1)), 1)
        correction = double("add", real(1), double("div", real(1), others))
        return case([(self._has_rows(measures[0], 2), double("mul", variance, correction))])

    def _has_rows(self, count: Measure, least: int) -> Expr:
        """A ratio of noise to noise would pass for a value in a chart, so a group must show that it
        has rows. A lone answer is given, with its wide interval, unless it is surely of none."""
        noisy = self.noisy[count]
        if self._is_grouped:
            self.notes.append(_TOO_FEW)
            return boolean("le", real(least - 0.5), double("sub", noisy.value, noisy.doubt(1.5)))
        return boolean("le", real(least - 0.5), double("add", noisy.size, noisy.doubt(2.5)))

    def _quantile(self, column: Column, reduction: Reduction) -> Expr:
        function, value = reduction.function, reduction.args[0]
        fraction = {"min": 0.0, "max": 1.0}.get(function)
        if fraction is None:
            fraction = constant(reduction.args[1], "A fraction")
        else:
            self.notes.append(
                f"{column.label} is a private estimate: the most extreme value with enough rows "
                "beyond it to stand out from the noise."
            )
        self.notes += [_TOO_FEW] * self._is_grouped
        domain = self._bounds(value, column.label)
        low, high = (
            constant(_position(Literal(end, value.type)), "A bound")
            for end in (domain.low, domain.high)
        )
        centre = _centre(low, high)
        offset = double("sub", clamped(_position(value), low, high), real(centre))
        ends, is_whole = (low - centre, high - centre), value.type in (Type.INTEGER, *MOMENTS)
        measure = Measure(Kind.QUANTILE, offset, column.label, fraction=fraction, ends=ends)
        interpolates = function == "percentile_cont" and 0 < fraction < 1
        (found,) = self._add(replace(measure, is_whole=is_whole, interpolates=interpolates))
        placed = case([(is_known(found), _between(double("add", found, real(centre)), low, high))])
        return _from_position(placed, column.type)


def _centre(low: float, high: float) -> float:
    """The point of the range nearest to zero. The middle would do for tight bounds, but it makes
    every value of a skewed or loosely bounded column large, and the chosen bound with them."""
    return min(max(0.0, low), high)


def _sum(value: Expr, low: Any, high: Any, centre: float, label: str) -> Measure:
    is_whole = value.type is Type.INTEGER or value.scale == 0
    largest = max(high - centre, centre - low, 0)
    if largest >= 1e100:
        raise QueryRefused(f"The bounds of `{label}` are too wide to sum.", "Narrow them.")
    signs = (low < centre, high > centre)
    within = clamped(value, low, high)
    if value.type is Type.INTEGER and largest <= ROW_UNITS and not centre:
        return Measure(Kind.SUM, within, label, 1.0, max(int(largest), 1), signs, is_count=False)
    offset = _as_real(within)
    offset = Call("sub", (offset, real(centre)), Type.REAL) if centre else offset
    units = max(math.ceil(largest), 1) if is_whole and largest <= ROW_UNITS else ROW_UNITS
    unit = max(largest, 1e-80) / units if units == ROW_UNITS else 1.0
    share = Call("to_units", (Call("mul", (offset, real(1 / unit)), Type.REAL),), Type.INTEGER)
    return Measure(Kind.SUM, share, label, unit, units, signs, is_count=False)


def _as_real(value: Expr) -> Expr:
    return cast(value, Type.REAL) if value.type is Type.INTEGER else retyped(value, Type.REAL)


def _at_least(value: Expr, least: float) -> Expr:
    return call("greatest", Type.REAL, value, real(least))


def _between(value: Expr, low: float, high: float) -> Expr:
    return call("least", Type.REAL, _at_least(value, low), real(high))


def _as_integer(value: Expr) -> Expr:
    return call("to_units", Type.INTEGER, _between(value, -_LARGEST_INTEGER, _LARGEST_INTEGER))


def _total(total: Expr, domain: Domain, value: Expr) -> Expr:
    if domain.low >= 0:
        total = _at_least(total, 0)
    if domain.high <= 0:
        total = call("least", Type.REAL, total, real(0))
    if value.type is Type.INTEGER:
        return _as_integer(total)
    return retyped(call("round_even", Type.REAL, total) if value.scale == 0 else total, value.type)


def _position(value: Expr) -> Expr:
    """The value on a line of doubles; times count days or seconds."""
    if value.type not in MOMENTS:
        return _as_real(value)
    return double("div", times.microseconds_since(value, EPOCH), real(_TIME_STEPS[value.type]))


def _from_position(position: Expr, kind: Type) -> Expr:
    if kind not in MOMENTS:
        return cast(position, kind) if kind is Type.INTEGER else retyped(position, kind)
    step = Literal(float(_TIME_STEPS[kind]), Type.INTERVAL)
    steps = call("round_even", Type.REAL, position)
    return cast(times.shifted(EPOCH, times.scaled(step, "mul", steps)), kind)


def _shown(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _unbounded(value: Expr, label: str, facts: Facts) -> QueryRefused:
    if value.type is Type.TEXT:
        return QueryRefused(f"`{label}` would hand over one row's text.", "Group by the column.")
    loose = [c.label for c in columns_in(facts.in_full(value)) if not facts.domain(c).is_bounded]
    cause = f"`{min(loose)}` has no bounds in the policy" if loose else "its value has no bounds"
    example = min(loose, default="value")
    return QueryRefused(
        f"`{label}` cannot be noised: {cause}, so one row could change it by any amount.",
        "The owner can add `bounds: [low, high]` to the column, or you can bound it yourself, "
        f"with WHERE {example} BETWEEN low AND high, or with LEAST and GREATEST.",
    )
