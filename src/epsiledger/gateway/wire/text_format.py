"""Values in the text format, with DateStyle ISO, IntervalStyle postgres and the zone UTC."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

from epsiledger.gateway.wire import oids

TRUTHS = dict.fromkeys(("t", "true", "y", "yes", "on", "1"), True)
TRUTHS |= dict.fromkeys(("f", "false", "n", "no", "off", "0"), False)

_NOT_FINITE = {"inf": "Infinity", "-inf": "-Infinity", "nan": "NaN"}
_NEEDS_QUOTES = re.compile(r'[\s{},"\\]|^$|^null$', re.IGNORECASE)
_ELEMENT = re.compile(r'\s*+(?:"((?:[^"\\]|\\.)*+)"\s*+|((?:[^{},"\\]|\\.)++))(,|\Z)', re.DOTALL)
_ESCAPED = re.compile(r"\\(.)", re.DOTALL)


class Interval(NamedTuple):
    """As PostgreSQL holds one: a month has no fixed length, so a timedelta will not do."""

    microseconds: int
    days: int
    months: int


def in_utc(moment: datetime) -> datetime:
    """Without its zone. A moment that has none is in UTC already."""
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def _float(value: float) -> str:
    written = repr(float(value))
    return _NOT_FINITE.get(written) or written.removesuffix(".0")


def _numeric(value: float | Decimal) -> str:
    written = str(value)
    return written if written.replace(".", "").isdigit() else format(Decimal(written), "f")


def _timestamp(value: datetime) -> str:
    written = in_utc(value).isoformat(" ")
    return written.rstrip("0") if value.microsecond else written


def _interval(value: Interval) -> str:
    counts = ((value.months, "mon"), (value.days, "day"))
    parts = [f"{count} {unit}{'s' * (count != 1)}" for count, unit in counts if count]
    if value.microseconds or not parts:
        seconds, fraction = divmod(abs(value.microseconds), 1_000_000)
        clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
        decimals = f".{fraction:06}".rstrip("0") if fraction else ""
        parts.append(f"{'-' * (value.microseconds < 0)}{clock}{decimals}")
    return " ".join(parts)


def _array(write: Callable[[Any], str], values: list[Any]) -> str:
    def element(value: Any) -> str:
        if value is None:
            return "NULL"
        written = write(value)
        if not _NEEDS_QUOTES.search(written):
            return written
        return '"' + written.replace("\\", "\\\\").replace('"', '\\"') + '"'

    return "{" + ",".join(map(element, values)) + "}"


def _vector(values: list[int] | str) -> str:
    return values if isinstance(values, str) else " ".join(map(str, values))


_WRITERS: dict[int, Callable[[Any], str]] = {
    oids.BOOL: lambda value: "t" if value else "f",
    oids.BYTEA: lambda value: "\\x" + value.hex(),
    **dict.fromkeys((oids.FLOAT4, oids.FLOAT8), _float),
    oids.NUMERIC: _numeric,
    oids.TIMESTAMP: _timestamp,
    oids.TIMESTAMPTZ: lambda value: _timestamp(value) + "+00",
    oids.INTERVAL: _interval,
    **dict.fromkeys(oids.VECTORS, _vector),
}
_READERS: dict[int, Callable[[str], Any]] = {
    oids.BOOL: lambda written: TRUTHS[written.strip().lower()],
    **dict.fromkeys((oids.INT2, oids.INT4, oids.INT8, *oids.UNSIGNED), int),
    **dict.fromkeys((oids.FLOAT4, oids.FLOAT8), float),
    oids.NUMERIC: Decimal,
    oids.DATE: lambda written: date.fromisoformat(written[:10]),
    oids.TIMESTAMP: lambda written: datetime.fromisoformat(written).replace(tzinfo=None),
    oids.TIMESTAMPTZ: lambda written: in_utc(datetime.fromisoformat(written)).replace(tzinfo=UTC),
}


def writer(oid: int) -> Callable[[Any], str]:
    if oid in oids.ELEMENT_OF:
        return partial(_array, writer(oids.ELEMENT_OF[oid]))
    return _WRITERS.get(oid, str)


def read(written: str, oid: int) -> Any:
    if oid in oids.ELEMENT_OF:
        element = oids.ELEMENT_OF[oid]
        return [None if each is None else read(each, element) for each in split_array(written)]
    return _READERS.get(oid, str)(written)


def split_array(written: str) -> list[str | None]:
    """The elements of an array of one dimension."""
    written = written.strip()
    if not (written.startswith("{") and written.endswith("}")):
        raise ValueError("an array is written in braces")
    inside = written[1:-1].strip()
    elements: list[str | None] = []
    position, has_more = 0, bool(inside)
    while has_more:
        found = _ELEMENT.match(inside, position)
        if not found:
            raise ValueError("an element is malformed")
        quoted, bare, comma = found.groups()
        if bare and bare.strip().upper() == "NULL":
            elements.append(None)
        else:
            elements.append(_ESCAPED.sub(r"\1", bare.strip() if bare else quoted))
        position, has_more = found.end(), bool(comma)
    return elements
