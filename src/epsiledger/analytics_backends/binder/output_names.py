"""The names that PostgreSQL gives columns without an alias. ORDER BY and outer queries use them."""

from sqlglot import exp

from epsiledger.analytics_backends.binder.parse import Node, call_of, name_of, trim_function, unwrap
from epsiledger.analytics_backends.binder.scope import Scope

_FUNCTIONS: dict[type[Node], str] = {
    exp.AtTimeZone: "timezone",
    exp.CurrentDate: "current_date",
    exp.CurrentTimestamp: "current_timestamp",
    exp.Exists: "exists",
    exp.Extract: "extract",
    exp.Localtimestamp: "localtimestamp",
    exp.StrPosition: "position",
    exp.Substring: "substring",
}
_TYPES = {
    "BOOLEAN": "bool",
    "SMALLINT": "int2",
    "INT": "int4",
    "BIGINT": "int8",
    "DECIMAL": "numeric",
    "FLOAT": "float4",
    "DOUBLE": "float8",
    "TIMESTAMPNTZ": "timestamp",
}


def default_name(node: Node, scope: Scope) -> str:
    node = unwrap(node)
    if name := _source_name(node, scope):
        return name
    if isinstance(node, exp.Cast) and isinstance(kind := node.to.this, exp.DType):
        return _TYPES.get(kind.name, kind.name.lower())
    return node.key if isinstance(node, exp.Case | exp.Interval) else "?column?"


def _source_name(node: Node, scope: Scope) -> str | None:
    """That of the column or function that the value comes from."""
    node = unwrap(node)
    if called := call_of(node):
        return called[0]
    match node:
        case exp.Column():
            found = scope.find(
                name_of(node.this), name_of(node.args["table"]) if node.table else None
            )
            return found.name if found else name_of(node.this)
        case exp.Alias():
            return name_of(node.args["alias"])
        case exp.Cast() | exp.Window() | exp.Filter() | exp.WithinGroup():
            return _source_name(node.this, scope)
        case exp.Case() if node.args.get("default"):
            return _source_name(node.args["default"], scope)
        case exp.Subquery() if node.selects:
            return default_name(node.selects[0], Scope(scope.statement))
        case exp.Trim():
            return trim_function(node)
    return _FUNCTIONS.get(type(node))
