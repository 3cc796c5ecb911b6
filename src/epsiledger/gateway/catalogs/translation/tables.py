"""Translate the FROM clause."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from epsiledger.analytics_backends.binder.parse import Node, allow_only, name_of, unsupported
from epsiledger.errors import QueryRefused
from epsiledger.gateway.catalogs.builtin.relations import KEYWORD_LIST, RELATIONS, Relation
from epsiledger.gateway.catalogs.translation import operators
from epsiledger.gateway.catalogs.translation.calls import call_of
from epsiledger.gateway.catalogs.translation.casts import common_type, settled, unified
from epsiledger.gateway.catalogs.translation.expressions import translate, translate_as
from epsiledger.gateway.catalogs.translation.scope import Field, Query, Scope, Value
from epsiledger.gateway.catalogs.translation.signatures import SET_FUNCTIONS


@dataclass(frozen=True)
class Item:
    sql: str
    fields: Sequence[Field]


def stored_name(relation: Relation) -> str:
    """One that none of DuckDB's own catalogs has."""
    return f"published_{relation.name}"


def translate_from(first: Node, joins: Sequence[Node], scope: Scope) -> Item:
    """A comma binds more loosely than JOIN."""
    earlier: list[Item] = []
    current = _item(first, (), scope)
    for join in joins:
        allow_only(join, "this", "side", "kind", "on", "using")
        before = [field for item in (*earlier, current) for field in item.fields]
        scope.statement.spend(len(before) + len(current.sql))
        right = _item(join.this, before, scope)
        if any(join.args.get(name) for name in ("side", "kind", "on", "using")):
            current = _join(current, right, join, scope)
        else:
            earlier.append(current)
            current = right
    items = [*earlier, current]
    fields = [field for item in items for field in item.fields]
    return Item(", ".join(item.sql for item in items), fields)


def _join(left: Item, right: Item, join: Node, scope: Scope) -> Item:
    side, fields = join.text("side").upper(), [*left.fields, *right.fields]
    if join.text("kind").upper() not in ("", "INNER", "OUTER", "CROSS"):
        raise unsupported(join)
    conditions = []
    if on := join.args.get("on"):
        conditions.append(translate_as("bool", on, scope.inner(fields)))
    for name in reversed([name_of(each) for each in join.args.get("using") or ()]):
        pair = [Scope(scope.statement, item.fields).resolve(None, name) for item in (left, right)]
        one, other = unified(pair, scope)
        conditions.append(operators.test(exp.EQ, one, other, scope).sql)
        merged = Field(None, name, Value(f"coalesce({one.sql}, {other.sql})", one.type))
        fields = [merged, *(replace(f, is_merged=True) if f.name == name else f for f in fields)]
    kind = side if side in ("LEFT", "RIGHT", "FULL") else "INNER"
    return Item(
        f"{left.sql} {kind} JOIN {right.sql} ON {' AND '.join(conditions) or 'true'}", fields
    )


def _item(node: Node, before: Sequence[Field], scope: Scope) -> Item:
    if joins := node.args.get("joins"):  # a tree of joins, in parentheses or before its ON
        node.set("joins", None)
        tree = translate_from(node, joins, scope)
        return Item(f"({tree.sql})", tree.fields)
    if isinstance(node, exp.Subquery) and _holds_tables(node):
        return _item(node.this, before, scope)
    if isinstance(node, exp.Subquery | exp.Values):
        return _derived(node, None, scope.statement.translate_query(node, scope), scope)
    if not isinstance(node, exp.Table | exp.Lateral):
        raise unsupported(node)
    allow_only(node, "this", "db", "catalog", "alias", "ordinality", "only")
    if called := call_of(node.this):
        if called[0] == KEYWORD_LIST.name:
            return _stored(node, KEYWORD_LIST, scope)
        return _derived(node, called[0], _rows_of_call(node, called[0], scope.inner(before)), scope)
    if isinstance(node, exp.Lateral):
        query = scope.statement.translate_query(node.this, scope.inner(before))
        return _derived(node if node.alias else node.this, None, query, scope)
    if not isinstance(node.this, exp.Identifier):
        raise unsupported(node)
    schema, name = node.text("db").lower(), name_of(node.this)
    if not schema and name in scope.ctes:
        return _derived(node, name, scope.ctes[name], scope)
    if relation := RELATIONS.get((schema or "pg_catalog", name)):
        return _stored(node, relation, scope)
    raise QueryRefused(
        f"`{f'{schema}.{name}'.lstrip('.')[:80]}` is not one of the catalogs.",
        "Query a dataset's tables and the catalogs in separate statements.",
    )


def _holds_tables(node: Node) -> bool:
    inner = node.this
    if isinstance(inner, exp.Subquery):
        return bool(inner.alias) or _holds_tables(inner)
    return isinstance(inner, exp.Table)


def _rows_of_call(node: Node, name: str, scope: Scope) -> Query:
    value = settled(translate(node.this, scope), scope)
    columns, names = [f"{value.sql} AS c0"], [_alias(node) or name]
    if node.args.get("ordinality"):
        length = f"len({value.sql.removeprefix('unnest')})" if name in SET_FUNCTIONS else "1"
        columns.append(f"unnest(generate_series(1, {length})) AS c1")
        names.append("ordinality")
    return Query(f"SELECT {', '.join(columns)}", names, [value.type, "int8"][: len(names)])


def _alias(node: Node) -> str | None:
    alias = node.args.get("alias")
    return name_of(alias.this) if alias and alias.this else None


def renamed(names: Sequence[str], node: Node) -> list[str]:
    """The names, with those that the node's alias lists in their place."""
    given = [name_of(each) for each in node.args["alias"].columns] if node.args.get("alias") else []
    if len(given) > len(names):
        raise QueryRefused(f"An alias names {len(given)} columns, but there are {len(names)}.")
    return [*given, *names[len(given) :]]


def _derived(node: Node, default_name: str | None, query: Query, scope: Scope) -> Item:
    table, held = _alias(node) or default_name, scope.statement.new_name()
    fields = [
        Field(table, name, Value(f"{held}.c{at}", common_type([query.types[at]])))
        for at, name in enumerate(renamed(query.names, node))
    ]
    scope.statement.spend(sum(len(field.value.sql) for field in fields))
    source = query.sql if query.sql.isidentifier() else f"({query.sql})"
    return Item(f"{source} AS {held}", fields)


def _stored(node: Node, relation: Relation, scope: Scope) -> Item:
    table, held = _alias(node) or relation.name, scope.statement.new_name()
    names = renamed(list(relation.columns), node)
    fields = [
        Field(table, name, Value(f'{held}."{source}"', kind), relation, source)
        for name, (source, kind) in zip(names, relation.columns.items(), strict=True)
    ]
    own_oid = Value(f"CAST({relation.oid} AS BIGINT)", "oid")
    fields.append(Field(table, "tableoid", own_oid, is_system=True))
    scope.statement.read(fields[0])  # for COUNT(*), which names no column
    return Item(f"{stored_name(relation)} AS {held}", fields)
