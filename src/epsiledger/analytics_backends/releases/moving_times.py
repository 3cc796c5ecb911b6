"""Times that move with the clock, and the public grains that they are rounded down to."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise

from epsiledger.analytics_backends.algebra.expressions import Literal, args_of, walk
from epsiledger.analytics_backends.algebra.relations import Relation

GRAINS = {
    "day": timedelta(days=1),
    "hour": timedelta(hours=1),
    "ten minutes": timedelta(minutes=10),
    "minute": timedelta(minutes=1),
}
_GRAINS_IN_A_RANGE = 6


def floor_to(moment: datetime, grain: str) -> datetime:
    return moment - (moment - datetime.min) % GRAINS[grain]


def grain_for(span: timedelta | None, coarsest: str) -> str | None:
    """The coarsest grain that still cuts a range of this length into several parts."""
    names = list(GRAINS)[list(GRAINS).index(coarsest) :]
    fitting = (n for n in names if span is None or GRAINS[n] * _GRAINS_IN_A_RANGE <= span)
    return next(fitting, None)


def moving_range(
    relation: Relation, coarsest: str, now: datetime, in_query: Sequence[datetime]
) -> tuple[list[datetime], str]:
    """The times read off a clock that the rows are compared with, and their grain.

    Such a range is read exactly, but known by its ends rounded down, so that a dashboard which
    asks again a few seconds later gets the same answer for free. The grain keeps apart all the
    times `in_query`.
    """
    compared = compared_times(relation)
    moving = [moment for moment in compared if _is_off_a_clock(moment)]
    ends = compared if len(compared) > 1 else [*compared, now]
    pairs = (*pairwise(ends), *pairwise(in_query))
    shortest = min((abs(later - earlier) for earlier, later in pairs), default=None)
    grain = grain_for(shortest, coarsest if len(compared) > 1 else "hour")
    return (moving, grain) if grain else ([], "")


def compared_times(relation: Relation) -> list[datetime]:
    parts = (part for each in relation.walk() for expr in each.expressions for part in walk(expr))
    sides = (side for part in parts for side in args_of(part, "lt", "le"))
    values = (side.value for side in sides if isinstance(side, Literal))
    return sorted({value for value in values if isinstance(value, datetime)})


def _is_off_a_clock(moment: datetime) -> bool:
    """It has seconds, and is not the last second of an hour."""
    return bool(moment.second or moment.microsecond) and (moment.minute, moment.second) != (59, 59)
