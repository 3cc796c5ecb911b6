"""Values in the text format, with DateStyle ISO, IntervalStyle postgres and the zone UTC."""

from collections.abc import Callable
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import partial
from typing import Any

from epsiledger.gateway.catalogs.builtin.arrays import read_array, write_array
from epsiledger.gateway.catalogs.builtin.intervals import Interval
from epsiledger.gateway.wire import oids
from epsiledger.policy.columns import naive_utc

TRUTHS = dict.fromkeys(("t", "true", "y", "yes", "on", "1"), True)
TRUTHS |= dict.fromkeys(("f", "false", "n", "no", "off", "0"), False)

_NOT_FINITE = {"inf": "Infinity", "-inf": "-Infinity", "nan": "NaN"}


def _float(value: float) -> str:
    written = repr(float(value))
    return _NOT_FINITE.get(written) or written.removesuffix(".0")


def numeric_text(value: float | Decimal) -> str:
    """Never with an exponent. A float has no scale to fill with zeros."""
    written = _float(value) if isinstance(value, float) else str(value)
    return format(Decimal(written), "f") if "e" in written or "E" in written else written


def _timestamp(value: datetime) -> str:
    written = naive_utc(value).isoformat(" ")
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
    return write_array(None if value is None else write(value) for value in values)


def _vector(values: list[int] | str) -> str:
    return values if isinstance(values, str) else " ".join(map(str, values))


_WRITERS: dict[int, Callable[[Any], str]] = {
    oids.BOOL: lambda value: "t" if value else "f",
    oids.BYTEA: lambda value: "\\x" + value.hex(),
    **dict.fromkeys((oids.FLOAT4, oids.FLOAT8), _float),
    oids.NUMERIC: numeric_text,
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
    oids.TIMESTAMPTZ: lambda written: naive_utc(datetime.fromisoformat(written)).replace(
        tzinfo=UTC
    ),
}


def writer(oid: int) -> Callable[[Any], str]:
    if oid in oids.ELEMENT_OF:
        return partial(_array, writer(oids.ELEMENT_OF[oid]))
    return _WRITERS.get(oid, str)


def read(written: str, oid: int) -> Any:
    if oid in oids.ELEMENT_OF:
        element = oids.ELEMENT_OF[oid]
        return [None if each is None else read(each, element) for each in read_array(written)]
    return _READERS.get(oid, str)(written)
