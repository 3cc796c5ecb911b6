"""Translate a whole statement: SELECT, VALUES, set operations and WITH."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from epsiledger.analytics_backends.binder.output_names import default_name
from epsiledger.analytics_backends.binder.parse import (
    Node,
    allow_only,
    name_of,
    too_deep,
    unsupported,
)
from epsiledger.errors import QueryRefused
from epsiledger.gateway.catalogs.builtin.relations import Relation
from epsiledger.gateway.catalogs.builtin.types import TYPES, element_of
from epsiledger.gateway.catalogs.parsing import parse
from epsiledger.gateway.catalogs.translation.casts import (
    cast,
    common_type,
    held_as,
    settled,
    unified,
    written_type,
)
from epsiledger.gateway.catalogs.translation.expressions import (
    translate,
    translate_as,
    translate_order,
)
from epsiledger.gateway.catalogs.translation.scope import Query, Scope, Statement, Value
from epsiledger.gateway.catalogs.translation.tables import renamed, translate_from

_MOST_COLUMNS = 1664  # as in PostgreSQL
_AROUND = ("with_", "order", "limit", "offset")


@dataclass(frozen=True)
class Translation:
    sql: str
    columns: Sequence[tuple[str, str]]
    parameter_types: Sequence[str]
    reads: Mapping[Relation, set[str]]

    def column_oids(self) -> list[tuple[str, int]]:
        return [(name, TYPES[kind].oid) for name, kind in self.columns]


def translate_statement(sql: str, parameter_types: Sequence[str]) -> Translation:
    statement = Statement(parameter_types, _query)
    try:
        query = _query(parse(sql), Scope(statement))
    except RecursionError:
        raise too_deep() from None
    kinds = [common_type([kind]) for kind in query.types]
    for kind in kinds:
        held_as(kind)
    return Translation(
        query.sql,
        list(zip(query.names, kinds, strict=True)),
        [common_type([kind]) for kind in statement.parameter_types],
        dict(statement.reads),
    )


def _query(node: Node, scope: Scope) -> Query:
    opening, scope = _with(node.args.get("with_"), scope)
    match node:
        case exp.Select():
            query, scope = _select(node, scope)
        case exp.SetOperation():
            query = _set_operation(node, _query(node.this, scope), scope)
        case exp.Values():
            query = _values(node, scope)
        case exp.Subquery():
            allow_only(node, "this", "alias", *_AROUND)
            query = _query(node.this, scope)
            if any(map(node.args.get, _AROUND)):
                query = replace(query, sql=f"SELECT * FROM ({query.sql})")
        case _:
            raise unsupported(node, "The catalogs can only be read, with SELECT.")
    scope.statement.spend(len(opening) + len(query.sql))
    return replace(query, sql=opening + query.sql + _order_and_limit(node, query, scope))


def _with(clause: Node | None, scope: Scope) -> tuple[str, Scope]:
    if clause is None:
        return "", scope
    allow_only(clause, "expressions", "recursive")
    definitions = []
    for cte in clause.expressions:
        name, held, body = name_of(cte.args["alias"].this), scope.statement.new_name(), cte.this
        if clause.args.get("recursive") and isinstance(body, exp.Union):
            allow_only(body, "this", "expression", "distinct")
            start = _query(body.this, scope)
            itself = Query(held, renamed(start.names, cte), start.types)
            query = _set_operation(body, start, replace(scope, ctes={**scope.ctes, name: itself}))
        else:
            query = _query(body, scope)
        named = Query(held, renamed(query.names, cte), query.types)
        scope = replace(scope, ctes={**scope.ctes, name: named})
        definitions.append(f"{held} AS ({query.sql})")
    recursive = "RECURSIVE " if clause.args.get("recursive") else ""
    return f"WITH {recursive}{', '.join(definitions)} ", scope


def _listed(values: Sequence[Value]) -> str:
    return ", ".join(f"{value.sql} AS c{at}" for at, value in enumerate(values))


def _select(node: Node, scope: Scope) -> tuple[Query, Scope]:
    allow_only(
        node, "expressions", "distinct", "from_", "joins", "where", "group", "having", *_AROUND
    )
    clauses = ""
    if source := node.args.get("from_"):
        item = translate_from(source.this, node.args.get("joins") or (), scope)
        clauses, scope = f" FROM {item.sql}", scope.inner(item.fields)
    else:
        scope = scope.inner(())
    names, values = _outputs(node.expressions, scope)
    if where := node.args.get("where"):
        clauses += f" WHERE {translate_as('bool', where.this, scope)}"
    if group := node.args.get("group"):
        allow_only(group, "expressions")
        inputs = {field.name for field in scope.fields}  # here they come before the outputs
        outputs = ["" if name in inputs else name for name in names]
        clauses += f" GROUP BY {', '.join(_key(key, outputs, scope) for key in group.expressions)}"
    if having := node.args.get("having"):
        clauses += f" HAVING {translate_as('bool', having.this, scope)}"
    distinct = ""
    if clause := node.args.get("distinct"):
        keys = [
            _key(key, names, scope) for key in getattr(clause.args.get("on"), "expressions", ())
        ]
        distinct = f"DISTINCT ON ({', '.join(keys)}) " if keys else "DISTINCT "
    sql = f"SELECT {distinct}{_listed(values)}{clauses}"
    return Query(sql, names, [value.type for value in values]), scope


def _outputs(nodes: Sequence[Node], scope: Scope) -> tuple[list[str], list[Value]]:
    names, values = list[str](), list[Value]()
    for node in nodes:
        if isinstance(star := node.this if isinstance(node, exp.Column) else node, exp.Star):
            allow_only(star)
            table = node.args.get("table")
            fields = [f for f in scope.of_table(table and name_of(table)) if not f.is_system]
            if not fields:
                raise unsupported(node, "Name a table of the FROM clause.")
            names += [field.name for field in fields]
            values += map(scope.statement.read, fields)
        else:
            value = translate(node.unalias(), scope)
            names.append(default_name(node, type_name=_type_name))
            values.append(value if value.parameter is None else settled(value, scope))
        if len(names) > _MOST_COLUMNS:
            raise QueryRefused(f"A SELECT can have at most {_MOST_COLUMNS:,} columns.")
    return names, values


def _type_name(written: Node) -> str:
    kind = written_type(written)
    return element_of(kind) or kind


def _key(node: Node, outputs: Sequence[str], scope: Scope) -> str:
    """A key to group or sort by: an output's position or name, or else an expression."""
    if node.is_int and isinstance(node, exp.Literal):
        return str(int(node.name))
    if isinstance(node, exp.Column) and not node.table and name_of(node.this) in outputs:
        return str(outputs.index(name_of(node.this)) + 1)
    return translate(node, scope).sql


def _order_and_limit(node: Node, query: Query, scope: Scope) -> str:
    sql = ""
    if order := node.args.get("order"):
        keys = order.expressions
        sql += translate_order(keys, [_key(key.this, query.names, scope) for key in keys])
    if limit := node.args.get("limit"):
        allow_only(limit, "expression", "direction", "count", "limit_options")
        if options := limit.args.get("limit_options"):
            allow_only(options, "rows")
        most = limit.args.get("count") or limit.expression or exp.Literal.number(1)
        if not isinstance(most, exp.Var):  # LIMIT ALL
            sql += f" LIMIT {translate_as('int8', most, scope)}"
    if offset := node.args.get("offset"):
        sql += f" OFFSET {translate_as('int8', offset.expression, scope)}"
    return sql


def _set_operation(node: Node, left: Query, scope: Scope) -> Query:
    allow_only(node, "this", "expression", "distinct", *_AROUND)
    right = _query(node.expression, scope)
    if len(left.types) != len(right.types):
        raise QueryRefused(f"Both sides of {node.key.upper()} need the same number of columns.")
    kinds = [common_type(pair) for pair in zip(left.types, right.types, strict=True)]

    def conformed(side: Query) -> str:
        if list(side.types) == kinds:
            return f"({side.sql})"
        held = scope.statement.new_name()
        columns = [Value(f"{held}.c{at}", kind) for at, kind in enumerate(side.types)]
        casts = [cast(column, kind, scope) for column, kind in zip(columns, kinds, strict=True)]
        return f"(SELECT {_listed(casts)} FROM ({side.sql}) AS {held})"

    operator = node.key.upper() + ("" if node.args.get("distinct") else " ALL")
    return Query(f"{conformed(left)} {operator} {conformed(right)}", left.names, kinds)


def _values(node: Node, scope: Scope) -> Query:
    rows = [[translate(cell, scope) for cell in row.expressions] for row in node.expressions]
    if len({len(row) for row in rows}) != 1:
        raise QueryRefused("Every row of VALUES needs the same number of columns.")
    columns = [unified(column, scope) for column in zip(*rows, strict=True)]
    written = (f"({', '.join(cell.sql for cell in row)})" for row in zip(*columns, strict=True))
    held = f"{scope.statement.new_name()}({', '.join(f'c{at}' for at in range(len(columns)))})"
    return Query(
        f"SELECT * FROM (VALUES {', '.join(written)}) AS {held}",
        [f"column{at + 1}" for at in range(len(columns))],
        [column[0].type for column in columns],
    )
