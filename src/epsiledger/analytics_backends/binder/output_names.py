"""The names that PostgreSQL gives columns without an alias. ORDER BY and outer queries use them."""

from collections.abc import Callable

from sqlglot import exp

from epsiledger.analytics_backends.binder.parse import Node, call_of, name_of, trim_function, unwrap

WITHOUT_PARENTHESES: dict[type[Node], str] = {
    exp.CurrentUser: "current_user",
    exp.SessionUser: "session_user",
    exp.CurrentSchema: "current_schema",
    exp.CurrentCatalog: "current_catalog",
    exp.CurrentDate: "current_date",
    exp.CurrentTimestamp: "current_timestamp",
    exp.Localtimestamp: "localtimestamp",
}
_FUNCTIONS: dict[type[Node], str] = {
    **WITHOUT_PARENTHESES,
    exp.Array: "array",
    exp.AtTimeZone: "timezone",
    exp.Exists: "exists",
    exp.Extract: "extract",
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


def _type_name(written: Node) -> str:
    kind = written.this.name if isinstance(written.this, exp.DType) else written.name
    return _TYPES.get(kind, kind.lower())


def default_name(
    node: Node,
    column_name: Callable[[exp.Column], str] = lambda column: name_of(column.this),
    type_name: Callable[[Node], str] = _type_name,
) -> str:
    def source_name(node: Node) -> str | None:
        """That of the column or function that the value comes from."""
        node = unwrap(node)
        if called := call_of(node):
            return called[0]
        match node:
            case exp.Column():
                return column_name(node)
            case exp.Alias():
                return name_of(node.args["alias"])
            case exp.Dot():
                return source_name(node.expression) or node.name
            case exp.Cast() | exp.Bracket() | exp.Window() | exp.Filter() | exp.WithinGroup():
                return source_name(node.this)
            case exp.Case() if node.args.get("default"):
                return source_name(node.args["default"])
            case exp.Subquery() if node.selects:
                return default_name(node.selects[0], type_name=type_name)
            case exp.Trim():
                return trim_function(node)
        return _FUNCTIONS.get(type(node))

    node = unwrap(node)
    if name := source_name(node):
        return name
    if isinstance(node, exp.Cast):
        return type_name(node.to)
    return node.key if isinstance(node, exp.Case | exp.Interval) else "?column?"
