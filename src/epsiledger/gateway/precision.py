"""The precision: as priced, lower where a cap runs short, or the least that meets an error."""

import math
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from epsiledger.errors import BudgetSpent, QueryRefused
from epsiledger.gateway.messages import Answer, Charge
from epsiledger.gateway.quotes import Quote
from epsiledger.ledger.answers import RequestKey
from epsiledger.ledger.tables import Entry

_HALVINGS = 4  # of the price, before a query is refused after all
_FIRST_TRY = 1 / 32  # of the default price
_HIGHEST_TRY = 10  # times the default price, unless the request names an epsilon
_MOST_GROWTH = 6  # from one try to the next: a very noisy answer says little of what is needed
_RENEWING_GROWTH = 2.1  # enough to have the clipping bound chosen again
_MOST_TRIES = 16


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
        if quoted.edition.dataset.query.when_short == "refuse":
            raise
        for cheaper in _cheaper(quoted):
            try:
                return release(cheaper, key).answer
            except BudgetSpent:
                continue
        raise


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
    can show, and each top-up pays just the difference."""
    if not quoted.plan.spans:
        raise QueryRefused("No column of this query has an interval to meet `error` with.")
    usual, selects_keys = quoted.price, quoted.plan.selects_keys
    highest = (
        usual if quoted.request.epsilon else replace(usual, epsilon=usual.epsilon * _HIGHEST_TRY)
    )
    default = replace(usual, epsilon=min(quoted.edition.dataset.query.epsilon, usual.epsilon))
    # Too little would select no keys, and an empty answer meets any error.
    strength = default.noise.strength * (1 if selects_keys else _FIRST_TRY)
    steps: list[Step] = []
    excess = math.inf
    for number in range(_MOST_TRIES):
        is_last = strength >= highest.noise.strength
        price = highest if is_last else usual.of_strength(strength, selects_keys)
        own = [step.entry.id for step in steps if step.entry]
        attempt = replace(
            quoted, price=price, tolerance=0, only_from=own if quoted.request.fresh else None
        )
        try:
            steps.append(release(attempt, key and replace(key, key=f"{key.key}\n{number}")))
        except BudgetSpent:
            if not steps:
                raise
            break
        before, excess = excess, _excess(steps[-1].answer, quoted.request.error or 0)
        if excess <= 1 or is_last:
            break
        # If the last top-up helped little, it is clipping that keeps the intervals wide.
        least = _RENEWING_GROWTH if excess > 1 + (before - 1) / 2 else 1
        strength *= max(steps[-1].surplus, 1) * min(max(excess * 1.02, least), _MOST_GROWTH)
    return _summed_up(steps, quoted, is_met=excess <= 1)


def _excess(answer: Answer, error: float | str) -> float:
    """The most times that an interval's half-width is the error allowed. A share is of the value,
    or of its column's mean size if that is more: no price makes a value near zero that precise."""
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
    return max(excesses, default=math.inf)


def _summed_up(steps: list[Step], quoted: Quote, is_met: bool) -> Answer:
    answer, entries = steps[-1].answer, [step.entry for step in steps if step.entry]
    notes = list(answer.notes)
    if not is_met:
        notes.append(
            f"The error of {quoted.request.error} was not reached within the budget and the "
            "highest price. The intervals show what was. Name an `epsilon` to allow a higher price."
        )
    charge = answer.charge
    if entries:
        strength = quoted.price.noise.total(entry.price.noise.strength for entry in entries)
        total = quoted.price.of_strength(strength, quoted.plan.selects_keys)
        total = total if len(entries) > 1 else entries[0].price
        charge = Charge(
            id=entries[-1].id, epsilon=total.epsilon, delta=total.delta, mechanism=total.mechanism
        )
        notes += [f"The charge is the sum of {len(entries)} entries."] * (len(entries) > 1)
    return answer.model_copy(update={"charge": charge, "notes": notes})
