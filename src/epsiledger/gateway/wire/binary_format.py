"""Values in the binary format: what PostgreSQL's send and receive functions use."""

import struct
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any
from uuid import UUID

from epsiledger.gateway.catalogs.builtin.intervals import Interval
from epsiledger.gateway.wire import oids
from epsiledger.gateway.wire.errors import State, WireError
from epsiledger.gateway.wire.text_format import numeric_text
from epsiledger.policy.columns import naive_utc

NULL = struct.pack("!i", -1)  # in place of a value's length

_EPOCH = datetime(2000, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_INT32, _INT64, _INTERVAL = struct.Struct("!i"), struct.Struct("!q"), struct.Struct("!qii")
_FIXED = {
    oids.BOOL: struct.Struct("!?"),
    oids.INT2: struct.Struct("!h"),
    oids.INT4: _INT32,
    oids.INT8: _INT64,
    oids.FLOAT4: struct.Struct("!f"),
    oids.FLOAT8: struct.Struct("!d"),
    **dict.fromkeys((*oids.UNSIGNED, *oids.OBJECT_NAMES), struct.Struct("!I")),
}

# A numeric is a count of base-10,000 digits, the first one's weight, a sign and a scale.
_NUMERIC_HEAD = struct.Struct("!HhHH")
_NEGATIVE = 0x4000
_NOT_FINITE = {"NaN": 0xC000, "Infinity": 0xD000, "-Infinity": 0xF000}


def _write_numeric(value: float | Decimal) -> bytes:
    written = numeric_text(value)
    if written in _NOT_FINITE:
        return _NUMERIC_HEAD.pack(0, 0, _NOT_FINITE[written], 0)
    whole, _, fraction = written.removeprefix("-").partition(".")
    padded = fraction + "0" * (-len(fraction) % 4)
    remaining, digits = int(whole + padded), []
    while remaining:
        remaining, digit = divmod(remaining, 10_000)
        digits.append(digit)
    if not digits:
        return _NUMERIC_HEAD.pack(0, 0, 0, len(fraction))
    weight = len(digits) - len(padded) // 4 - 1
    digits.reverse()
    while not digits[-1]:
        digits.pop()
    head = _NUMERIC_HEAD.pack(len(digits), weight, _NEGATIVE * (written[0] == "-"), len(fraction))
    return head + struct.pack(f"!{len(digits)}H", *digits)


def _read_numeric(data: bytes) -> Decimal:
    count, weight, sign, _ = _NUMERIC_HEAD.unpack_from(data)
    digits = struct.unpack(f"!{count}H", data[_NUMERIC_HEAD.size :])
    if sign not in (0, _NEGATIVE):
        return Decimal({code: name for name, code in _NOT_FINITE.items()}[sign])
    if max(digits, default=0) > 9_999:
        raise ValueError("a digit is out of range")
    written = "".join(f"{digit:04}" for digit in digits) or "0"
    return Decimal(f"{'-' * bool(sign)}{written}e{4 * (weight + 1 - count)}")


def _write_timestamp(value: datetime) -> bytes:
    return _INT64.pack((naive_utc(value) - _EPOCH) // _MICROSECOND)


def _read_timestamp(data: bytes) -> datetime:
    return _EPOCH + int(_INT64.unpack(data)[0]) * _MICROSECOND


def _write_array(element: int, first_index: int, values: list[Any] | str) -> bytes:
    if isinstance(values, str):  # a vector, as its text
        values = list(map(int, values.split()))
    if not values:
        return struct.pack("!iiI", 0, 0, element)
    write = writer(element)
    head = struct.pack("!iiIii", 1, None in values, element, len(values), first_index)
    return head + b"".join(NULL if each is None else sized(write(each)) for each in values)


def _read_array(element: int, data: bytes) -> list[Any]:
    dimensions, _, stated = struct.unpack_from("!iiI", data)
    if dimensions not in (0, 1) or stated != element:
        raise ValueError("an array must have one dimension, and the type that was declared")
    count, position = (_INT32.unpack_from(data, 12)[0], 20) if dimensions else (0, 12)
    values = []
    for _ in range(count):
        (size,) = _INT32.unpack_from(data, position)
        start, position = position + 4, position + 4 + max(size, 0)
        values.append(None if size < 0 else read(data[start:position], element))
    if position != len(data):
        raise ValueError("the array's length is wrong")
    return values


_WRITERS: dict[int, Callable[[Any], bytes]] = {
    **{oid: layout.pack for oid, layout in _FIXED.items()},
    **{oid: partial(_write_array, element, 1) for oid, element in oids.ELEMENT_OF.items()},
    **{oid: partial(_write_array, element, 0) for oid, element in oids.VECTORS.items()},
    oids.BYTEA: bytes,
    oids.CHAR: lambda value: value.encode() or b"\0",
    oids.NUMERIC: _write_numeric,
    oids.DATE: lambda value: _INT32.pack(value.toordinal() - _EPOCH.toordinal()),
    **dict.fromkeys((oids.TIMESTAMP, oids.TIMESTAMPTZ), _write_timestamp),
    oids.INTERVAL: lambda value: _INTERVAL.pack(*value),
    oids.UUID: lambda value: UUID(str(value)).bytes,
    oids.JSONB: lambda value: b"\1" + value.encode(),
}
_READERS: dict[int, Callable[[bytes], Any]] = {
    **{oid: partial(_read_array, element) for oid, element in oids.ELEMENT_OF.items()},
    **dict.fromkeys((oids.TEXT, oids.VARCHAR, oids.BPCHAR, oids.NAME, oids.JSON), bytes.decode),
    oids.CHAR: lambda data: data.rstrip(b"\0").decode(),
    oids.NUMERIC: _read_numeric,
    oids.DATE: lambda data: date.fromordinal(_EPOCH.toordinal() + _INT32.unpack(data)[0]),
    oids.TIMESTAMP: _read_timestamp,
    oids.TIMESTAMPTZ: lambda data: _read_timestamp(data).replace(tzinfo=UTC),
    oids.INTERVAL: lambda data: Interval(*_INTERVAL.unpack(data)),
    oids.UUID: lambda data: str(UUID(bytes=data)),
}


def sized(data: bytes) -> bytes:
    return _INT32.pack(len(data)) + data


def writer(oid: int) -> Callable[[Any], bytes]:
    """The types that are not listed are text in both formats."""
    return _WRITERS.get(oid, lambda value: str(value).encode())


def read(data: bytes, oid: int) -> Any:
    if oid in _FIXED:
        return _FIXED[oid].unpack(data)[0]
    if oid not in _READERS:
        raise WireError(
            State.FEATURE_NOT_SUPPORTED,
            f"A parameter of the type with OID {oid} cannot be read in binary.",
            "Send it as text.",
        )
    return _READERS[oid](data)
