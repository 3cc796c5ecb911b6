"""What an answer says of how its noisy values were shaped."""

import math

from epsiledger.analytics_backends.releases.keys import Keys
from epsiledger.analytics_backends.releases.measures import Kind, Measure
from epsiledger.analytics_backends.releases.release import Release
from epsiledger.analytics_backends.releases.shapes import Shape
from epsiledger.mechanisms.bounds import Bound

SELECTED = "were selected privately"


def on_selection(keys: Keys, threshold: float, kept: int | None) -> str:
    return (
        f"The values of {', '.join(key.label for key in keys.private)} {SELECTED}. Those with "
        f"fewer than about {math.ceil(threshold):,} people are left out, with their rows, and "
        "more people are needed where each has several values."
        + (f" Only the {kept:,} most common are kept." if kept else "")
    )


def on_moving_times(shape: Shape) -> list[str]:
    return [
        f"This answer was read for the times {' and '.join(map(str, shape.moving))}. It is reused "
        f"for ranges that are the same to the {shape.grain}."
    ] * bool(shape.moving)


def on_clipping(release: Release, measure: Measure, bound: Bound) -> str | None:
    is_chosen = release.chooses_bound(measure)
    if not is_chosen and (measure.kind is Kind.PEOPLE or release.rows_a_person == 1):
        return (
            None if measure.kind is Kind.PEOPLE else f"In {measure.label}, each person counts once."
        )
    note = f"In {measure.label}, each person is clipped to {_amount(measure, bound.value)}"
    if bound.is_blind:
        return (
            f"{note}. Too few people match to choose that well at this epsilon, so the answer is "
            "very uncertain: a higher epsilon or a lower max_rows would help."
        )
    lost = bound.lost / (bound.kept + bound.lost)
    if measure.kind is Kind.DISTINCT:
        effect = " Values that only heavier people have count in part, so this may be too low."
    elif measure.kind is Kind.QUANTILE or lost < 0.0005:
        effect = ""
    else:
        effect = f" That cuts about {lost:.1%} of the total."
    if bound.is_ceiling and release.rows_a_person > 1 and measure.kind is not Kind.PEOPLE:
        return (
            f"{note}, the most that the policy's max_rows allows.{effect} If anyone has more, the "
            "answer understates them: the owner can raise max_rows."
        )
    return f"{note}, chosen privately.{effect}"


def _amount(measure: Measure, units: float) -> str:
    amount = units * measure.unit
    shown = f"{amount:,.0f}" if 1000 <= amount < 1e18 else f"{amount:.4g}"
    if not measure.is_count:
        return f"a total of {shown}"
    what = {Kind.PEOPLE: "group", Kind.DISTINCT: "value"}.get(measure.kind, "row")
    return f"{shown} {what}" if amount == 1 else f"{shown} {what}s"
