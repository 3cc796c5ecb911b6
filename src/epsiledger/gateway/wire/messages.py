"""The layout of the protocol's messages."""

import struct
from collections.abc import Sequence
from operator import add
from typing import Any

from epsiledger.gateway.wire import binary_format, oids, text_format
from epsiledger.gateway.wire.errors import FatalError, Notice, State, WireError
from epsiledger.gateway.wire.oids import Column

_LENGTH = struct.Struct("!i")
# Their values mostly repeat, and equal ones are written alike, which 0.0 and -0.0 are not.
_OF_KEYS = (oids.BOOL, oids.INT8, oids.TEXT, oids.DATE, oids.TIMESTAMP, oids.TIMESTAMPTZ)


def violation(cause: str) -> FatalError:
    return FatalError(State.PROTOCOL_VIOLATION, cause)


def text_of(data: bytes) -> str:
    try:
        if b"\0" not in data:
            return data.decode()
    except UnicodeDecodeError:
        pass
    raise WireError(State.CHARACTER_NOT_IN_REPERTOIRE, "Text must be UTF-8, without NUL.")


class Fields:
    """Reads a client's message from left to right."""

    def __init__(self, body: bytes) -> None:
        self._body = body
        self._position = 0

    def take(self, size: int) -> bytes:
        start, self._position = self._position, self._position + size
        if size < 0 or self._position > len(self._body):
            raise violation("A message ends before its fields do.")
        return self._body[start : self._position]

    def count(self) -> int:
        return int.from_bytes(self.take(2))

    def integer(self) -> int:
        return int.from_bytes(self.take(4), signed=True)

    def string(self) -> str:
        end = self._body.find(b"\0", self._position)
        if end < 0:
            raise violation("A string in a message does not end.")
        return text_of(self.take(end + 1 - self._position)[:-1])

    def value(self) -> bytes | None:
        size = self.integer()
        return None if size == -1 else self.take(size)

    def formats(self) -> list[bool]:
        """True for binary."""
        codes = [self.count() for _ in range(self.count())]
        if max(codes, default=0) > 1:
            raise WireError(State.INVALID_PARAMETER_VALUE, "A format must be 0 or 1.")
        return list(map(bool, codes))

    def end(self) -> None:
        if self._position != len(self._body):
            raise violation("A message goes on after its fields.")


def for_each(formats: Sequence[bool], count: int) -> Sequence[bool]:
    """No formats mean text throughout, and a single one stands for all."""
    if len(formats) <= 1:
        return [any(formats)] * count
    if len(formats) != count:
        raise WireError(State.PROTOCOL_VIOLATION, f"{len(formats)} formats are given for {count}.")
    return formats


def _message(kind: bytes, *parts: bytes) -> bytes:
    body = b"".join(parts)
    return kind + (len(body) + 4).to_bytes(4) + body


def _string(text: str) -> bytes:
    return text.replace("\0", "").encode(errors="replace") + b"\0"


PARSE_COMPLETE, BIND_COMPLETE, CLOSE_COMPLETE = _message(b"1"), _message(b"2"), _message(b"3")
EMPTY_QUERY, NO_DATA, PORTAL_SUSPENDED = _message(b"I"), _message(b"n"), _message(b"s")
AUTHENTICATION_OK = _message(b"R", (0).to_bytes(4))


def sasl_offer(mechanism: str) -> bytes:
    return _message(b"R", (10).to_bytes(4), _string(mechanism), b"\0")


def sasl_continue(data: bytes) -> bytes:
    return _message(b"R", (11).to_bytes(4), data)


def sasl_final(data: bytes) -> bytes:
    return _message(b"R", (12).to_bytes(4), data)


def negotiate_version(version: int, unknown_options: Sequence[str]) -> bytes:
    head = struct.pack("!II", version, len(unknown_options))
    return _message(b"v", head, *map(_string, unknown_options))


def backend_key(key: bytes) -> bytes:
    return _message(b"K", key)


def parameter_status(name: str, value: str) -> bytes:
    return _message(b"S", _string(name), _string(value))


def ready_for_query(status: bytes) -> bytes:
    return _message(b"Z", status)


def command_complete(tag: str) -> bytes:
    return _message(b"C", _string(tag))


def parameter_description(types: Sequence[int]) -> bytes:
    return _message(b"t", struct.pack(f"!H{len(types)}I", len(types), *types))


def row_description(columns: Sequence[Column], formats: Sequence[bool] = ()) -> bytes:
    fields = (
        _string(name) + struct.pack("!IhIhih", 0, 0, oid, oids.SIZES[oid], -1, is_binary)
        for (name, oid), is_binary in zip(columns, for_each(formats, len(columns)), strict=True)
    )
    return _message(b"T", len(columns).to_bytes(2), *fields)


def data_rows(
    rows: Sequence[Sequence[Any]], columns: Sequence[Column], formats: Sequence[bool]
) -> bytes:
    """A column at a time, so that each type's writer is looked up once."""
    if not rows or not columns:
        return _message(b"D", bytes(2)) * len(rows)
    layout = zip(zip(*rows, strict=True), columns, for_each(formats, len(columns)), strict=True)
    cells = [_cells(values, column, is_binary) for values, column, is_binary in layout]
    head, width = struct.Struct("!ciH").pack, len(columns)
    bodies = map(b"".join, zip(*cells, strict=True))
    return b"".join([head(b"D", len(body) + 6, width) + body for body in bodies])


def _cells(values: Sequence[Any], column: Column, is_binary: bool) -> list[bytes]:
    """Each with its length before it."""
    name, oid = column
    if oid not in _OF_KEYS:
        return _written(values, name, oid, is_binary)
    distinct = list(set(values))
    cell_of = dict(zip(distinct, _written(distinct, name, oid, is_binary), strict=True))
    return list(map(cell_of.__getitem__, values))


def _written(values: Sequence[Any], name: str, oid: int, is_binary: bool) -> list[bytes]:
    present = [value for value in values if value is not None]
    try:
        if is_binary:
            data = list(map(binary_format.writer(oid), present))
        else:
            data = list(map(str.encode, map(text_format.writer(oid), present)))
    except struct.error:
        raise WireError(
            State.NUMERIC_VALUE_OUT_OF_RANGE,
            f"A value of `{name}` does not fit the binary format of its type.",
            "Cast the column to text.",
        ) from None
    cells = map(add, map(_LENGTH.pack, map(len, data)), data)
    return [binary_format.NULL if value is None else next(cells) for value in values]


def _report(kind: bytes, severity: str, **fields: str) -> bytes:
    fields = {"S": severity, "V": severity} | fields
    return _message(kind, *(_string(code + text) for code, text in fields.items() if text), b"\0")


def error_response(error: WireError, severity: str = "ERROR") -> bytes:
    # Some tools show only DETAIL and some only HINT, so both carry the way out.
    way_out = error.way_out
    return _report(
        b"E", severity, C=error.state, M=error.cause, D=way_out, H=way_out, R=error.routine
    )


def notice_response(notice: Notice) -> bytes:
    return _report(b"N", notice.severity, C=notice.state, M=notice.text)
