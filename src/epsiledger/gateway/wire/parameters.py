"""Read parameters, and write them into a query's text as literals that cannot become SQL."""

import re
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from epsiledger.analytics_backends.algebra.expressions import Type
from epsiledger.gateway.catalogs.builtin.texts import quote_literal
from epsiledger.gateway.wire import binary_format, oids, text_format
from epsiledger.gateway.wire.commands import Query, Slot
from epsiledger.gateway.wire.errors import State, WireError
from epsiledger.gateway.wire.words import check_length

Argument = str | bytes | None  # in the text format, in the binary format, or NULL

_DIGITS = re.compile("[0-9]{1,18}")
_SQL_NAMES = {Type.INTEGER: "bigint", Type.REAL: "double precision"}


def decoded(number: int, argument: Argument, oid: int) -> Any:
    try:
        if isinstance(argument, bytes):
            return binary_format.read(argument, oid)
        return None if argument is None else text_format.read(argument, oid)
    except (ValueError, KeyError, ArithmeticError, struct.error):
        is_binary = isinstance(argument, bytes)
        raise WireError(
            State.INVALID_BINARY_REPRESENTATION if is_binary else State.INVALID_TEXT_REPRESENTATION,
            f"The parameter ${number} is not a valid value of its type (OID {oid}).",
        ) from None


def declared_types(query: Query, declared: Sequence[int]) -> dict[int, Type]:
    """The planner's type for each parameter that the client typed; for an array, its elements'."""
    types = {}
    for number in {slot.number for slot in query.slots}:
        if oid := declared[number - 1]:
            kind = oids.TYPE_OF.get(oids.ELEMENT_OF.get(oid, oid))
            if kind is None:
                raise WireError(
                    State.FEATURE_NOT_SUPPORTED,
                    f"The parameter ${number} has a type (OID {oid}) that queries cannot use.",
                    "Send a boolean, number, text, date, timestamp or interval.",
                )
            types[number] = kind
    return types


def inferred_oids(query: Query, declared: Sequence[int], types: Mapping[int, Type]) -> list[int]:
    arrays = {slot.number for slot in query.slots if slot.takes_array}

    def inferred(number: int) -> int:
        oid = oids.OF_TYPE.get(types.get(number, Type.TEXT), oids.TEXT)
        return oids.ARRAY_OF[oid] if number in arrays else oid

    return [oid or inferred(number) for number, oid in enumerate(declared, 1)]


def to_describe(query: Query, declared: Sequence[int]) -> str:
    """The planner knows no array type, so an array parameter stands as its one element."""

    def placeholder(slot: Slot) -> str:
        is_array = slot.takes_array or declared[slot.number - 1] in oids.ELEMENT_OF
        return f"ARRAY[${slot.number}{slot.element_cast}]" if is_array else f"${slot.number}"

    return _filled(query, placeholder)


def to_run(
    query: Query, declared: Sequence[int], resolved: Sequence[int], arguments: Sequence[Argument]
) -> str:
    """An untyped parameter becomes a bare quoted literal. That takes the type that it meets,
    just as the parameter did when the statement was described."""
    types = declared_types(query, declared)

    def literal(slot: Slot) -> str:
        number, kind = slot.number, types.get(slot.number)
        argument, oid = arguments[number - 1], resolved[number - 1]
        if slot.takes_array or oid in oids.ELEMENT_OF:
            texts = _element_texts(number, argument, oid)
            return f"ARRAY[{', '.join(_element(each, kind, slot.element_cast) for each in texts)}]"
        if isinstance(argument, bytes):
            argument = text_format.writer(oid)(decoded(number, argument, oid))
        return _quoted(argument, kind)

    return _filled(query, literal)


def _element_texts(number: int, argument: Argument, oid: int) -> list[str | None]:
    if argument is None:
        return [None]  # to ANY and ALL, the same as a NULL array
    if isinstance(argument, bytes) and oid in oids.ELEMENT_OF:
        write = text_format.writer(oids.ELEMENT_OF[oid])
        return [None if each is None else write(each) for each in decoded(number, argument, oid)]
    return list(decoded(number, argument, oids.ARRAY_OF[oids.TEXT]))


def _element(text: str | None, kind: Type | None, cast: str) -> str:
    """A plain literal where that says the same: a cast takes four times as long to plan."""
    if kind is Type.INTEGER and text and _DIGITS.fullmatch(text):
        return text + cast
    return _quoted(text, None if kind is Type.TEXT else kind) + cast


def _quoted(text: str | None, kind: Type | None) -> str:
    literal = "NULL" if text is None else quote_literal(text)
    return f"CAST({literal} AS {_SQL_NAMES.get(kind, kind)})" if kind else literal


def _filled(query: Query, fill: Callable[[Slot], str]) -> str:
    parts, position, length = [], 0, 0
    for slot in query.slots:
        before = query.sql[position : slot.start]
        # A space keeps what comes before, such as U&, from becoming the literal's prefix.
        gap = "" if before.endswith((" ", "(")) else " "
        parts.append(before + gap + fill(slot))
        position, length = slot.end, length + len(parts[-1])
        check_length(length)
    return "".join(parts) + query.sql[position:]
