"""The precision: as priced, lower where a cap runs short, or the least that meets an error."""

import math
import statistics
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce

from epsiledger.analytics_backends.planner.plan import Plan
from epsiledger.analytics_backends.releases.measures import Kind
from epsiledger.errors import BudgetSpent, QueryRefused
from epsiledger.gateway.messages import Answer, Charge
from epsiledger.gateway.quotes import Quote, TooDear
from epsiledger.ledger.answers import RequestKey
from epsiledger.ledger.tables import Entry
from epsiledger.mechanisms.composition import Mode
from epsiledger.mechanisms.costs import Cost, Price, as_written
from epsiledger.mechanisms.noise import Mechanism

_HALVINGS = 4  # of the price, before a query is refused after all
_FIRST_TRY = 1 / 32  # of the default price
_HIGHEST_TRY = 10  # times the default price, unless the request names an epsilon
_MOST_GROWTH = 6  # from one try to the next: a very noisy answer says little of what is needed
_RENEWING_GROWTH = 2.1  # enough to have the clipping bound chosen again
_RETREAT = 0.8  # of a top-up that would cost too much
_LEAST_GROWTH = 1.05
_MOST_TRIES = 32


@dataclass(frozen=True)
class Step:
    answer: Answer
    entry: Entry | None
    surplus: float  # how many times more precise it is than was asked


Release = Callable[[Quote, RequestKey | None], Step]


def at_the_precision_asked(quoted: Quote, key: RequestKey | None, release: Release) -> Answer:
    if quoted.request.error is not None and quoted.plan.releases:
        return _meeting_the_error(quoted, key, release)
    try:
        return release(quoted, key).answer
    except BudgetSpent:
        if quoted.alone:
            return at_the_precision_asked(quoted.alone, _part_of(key, "alone"), release)
        if quoted.edition.dataset.query.when_short == "refuse":
            raise
        for cheaper in _cheaper(quoted):
            with suppress(BudgetSpent):
                return release(cheaper, key).answer
        raise


def is_within(answer: Answer, tolerance: float) -> bool:
    """Arithmetic can make a wide interval of narrow ones. A row for NULL is mostly empty."""
    return all(
        ends[1] - ends[0] <= 2 * tolerance * abs(value)
        for row, intervals in zip(answer.rows, answer.intervals, strict=True)
        if None not in row
        for value, ends in zip(row, intervals, strict=True)
        if ends and isinstance(value, int | float)
    )


def _part_of(key: RequestKey | None, part: object) -> RequestKey | None:
    return key and replace(key, key=f"{key.key}\n{part}")


def _cheaper(quoted: Quote) -> Iterator[Quote]:
    for halvings in range(1, _HALVINGS + 1):
        price = replace(quoted.price, epsilon=quoted.price.epsilon / 2**halvings or 5e-324)
        note = (
            f"The budget is running out, so this is at epsilon {price.epsilon:g}, and has about "
            f"{2**halvings} times the noise that was asked for."
        )
        yield replace(quoted, price=price, notes=(*quoted.notes, note))


def _meeting_the_error(quoted: Quote, key: RequestKey | None, release: Release) -> Answer:
    """Start cheap and top up. What is needed depends on bounds and values that only a noisy answer
    can show."""
    _check_has_intervals(quoted.plan)
    usual, selects_keys = quoted.price, quoted.plan.selects_keys
    highest = (
        usual if quoted.request.epsilon else replace(usual, epsilon=usual.epsilon * _HIGHEST_TRY)
    )
    default = replace(usual, epsilon=min(quoted.edition.dataset.query.epsilon, usual.epsilon))
    steps: list[Step] = []

    def allows(due: Price) -> bool:
        paid = (step.entry.price.cost for step in steps if step.entry)
        total = reduce(Cost.plus, paid, due.cost)
        return not steps or quoted.budget.epsilon_of(total) <= quoted.budget.epsilon_of(
            highest.cost
        )

    # Too little would select no keys, and an empty answer meets any error.
    strength = default.noise.strength * (1 if selects_keys else _FIRST_TRY)
    reached, excess, most = 0.0, math.inf, highest.noise.strength
    for _ in range(_MOST_TRIES):
        strength = min(strength, most)
        price = min(highest, usual.of_strength(strength, selects_keys), key=lambda p: p.epsilon)
        own = [step.entry.id for step in steps if step.entry] if quoted.request.fresh else None
        attempt = replace(quoted, price=price, tolerance=0, only_from=own, allows=allows)
        try:
            steps.append(release(attempt, _part_of(key, len(steps))))
        except TooDear:
            most = reached + (strength - reached) * _RETREAT
            if most < reached * _LEAST_GROWTH:
                break
            continue
        except BudgetSpent:
            if not steps:
                raise
            break
        before, excess = excess, _excess(steps[-1].answer, quoted.request.error or 0)
        has_nothing_to_measure = math.isnan(excess) and strength >= default.noise.strength
        if excess <= 1 or strength >= most or has_nothing_to_measure:
            break
        reached = strength * max(steps[-1].surplus, 1)
        strength = (
            default.noise.strength if math.isnan(excess) else reached * _growth(before, excess)
        )
    return _summed_up(steps, quoted, excess)


def _growth(before: float, excess: float) -> float:
    """If the last top-up fell short, it is clipping that keeps the intervals wide."""
    helped_little = excess > 1 + (before - 1) / 2
    was_sized_to_do = before < _MOST_GROWTH
    renews = helped_little or (was_sized_to_do and excess > math.sqrt(_RENEWING_GROWTH))
    return min(max(excess * 1.02, _RENEWING_GROWTH if renews else 1), _MOST_GROWTH)


def _check_has_intervals(plan: Plan) -> None:
    are_open_ended = all(
        measure.kind is Kind.DISTINCT and release.chooses_bound(measure)
        for release in plan.releases
        for measure in release.measures
    )
    if are_open_ended or not plan.spans:
        raise QueryRefused(
            "No column of this query has an interval to meet `error` with.", "Name an `epsilon`."
        )


def _excess(answer: Answer, error: float | str) -> float:
    """The most times that an interval's half-width is the error allowed. A share is of the value,
    or of its column's mean size if that is more: no price makes a value near zero that precise.
    NaN if there is no interval."""
    excesses = []
    for values, intervals in zip(
        zip(*answer.rows, strict=True), zip(*answer.intervals, strict=True), strict=True
    ):
        cells = [
            (abs(value), (ends[1] - ends[0]) / 2)
            for value, ends in zip(values, intervals, strict=True)
            if ends and isinstance(value, int | float)
        ]
        mean = statistics.fmean(size for size, _ in cells) if cells else 0
        for size, half in cells:
            allowed = max(size, mean) * float(error[:-1]) / 100 if isinstance(error, str) else error
            excesses.append(half / allowed if allowed else math.inf)
    return max(excesses, default=math.nan)


def _summed_up(steps: list[Step], quoted: Quote, excess: float) -> Answer:
    answer, entries = steps[-1].answer, [step.entry for step in steps if step.entry]
    notes, charge = list(answer.notes), answer.charge
    if excess > 1:
        notes.append(
            f"The error of {quoted.request.error} was not reached within the budget and the "
            "highest price. The intervals show what was. A higher `epsilon` allows a higher price."
        )
    if entries:
        total = _together([entry.price for entry in entries], quoted)
        charge = Charge(
            id=entries[-1].id, epsilon=total.epsilon, delta=total.delta, mechanism=total.mechanism
        )
        notes += [f"The charge is the sum of {len(entries)} entries."] * (len(entries) > 1)
    return answer.model_copy(update={"charge": charge, "notes": notes})


def _together(prices: list[Price], quoted: Quote) -> Price:
    """The one price that would take as much of the budget."""
    if (
        len(prices) == 1
        or quoted.budget.mode is Mode.BASIC
        or quoted.price.mechanism is Mechanism.LAPLACE
    ):
        epsilon = sum(as_written(price.epsilon) for price in prices)
        delta = sum(as_written(price.delta) for price in prices)
        return replace(prices[0], epsilon=float(epsilon), delta=float(delta))
    strength = quoted.price.noise.total(price.noise.strength for price in prices)
    return quoted.price.of_strength(strength, quoted.plan.selects_keys)
