"""Calendar periods in UTC, for caps that renew and answers that expire."""

from datetime import UTC, date, datetime, time, timedelta
from typing import Literal

Period = Literal["hour", "day", "week", "month"]


def period_start(period: Period, moment: datetime) -> datetime:
    """Weeks start on Monday."""
    hour = moment.astimezone(UTC).replace(minute=0, second=0, microsecond=0)
    if period == "hour":
        return hour
    day = hour.replace(hour=0)
    if period == "week":
        return day - timedelta(days=day.weekday())
    return day.replace(day=1) if period == "month" else day


def next_period_start(period: Period, moment: datetime) -> datetime:
    longest = {"hour": 1, "day": 24, "week": 7 * 24, "month": 31 * 24}[period]
    return period_start(period, period_start(period, moment) + timedelta(hours=longest))


def period_starts(period: Period, first: date, last: date) -> list[date]:
    """Of each day, week or month, from the one that holds `first` to the one that holds `last`."""
    moment, starts = period_start(period, datetime.combine(first, time(), UTC)), []
    while moment.date() <= last:
        starts.append(moment.date())
        moment = next_period_start(period, moment)
    return starts
