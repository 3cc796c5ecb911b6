"""Translate an expression."""

import re
from collections.abc import Sequence

from sqlglot import exp

from epsiledger.analytics_backends.binder.parse import (
    Node,
    allow_only,
    name_of,
    unsupported,
    unwrap,
)
from epsiledger.errors import QueryRefused
from epsiledger.gateway.catalogs.builtin.texts import quote_literal
from epsiledger.gateway.catalogs.builtin.types import UNKNOWN, element_of
from epsiledger.gateway.catalogs.translation import operators
from epsiledger.gateway.catalogs.translation.calls import RECORD_OF, apply, call_of
from epsiledger.gateway.catalogs.translation.casts import (
    cast,
    common_type,
    held_as,
    parameter,
    settled,
    unified,
    written_type,
)
from epsiledger.gateway.catalogs.translation.scope import Scope, Value
from epsiledger.gateway.catalogs.translation.signatures import SET_FUNCTIONS

_MOST_PARAMETERS = 65_535
_QUANTIFIERS = {"any": "ANY", "some": "ANY", "all": "ALL"}
_FRAME = re.compile(
    r"(rows|range|groups|between|and|unbounded|preceding|following|current row|[0-9 ])+"
)
_NO_WAY = "The catalogs answer only plain SELECTs."


def translate(node: Node, scope: Scope) -> Value:
    value = _translate(node, scope)
    scope.statement.spend(len(value.sql))
    return Value(f"(NOT {value.sql})", "bool") if node.args.get("negate") else value


def translate_as(kind: str, node: Node, scope: Scope) -> str:
    return cast(translate(node, scope), kind, scope).sql


def translate_order(keys: Sequence[Node], sql_of_each: Sequence[str]) -> str:
    return " ORDER BY " + ", ".join(
        f"{sql} {'DESC' if key.args.get('desc') else 'ASC'} "
        f"NULLS {'FIRST' if key.args.get('nulls_first') else 'LAST'}"
        for key, sql in zip(keys, sql_of_each, strict=True)
    )


def _translate(node: Node, scope: Scope) -> Value:
    if call_of(node) or isinstance(node, exp.Filter | exp.Window):
        return _call(node, scope)
    if type(node) in operators.TESTS:
        return _test(node, scope)
    if symbol := operators.ARITHMETIC.get(type(node)):
        return operators.calculate(symbol, *_operands(node, scope), scope)
    match node:
        case exp.Paren():
            return translate(node.this, scope)
        case exp.Column(this=exp.Identifier()):
            table = node.args.get("table")
            return scope.resolve(table and name_of(table), name_of(node.this))
        case exp.Null():
            return Value("NULL", UNKNOWN)
        case exp.Boolean():
            return Value("true" if node.this else "false", "bool")
        case exp.Literal(is_string=False):
            return _number(node)
        case exp.Literal() | exp.ByteString() | exp.RawString():
            return Value(_quoted(node.this), UNKNOWN)
        case exp.Parameter():
            return _parameter(node, scope)
        case exp.Cast():
            return _cast(node, scope)
        case exp.Interval():
            written = _quoted(f"{node.this.name} {node.text('unit')}")
            return Value(f"CAST({written} AS INTERVAL)", "interval")
        case exp.And() | exp.Or():
            parts = (translate_as("bool", part, scope) for part in node.flatten(unnest=False))
            return Value(f"({f' {node.key.upper()} '.join(parts)})", "bool")
        case exp.Not():
            return Value(f"(NOT {translate_as('bool', node.this, scope)})", "bool")
        case exp.Neg():
            value = translate(node.this, scope)
            return Value(f"(- {value.sql})", value.type)
        case exp.Is(expression=exp.Null() | exp.Boolean()):
            left, right = _operands(node, scope)
            return Value(f"({settled(left, scope).sql} IS {right.sql})", "bool")
        case exp.Between() if not node.args.get("symmetric"):
            ends = [translate(node.args[name], scope) for name in ("this", "low", "high")]
            one, low, high = unified(ends, scope)
            return Value(f"({one.sql} BETWEEN {low.sql} AND {high.sql})", "bool")
        case exp.In():
            return _in(node, scope)
        case exp.Like() | exp.ILike():
            return _like(node, r"'\'", scope)
        case exp.Escape(this=exp.Like() | exp.ILike()):
            like = _like(node.this, translate_as("text", node.expression, scope), scope)
            return Value(f"(NOT {like.sql})", "bool") if node.this.args.get("negate") else like
        case exp.DPipe():
            return operators.concatenate(*_operands(node, scope), scope)
        case exp.Case():
            return _case(node, scope)
        case exp.Extract():
            field = Value(_quoted(node.this.name), "text")
            return Value(
                apply("date_part", [field, translate(node.expression, scope)], scope).sql, "numeric"
            )
        case exp.Array():
            return _array(node.expressions, scope)
        case exp.Bracket() if len(node.expressions) == 1:
            return _subscript(node, scope)
        case exp.Dot(this=exp.Paren(), name="x" | "n" as field_name):
            record = translate(node.this, scope)
            kind = record.type.removeprefix(RECORD_OF) if field_name == "x" else "int4"
            return Value(f"struct_extract({record.sql}, '{field_name}')", kind)
        case exp.Exists():
            return Value(
                f"EXISTS ({scope.statement.translate_query(node.this, scope).sql})", "bool"
            )
        case exp.Query():
            return settled(_one_column(node, scope), scope)
    raise unsupported(node, _NO_WAY)


def _operands(node: Node, scope: Scope) -> tuple[Value, Value]:
    return translate(node.this, scope), translate(node.expression, scope)


def _quoted(text: str) -> str:
    if "\0" in text:
        raise QueryRefused("The SQL holds a NUL character.")
    return quote_literal(text)


def _number(node: Node) -> Value:
    digits = node.name
    is_whole = digits.isascii() and digits.isdigit() and len(digits) < 19
    kind = "numeric" if not is_whole else "int4" if int(digits) < 2**31 else "int8"
    return Value(f"CAST({_quoted(digits)} AS {held_as(kind)})", kind)


def _parameter(node: Node, scope: Scope) -> Value:
    if not re.fullmatch("[0-9]{1,5}", node.name) or not 0 < int(node.name) <= _MOST_PARAMETERS:
        raise unsupported(node, "Parameters are $1, $2 and so on.")
    index, kinds = int(node.name) - 1, scope.statement.parameter_types
    kinds += [UNKNOWN] * (index + 1 - len(kinds))
    return parameter(index, kinds[index])


def _cast(node: Node, scope: Scope) -> Value:
    target = node.args["to"]
    value = cast(translate(node.this, scope), written_type(target), scope)
    sizes = [int(size.name) for size in target.expressions if re.fullmatch("[0-9]{1,8}", size.name)]
    if sizes and value.type in ("varchar", "bpchar"):
        return Value(f"substr({value.sql}, 1, {sizes[0]})", value.type)
    if sizes and value.type == "numeric":
        return Value(f"round({value.sql}, {sum(sizes[1:])})", value.type)
    return value


def _one_column(node: Node, scope: Scope) -> Value:
    query = scope.statement.translate_query(node, scope)
    if len(query.types) != 1:
        raise QueryRefused("A subquery in an expression must have one column.")
    return Value(f"({query.sql})", query.types[0])


def _test(node: Node, scope: Scope) -> Value:
    right = node.expression
    name, arguments = call_of(right) or (right.key, [right.this])
    symbol = operators.COMPARISONS.get(type(node))
    if name not in _QUANTIFIERS or symbol is None or len(arguments) != 1:
        return operators.test(type(node), *_operands(node, scope), scope)
    left, symbol = translate(node.this, scope), f"{symbol} {_QUANTIFIERS[name]}"
    if isinstance(unwrap(arguments[0]), exp.Query):
        return _test_rows(symbol, left, arguments[0], scope)
    return operators.test_elements(symbol, left, translate(arguments[0], scope), scope)


def _test_rows(symbol: str, left: Value, query: Node, scope: Scope) -> Value:
    rows = _one_column(unwrap(query), scope)
    left = cast(left, common_type((left.type, rows.type)), scope)
    return Value(f"({left.sql} {symbol} {rows.sql})", "bool")


def _in(node: Node, scope: Scope) -> Value:
    allow_only(node, "this", "expressions", "query", "negate")
    if isinstance(node.this, exp.Tuple):
        raise unsupported(node, "Compare one column at a time.")
    if query := node.args.get("query"):
        return _test_rows("IN", translate(node.this, scope), query, scope)
    one, *many = unified([translate(part, scope) for part in (node.this, *node.expressions)], scope)
    return Value(f"({one.sql} IN ({', '.join(each.sql for each in many)}))", "bool")


def _like(node: Node, escape: str, scope: Scope) -> Value:
    text, pattern = (translate_as("text", part, scope) for part in (node.this, node.expression))
    return Value(f"({text} {node.key.upper()} {pattern} ESCAPE {escape})", "bool")


def _case(node: Node, scope: Scope) -> Value:
    branches = node.args["ifs"]
    tests = [translate(branch.this, scope) for branch in branches]
    subject = ""
    if node.this:
        first, *tests = unified([translate(node.this, scope), *tests], scope)
        subject = first.sql
    else:
        tests = [cast(test, "bool", scope) for test in tests]
    results = [node.args.get("default") or exp.Null(), *(each.args["true"] for each in branches)]
    default, *values = unified([translate(result, scope) for result in results], scope)
    whens = (f"WHEN {test.sql} THEN {value.sql}" for test, value in zip(tests, values, strict=True))
    return Value(f"(CASE {subject} {' '.join(whens)} ELSE {default.sql} END)", default.type)


def _array(elements: Sequence[Node], scope: Scope) -> Value:
    if len(elements) == 1 and isinstance(elements[0], exp.Select | exp.SetOperation):
        rows = _one_column(elements[0], scope)
        return Value(f"ARRAY{rows.sql}", f"_{common_type([rows.type])}")
    values = unified([translate(element, scope) for element in elements], scope)
    kind = f"_{common_type(value.type for value in values)}"
    return Value(f"CAST([{', '.join(value.sql for value in values)}] AS {held_as(kind)})", kind)


def _subscript(node: Node, scope: Scope) -> Value:
    array, (index,) = translate(node.this, scope), node.expressions
    element = element_of(array.type)
    if element is None:
        raise QueryRefused(f"Only an array takes a subscript, and this is {array.type}.")
    if isinstance(index, exp.Slice):
        low = translate_as("int4", index.this, scope) if index.this else "1"
        high = translate_as("int4", index.expression, scope) if index.expression else str(2**31)
        sql = f"list_slice({array.sql}, greatest({low}, 1), greatest({high}, 0))"
        return Value(sql, array.type)
    # DuckDB counts a negative subscript from the end.
    at = translate_as("int4", index, scope)
    return Value(f"list_extract({array.sql}, greatest({at}, 0))", element)


def _call(node: Node, scope: Scope) -> Value:
    after = ""
    if isinstance(node, exp.Window):
        node, after = node.this, _over(node, scope)
    if isinstance(node, exp.Filter):
        condition = translate_as("bool", node.expression.this, scope)
        node, after = node.this, f" FILTER (WHERE {condition}){after}"
    if not (called := call_of(node)):
        raise unsupported(node, _NO_WAY)
    name, arguments = called[0], list(called[1])
    if name == "array":
        return _array(arguments, scope)
    inside = "{}"
    if arguments and isinstance(order := arguments[-1], exp.Order) and order.this:
        arguments[-1], inside = order.this, inside + _order(order, scope)
    if arguments and isinstance(arguments[0], exp.Distinct):
        arguments[:1], inside = arguments[0].expressions, f"DISTINCT {inside}"
    if name == "count" and arguments and isinstance(arguments[0], exp.Star):
        arguments = []
    value = apply(name, [translate(each, scope) for each in arguments], scope, inside, after)
    return Value(f"unnest({value.sql})", value.type) if name in SET_FUNCTIONS else value


def _order(order: Node, scope: Scope) -> str:
    keys = order.expressions
    return translate_order(keys, [translate(key.this, scope).sql for key in keys])


def _over(window: Node, scope: Scope) -> str:
    allow_only(window, "this", "partition_by", "order", "spec", "over")
    parts = [translate(each, scope).sql for each in window.args.get("partition_by") or ()]
    sql = f"PARTITION BY {', '.join(parts)}" if parts else ""
    if order := window.args.get("order"):
        sql += _order(order, scope)
    if spec := window.args.get("spec"):
        frame = spec.sql(comments=False).lower()
        if not _FRAME.fullmatch(frame):
            raise unsupported(spec, "Bound the frame with whole numbers.")
        sql += f" {frame}"
    return f" OVER ({sql})"
