"""An interval as PostgreSQL holds one. A month has no fixed length, so a timedelta will not do."""

from datetime import timedelta
from typing import NamedTuple, Self


class Interval(NamedTuple):
    microseconds: int
    days: int
    months: int

    @classmethod
    def of(cls, span: timedelta) -> Self:
        """Both parts take the sign, where a timedelta gives it to the days alone."""
        days, rest = divmod(abs(span), timedelta(days=1))
        sign = -1 if span.days < 0 else 1
        return cls(sign * (rest // timedelta(microseconds=1)), sign * days, 0)
