"""Bind what names a type: casts and interval literals."""

from datetime import timedelta

from sqlglot import exp

from epsiledger.analytics_backends.algebra.expressions import Expr, Literal, Type, integer
from epsiledger.analytics_backends.binder.block import Block
from epsiledger.analytics_backends.binder.parse import Node, allow_only, unsupported
from epsiledger.analytics_backends.functions import numbers, texts
from epsiledger.analytics_backends.functions.casts import cast
from epsiledger.analytics_backends.functions.literals import read_as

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
        raise unsupported(node, "Cast to boolean, integer, numeric, real, text, date or timestamp.")
    value = block.bind(node.this)
    if (value.type, target) == (Type.CALENDAR, Type.INTERVAL):
        return value
    value = cast(value, target)
    sizes = [int(size.name[:9]) for size in written.expressions]
    if sizes and target is Type.NUMERIC:
        return numbers.rounded("round", value, integer((*sizes, 0)[1]))
    if sizes and target is Type.TEXT:
        return texts.end("left", value, integer(sizes[0]))
    if sizes and target is not Type.REAL and sizes[0] < 6:
        raise unsupported(node, "Use date_trunc to drop fractions of a second.")
    return value


def bind_interval(node: Node) -> Expr:
    unit = node.args.get("unit")
    if not isinstance(node.this, exp.Literal) or (unit and not isinstance(unit, exp.Var)):
        raise unsupported(node, "Write it as INTERVAL '1 day', and multiply that if need be.")
    return read_as(f"{node.this.name} {unit.name if unit else ''}", Type.INTERVAL)


def interval_length(node: Node) -> timedelta | None:
    """The size of an interval literal, unless it counts months."""
    span = bind_interval(node)
    return timedelta(microseconds=min(abs(span.value), 1e17)) if isinstance(span, Literal) else None
