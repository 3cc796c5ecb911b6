"""Operators on values that are already translated."""

from sqlglot import exp

from epsiledger.analytics_backends.binder.parse import Node
from epsiledger.errors import QueryRefused
from epsiledger.gateway.catalogs.builtin.types import INTEGERS, TIMES, UNKNOWN, element_of
from epsiledger.gateway.catalogs.translation.casts import cast, common_type, unified
from epsiledger.gateway.catalogs.translation.scope import Scope, Value

COMPARISONS: dict[type[Node], str] = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.NullSafeEQ: "IS NOT DISTINCT FROM",
    exp.NullSafeNEQ: "IS DISTINCT FROM",
}
ARITHMETIC: dict[type[Node], str] = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.Mod: "%",
    exp.BitwiseAnd: "&",
    exp.BitwiseOr: "|",
    exp.BitwiseLeftShift: "<<",
    exp.BitwiseRightShift: ">>",
}
# The type of both operands (None for their common one), and the SQL.
TESTS: dict[type[Node], tuple[str | None, str]] = {
    exp.RegexpLike: ("text", "regexp_matches({0}, {1}, 's')"),
    exp.RegexpILike: ("text", "regexp_matches({0}, {1}, 'si')"),
    exp.ArrayContainsAll: (None, "list_has_all({0}, {1})"),
    exp.ArrayContainedBy: (None, "list_has_all({1}, {0})"),
    exp.ArrayOverlaps: (None, "list_has_any({0}, {1})"),
} | {node: (None, f"({{0}} {symbol} {{1}})") for node, symbol in COMPARISONS.items()}


def test(operator: type[Node], left: Value, right: Value, scope: Scope) -> Value:
    kind, sql = TESTS[operator]
    kind = kind or common_type((left.type, right.type))
    return Value(sql.format(cast(left, kind, scope).sql, cast(right, kind, scope).sql), "bool")


def test_elements(symbol: str, left: Value, array: Value, scope: Scope) -> Value:
    """`symbol` is a comparison followed by ANY or ALL."""
    if array.type != UNKNOWN and not element_of(array.type):
        raise QueryRefused(f"ANY and ALL take an array or a subquery, not {array.type}.")
    kind = common_type((left.type, element_of(array.type) or UNKNOWN))
    one, many = cast(left, kind, scope).sql, cast(array, f"_{kind}", scope).sql
    if symbol not in ("= ANY", "<> ALL"):
        return Value(f"({one} {symbol} (SELECT unnest({many})))", "bool")
    # Without a subquery, which DuckDB does not take in the condition of an outer join.
    found = (
        f"CASE WHEN len({many}) = 0 THEN false WHEN list_contains({many}, {one}) THEN true "
        f"WHEN {one} IS NOT NULL AND list_count({many}) = len({many}) THEN false END"
    )
    return Value(found if symbol == "= ANY" else f"(NOT {found})", "bool")


def calculate(symbol: str, left: Value, right: Value, scope: Scope) -> Value:
    kinds = {left.type, right.type}
    if kinds.isdisjoint((*TIMES, "interval")):
        left, right = unified((left, right), scope)
        if symbol == "/":  # DuckDB would divide a fraction by zero, and give infinity
            divisor = (
                f"CASE WHEN {right.sql} = 0 THEN error('division by zero') ELSE {right.sql} END"
            )
            right = Value(divisor, right.type)
        return Value(f"({left.sql} {symbol} {right.sql})", left.type)
    left, right = (
        cast(each, "interval", scope) if each.type == UNKNOWN else each for each in (left, right)
    )
    if kinds == {"date"}:
        kind = "int4"
    elif "date" in kinds and not kinds.isdisjoint(INTEGERS):
        kind = "date"
        left, right = (
            each if each.type == kind else Value(f"CAST({each.sql} AS INTEGER)", each.type)
            for each in (left, right)
        )
    elif kinds <= set(TIMES) or kinds.isdisjoint(TIMES):
        kind = "interval"
    else:
        kind = "timestamptz" if "timestamptz" in kinds else "timestamp"
    return Value(f"({left.sql} {symbol} {right.sql})", kind)


def concatenate(left: Value, right: Value, scope: Scope) -> Value:
    if not element_of(left.type) and not element_of(right.type):
        sql = f"({cast(left, 'text', scope).sql} || {cast(right, 'text', scope).sql})"
        return Value(sql, "text")
    arrays = [
        each
        if each.type == UNKNOWN or element_of(each.type)
        else Value(f"[{each.sql}]", f"_{each.type}")
        for each in (left, right)
    ]
    left, right = unified(arrays, scope)
    return Value(f"list_concat({left.sql}, {right.sql})", left.type)
