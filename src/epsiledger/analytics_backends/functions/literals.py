"""Read constants as PostgreSQL does."""

import re
from datetime import datetime, timedelta
from decimal import Decimal, InvalidOperation

from epsiledger.analytics_backends.algebra.expressions import (
    MOMENTS,
    Call,
    Expr,
    Literal,
    Overflowed,
    Type,
    real,
)
from epsiledger.errors import QueryRefused
from epsiledger.policy.columns import naive_utc

MOST_DECIMALS = 12  # with more, a numeric is held as a plain double

SECOND = 1_000_000
DAY = 86_400 * SECOND
EPOCH = Literal(datetime(1970, 1, 1), Type.TIMESTAMP)

# What stands in for a parameter. The text suits the most functions that need a constant.
SAMPLES = dict.fromkeys(Type, "1") | dict.fromkeys(MOMENTS, "2000-01-01")
SAMPLES |= {Type.TEXT: "day", Type.UNKNOWN: "day"}

_TRUTHS = dict.fromkeys(("t", "true", "y", "yes", "on", "1"), True)
_TRUTHS |= dict.fromkeys(("f", "false", "n", "no", "off", "0"), False)
_UNITS = {  # months, microseconds
    "microsecond|us|usec": (0, 1),
    "millisecond|ms|msec": (0, 1000),
    "second|s|sec|": (0, SECOND),
    "minute|m|min": (0, 60 * SECOND),
    "hour|h|hr": (0, 3600 * SECOND),
    "day|d": (0, DAY),
    "week|w": (0, 7 * DAY),
    "month|mon": (1, 0),
    "year|y|yr": (12, 0),
    "decade": (120, 0),
}
_UNIT_SIZES = {name: size for names, size in _UNITS.items() for name in names.split("|")}
_INTERVAL_PART = re.compile(
    r"\s*(?:(?P<sign>[-+]?)(?P<hours>\d{1,9}):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?"
    r"|(?P<amount>[-+]?\d{1,15}(?:\.\d{1,15})?)"
    # A number without a unit is of days before a time, and of seconds at the end.
    r"(?:\s*(?P<unit>[a-z]+|$)|(?=\s+[-+]?\d+:)))"
)
_MOMENT = re.compile(
    r"(\d{4})[-/](\d\d?)[-/](\d\d?)"
    r"(?:[ T](\d\d?):(\d\d)(?::((?:[0-5]\d|60)(?:\.\d+)?))?)?\s*(Z|UTC|[-+]\d\d(?::?\d\d)?)?",
    re.IGNORECASE,
)


def number(written: str) -> Expr:
    """An unquoted number: an integer if it is all digits and fits, else a numeric."""
    if written.isdigit() and len(written) < 20 and int(written) < 2**63:
        return Literal(int(written), Type.INTEGER)
    return read_as(written, Type.NUMERIC)


def _decimal(written: str, kind: Type) -> Literal:
    exact = Decimal(written)
    if exact.is_nan():
        return Literal(None, kind)
    if exact.is_infinite() or (exact and exact.adjusted() >= 100):
        return Overflowed(None, kind, sign=-1 if exact.is_signed() else 1)
    if exact.adjusted() < -100:
        exact = Decimal(0)
    places = max(0, -int(exact.normalize().as_tuple().exponent))
    is_scaled = kind is Type.NUMERIC and places <= MOST_DECIMALS
    return Literal(float(exact) + 0.0, kind, places if is_scaled else None)


def read_as(written: str, kind: Type) -> Expr:
    """A quoted literal, once it has met a type."""
    try:
        match kind:
            case Type.BOOLEAN:
                return Literal(_TRUTHS[written.strip().lower()], kind)
            case Type.INTEGER if abs(int(written)) < 2**63:
                return Literal(int(written), kind)
            case Type.NUMERIC | Type.REAL:
                return _decimal(written, kind)
            case Type.DATE:
                return Literal(_moment(written).date(), kind)
            case Type.TIMESTAMP:
                return Literal(_moment(written).replace(tzinfo=None), kind)
            case Type.TIMESTAMPTZ:
                return Literal(naive_utc(_moment(written)), kind)
            case Type.INTERVAL | Type.CALENDAR:
                return _interval(written)
            case Type.TEXT | Type.UNKNOWN:
                return Literal(written, Type.TEXT)
    except (KeyError, ValueError, OverflowError, InvalidOperation):
        pass
    examples = {
        Type.DATE: "Write it as '2024-01-31'.",
        Type.TIMESTAMP: "Write it as '2024-01-31 09:30:00'.",
        Type.TIMESTAMPTZ: "Write it as '2024-01-31 09:30:00+01'.",
        Type.INTERVAL: "Write it as '1 month 2 days 03:00'.",
    }
    raise QueryRefused(f"{written[:60]!r} is not a valid {kind}.", examples.get(kind, ""))


def _moment(written: str) -> datetime:
    found = _MOMENT.fullmatch(written.strip())
    if not found:
        raise ValueError(written)
    year, month, day, hour, minute = (int(part or 0) for part in found.groups()[:5])
    zone = (found[7] or "Z").upper().replace("UTC", "Z")
    start = datetime.fromisoformat(f"{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}{zone}")
    return start + timedelta(seconds=float(found[6] or 0))


def _interval(written: str) -> Expr:
    rest = written.strip().lower().removeprefix("@")
    sign, rest = (-1, rest[:-3].rstrip()) if rest.endswith(" ago") else (1, rest)
    months = microseconds = Decimal(0)
    position = 0
    while part := _INTERVAL_PART.match(rest, position):
        position = part.end()
        if part["hours"]:
            minutes = int(part["hours"]) * 60 + int(part["minutes"])
            seconds = minutes * 60 + Decimal(part["seconds"] or 0)
            microseconds += seconds * SECOND * (-1 if part["sign"] == "-" else 1)
            continue
        unit = "day" if part["unit"] is None else part["unit"]
        in_months, in_microseconds = _UNIT_SIZES.get(unit) or _UNIT_SIZES[unit.removesuffix("s")]
        months += Decimal(part["amount"]) * in_months
        microseconds += Decimal(part["amount"]) * in_microseconds
    if position != len(rest) or not rest or months % 1:
        raise ValueError(written)
    fixed = Literal(float(sign * round(microseconds)), Type.INTERVAL)
    return Call("calendar", (real(float(sign * months)), fixed), Type.CALENDAR) if months else fixed
