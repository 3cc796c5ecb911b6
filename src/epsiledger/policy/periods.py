"""Calendar periods in UTC, for caps that renew and answers that expire."""

from datetime import UTC, datetime, timedelta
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
