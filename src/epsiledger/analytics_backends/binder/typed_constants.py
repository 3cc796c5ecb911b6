"""Bind what names a type: casts and interval literals."""

import re
from contextlib import suppress
from datetime import timedelta

import numpy as np
from sqlglot import exp

from epsiledger.analytics_backends.algebra.expressions import (
    Call,
    Expr,
    Literal,
    Type,
    integer,
    is_total,
    real,
)
from epsiledger.analytics_backends.binder.block import Block
from epsiledger.analytics_backends.binder.parse import Node, allow_only, unsupported
from epsiledger.analytics_backends.functions import numbers, texts
from epsiledger.analytics_backends.functions.casts import cast
from epsiledger.analytics_backends.functions.literals import read_as
from epsiledger.errors import QueryRefused

_COULD_BE_INTERVAL = re.compile(r"[-+@ ]*[\d.]+\s*[a-zA-Z:]")
_BITS_OF_A_SINGLE = 24
_TYPES = {
    "BOOLEAN": Type.BOOLEAN,
    **dict.fromkeys(("SMALLINT", "INT", "BIGINT"), Type.INTEGER),
    "DECIMAL": Type.NUMERIC,
    **dict.fromkeys(("FLOAT", "DOUBLE"), Type.REAL),
    **dict.fromkeys(("TEXT", "VARCHAR", "NAME"), Type.TEXT),
    "DATE": Type.DATE,
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMPNTZ"), Type.TIMESTAMP),
    "TIMESTAMPTZ": Type.TIMESTAMPTZ,
    "INTERVAL": Type.INTERVAL,
}


def bind_cast(node: Node, block: Block) -> Expr:
    allow_only(node, "this", "to")
    written = node.args["to"]
    target = _TYPES.get(written.this.name) if isinstance(written.this, exp.DType) else None
    if target is None or not all(size.name.isdigit() for size in written.expressions):
        raise unsupported(
            written, "Cast to boolean, integer, numeric, real, text, date or timestamp."
        )
    value = block.bind(node.this)
    if (value.type, target) == (Type.CALENDAR, Type.INTERVAL):
        return value
    value = cast(value, target)
    sizes = [int(size.name[:9]) for size in written.expressions]
    is_single = sizes[0] <= _BITS_OF_A_SINGLE if sizes else written.this.name == "FLOAT"
    if target is Type.REAL and is_single:
        return _as_single(value)
    if is_total(value):
        return Call("as", (value,), target)
    if sizes and target is Type.NUMERIC:
        return numbers.rounded("round", value, integer((*sizes, 0)[1]))
    if sizes and target is Type.TEXT:
        return texts.end("left", value, integer(sizes[0]))
    if sizes and target is not Type.REAL and sizes[0] < 6:
        raise unsupported(node, "Use date_trunc to drop fractions of a second.")
    return value


def _as_single(value: Expr) -> Expr:
    """A constant as a `real` column holds it."""
    if isinstance(value, Literal) and value.value and abs(value.value) < 1e38:
        return real(float(np.float32(value.value)))
    return value


def bind_interval(node: Node) -> Expr:
    unit = node.args.get("unit")
    if not isinstance(node.this, exp.Literal) or (unit and not isinstance(unit, exp.Var)):
        raise unsupported(node, "Write it as INTERVAL '1 day', and multiply that if need be.")
    return read_as(_text_of(node), Type.INTERVAL)


def _text_of(interval: Node) -> str:
    return f"{interval.name} {interval.text('unit')}".strip()


def shortest_interval(syntax: Node) -> timedelta | None:
    """Of those written anywhere in the statement, after INTERVAL or as bare text."""
    written = [_text_of(each) for each in syntax.find_all(exp.Interval)]
    written += [each.name for each in syntax.find_all(exp.Literal) if not each.is_number]
    lengths = []
    for text in filter(_COULD_BE_INTERVAL.match, written):
        with suppress(QueryRefused):
            if isinstance(span := read_as(text, Type.INTERVAL), Literal) and span.value:
                lengths.append(timedelta(microseconds=min(abs(span.value), 1e17)))
    return min(lengths, default=None)
