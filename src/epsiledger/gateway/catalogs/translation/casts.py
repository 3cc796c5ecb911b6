"""Convert between types, and find the one that several have in common."""

from collections.abc import Iterable, Sequence

from sqlglot import exp

from epsiledger.analytics_backends.binder.parse import Node, unsupported
from epsiledger.errors import QueryRefused
from epsiledger.gateway.catalogs.builtin.types import (
    INTEGERS,
    NAMED_OIDS,
    NUMBERS,
    TIMES,
    TYPES,
    UNKNOWN,
    VECTORS,
    element_of,
    type_named,
)
from epsiledger.gateway.catalogs.translation.scope import Scope, Value


def held_as(kind: str) -> str:
    held = TYPES[kind].held_as if kind in TYPES else None
    if held is None:
        raise QueryRefused(f"The catalogs cannot work with the type `{kind}`.")
    return held


def is_text(kind: str) -> bool:
    return kind in TYPES and TYPES[kind].held_as == "VARCHAR"


def written_type(node: Node) -> str:
    if isinstance(node, exp.DataType) and node.this is exp.DType.ARRAY and node.expressions:
        return f"_{written_type(node.expressions[0])}"
    name = type_named(node.sql(dialect="postgres").partition("(")[0])
    if name is None:
        raise unsupported(node, "pg_type lists the types.")
    return name


def parameter(index: int, kind: str) -> Value:
    """It is bound as text, whatever its type, and read like a quoted literal."""
    text = Value(f"CAST($p{index} AS VARCHAR)", UNKNOWN, index)
    return text if kind == UNKNOWN else Value(_converted(text.sql, "text", kind), kind)


def cast(value: Value, kind: str, scope: Scope) -> Value:
    if value.parameter is not None:
        kinds = scope.statement.parameter_types
        if kinds[value.parameter] == UNKNOWN:
            kinds[value.parameter] = kind
        value = parameter(value.parameter, kinds[value.parameter])
    if value.type == kind:
        return value
    if value.sql == "NULL":
        return Value(f"CAST(NULL AS {held_as(kind)})", kind)
    return Value(_converted(value.sql, value.type, kind), kind)


def _converted(sql: str, source: str, target: str) -> str:
    held, element = held_as(target), element_of(target)
    if source == UNKNOWN:
        sql = f"CAST({sql} AS VARCHAR)"
    if is_text(target):
        if source in NAMED_OIDS:
            return f"server_name_of('{source}', {sql})"
        if source in VECTORS:
            return f"array_to_string({sql}, ' ')"
        if element_of(source):
            return f"server_write_array(CAST({sql} AS VARCHAR[]))"
        if source in ("numeric", "float4", "float8"):
            return rf"regexp_replace(CAST({sql} AS VARCHAR), '\.0$', '')"
        if source == "timestamptz":
            return f"(CAST({sql} AS VARCHAR) || '+00')"
    elif is_text(source):
        if target in NAMED_OIDS:
            return f"server_oid_of('{target}', {sql})"
        if element:
            each = _converted("x", "text", element)
            return f"list_transform(server_read_array({sql}), lambda x: {each})"
        if target == "timestamptz":
            return f"CAST(CAST({sql} AS TIMESTAMPTZ) AS TIMESTAMP)"
    elif source == "numeric" and target in INTEGERS:
        sql = f"round({sql})"  # halves go away from zero, where a float's go to the even
    return sql if held_as(source) == held else f"CAST({sql} AS {held})"


def settled(value: Value, scope: Scope) -> Value:
    """What is still of no type when one is needed is text."""
    return cast(value, "text", scope) if value.type == UNKNOWN else value


def common_type(kinds: Iterable[str]) -> str:
    known = list(dict.fromkeys(kind for kind in kinds if kind != UNKNOWN))
    if len(known) <= 1:
        return known[0] if known else "text"
    for widening in (NUMBERS, TIMES, (*INTEGERS, "xid", *NAMED_OIDS, "oid")):
        if all(kind in widening for kind in known):
            return max(known, key=widening.index)
    if all(map(is_text, known)):
        return next(kind for kind in known if kind != "char")
    elements = [element for kind in known if (element := element_of(kind))]
    if len(elements) == len(known):
        return f"_{common_type(elements)}"
    raise QueryRefused(f"The types {' and '.join(known)} do not match.", "Add a cast.")


def unified(values: Sequence[Value], scope: Scope) -> list[Value]:
    kind = common_type(value.type for value in values)
    return [cast(value, kind, scope) for value in values]
