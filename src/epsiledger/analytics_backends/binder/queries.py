"""Bind a whole query: CTEs, set operations, and the SELECTs in them."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from sqlglot import exp

from epsiledger.analytics_backends import limits
from epsiledger.analytics_backends.algebra.catalog import Catalog
from epsiledger.analytics_backends.algebra.expressions import (
    Column,
    Expr,
    Literal,
    Type,
    column_for,
)
from epsiledger.analytics_backends.algebra.relations import (
    Aggregate,
    Branch,
    Extend,
    Join,
    JoinKind,
    Limit,
    Query,
    Relation,
    UnionAll,
)
from epsiledger.analytics_backends.binder.block import Block
from epsiledger.analytics_backends.binder.expressions import bind_expression
from epsiledger.analytics_backends.binder.generated_rows import bind_values
from epsiledger.analytics_backends.binder.parse import (
    Node,
    allow_only,
    check_unique,
    name_of,
    shown,
    unsupported,
)
from epsiledger.analytics_backends.binder.scope import Name, Scope, Statement
from epsiledger.analytics_backends.binder.selects import bind_order, bind_select, limited
from epsiledger.analytics_backends.functions.casts import unify
from epsiledger.analytics_backends.functions.primitives import all_of
from epsiledger.analytics_backends.functions.registry import compare
from epsiledger.errors import QueryRefused, TooLarge

_SIDES = ("this", "expression", "distinct")
_MODIFIERS = ("with_", "order", "limit", "offset")


def bind(
    node: Node, catalog: Catalog, now: datetime, parameters: Mapping[int, Expr] | None = None
) -> tuple[Query, Statement]:
    statement = Statement(catalog, now, _bind_query, parameters or {})
    query = _bind_query(node, Scope(statement))
    joins = 0
    for relation in query.relation.walk():
        statement.step()
        joins += isinstance(relation, Join)
        if joins > limits.JOINS:
            raise TooLarge(
                f"The query has over {limits.JOINS} joins and subqueries once its CTEs and "
                "grouping sets are written out.",
                "Split it.",
            )
        if outer := relation.outer_columns:
            raise QueryRefused(
                f"The outer column `{min(column.label for column in outer)}` cannot be used there.",
                "A subquery may use outer columns in its WHERE clause.",
            )
    return query, statement


def _bind_query(node: Node, scope: Scope) -> Query:
    scope.statement.step()
    scope = _with_ctes(node, scope)
    if isinstance(node, exp.Select):
        return bind_select(node, scope)
    if isinstance(node, exp.Values):
        return bind_values(node, scope)
    if isinstance(node, exp.Subquery):
        allow_only(node, "this", "alias", "joins", *_MODIFIERS)
        _check_cut_is_last(node)
        query = _bind_query(node.this, scope)
    elif isinstance(node, exp.SetOperation):
        allow_only(node, *_SIDES, *_MODIFIERS)
        query = _set_operation(node, scope)
    else:
        raise _not_a_query(node)
    names = [Name(None, name, column) for name, column in query.outputs]
    block = Block(query.relation, scope.inner(names), bind_expression)
    order = bind_order(node, query.outputs, block) or query.order
    return limited(node, Query(block.relation, query.outputs, order), block)


def _check_cut_is_last(parentheses: Node) -> None:
    """PostgreSQL reads `(SELECT ... LIMIT 2) ORDER BY x` as if the ORDER BY came first."""
    if not (parentheses.args.get("order") or parentheses.args.get("offset")):
        return
    inner = parentheses
    while isinstance(inner, exp.Subquery):
        inner = inner.this
        if inner.args.get("limit") or inner.args.get("offset"):
            raise unsupported(parentheses, "Write SELECT * FROM (...) before ORDER BY or OFFSET.")


def _not_a_query(node: Node) -> QueryRefused:
    return QueryRefused(
        f"Only SELECT is answered, and `{shown(node)}` is not one.",
        "Send a SELECT that aggregates across people.",
    )


def _with_ctes(node: Node, scope: Scope) -> Scope:
    clause = node.args.get("with_")
    if not clause:
        return scope
    if clause.args.get("recursive"):
        raise QueryRefused("WITH RECURSIVE is not supported.", "Use generate_series.")
    allow_only(clause, "expressions")
    if len(scope.ctes) + len(clause.expressions) > limits.TABLES:
        raise TooLarge(f"The query has over {limits.TABLES:,} CTEs.", "Split it.")
    check_unique((name_of(cte.args["alias"].this) for cte in clause.expressions), "CTE")
    for cte in clause.expressions:
        if not isinstance(cte.this, exp.Query | exp.Values):
            raise _not_a_query(cte.this)
        scope = replace(scope, ctes={**scope.ctes, name_of(cte.args["alias"].this): (cte, scope)})
    return scope


def _united(node: Node) -> list[Node]:
    """The terms of a chain of UNIONs of one kind."""
    terms = [node.expression]
    while (
        type(left := node.this) is exp.Union
        and (node.args["distinct"] or not left.args["distinct"])
        and {name for name, value in left.args.items() if value} <= set(_SIDES)
    ):
        node = left
        terms.append(node.expression)
    return [node.this, *reversed(terms)]


def _set_operation(node: Node, scope: Scope) -> Query:
    is_union = isinstance(node, exp.Union)
    terms = _united(node) if is_union else [node.this, node.expression]
    queries = [_bind_query(term, scope) for term in terms]
    if len({len(query.outputs) for query in queries}) != 1:
        raise QueryRefused(f"Each side of {node.key.upper()} must have the same number of columns.")
    untyped = ([_untyped(column, query.relation) for column in query.columns] for query in queries)
    values = [unify(sides, node.key.upper()) for sides in zip(*untyped, strict=True)]
    branches = [
        Branch(query.relation, row)
        for query, row in zip(queries, zip(*values, strict=True), strict=True)
    ]

    def united(some: list[Branch]) -> UnionAll:
        return UnionAll(tuple(column_for(*sides) for sides in values), tuple(some))

    def distinct(some: list[Branch]) -> Aggregate:
        return Aggregate(rows := united(some), rows.columns, {}, for_lookup=not is_union)

    relation: Relation
    if is_union:
        relation = distinct(branches) if node.args["distinct"] else united(branches)
    elif node.args["distinct"]:
        left, right = distinct(branches[:1]), distinct(branches[1:])
        same = all_of(compare("same", *pair) for pair in zip(left.keys, right.keys, strict=True))
        kind = JoinKind.SEMI if isinstance(node, exp.Intersect) else JoinKind.ANTI
        relation = Join(kind, left, right, same)
    else:
        raise unsupported(node, "Leave out ALL.")
    names = (name for name, _ in queries[0].outputs)
    return Query(relation, tuple(zip(names, relation.columns, strict=True)))


def _untyped(column: Column, relation: Relation) -> Expr:
    """A selected NULL or quoted literal takes its type from the other side."""
    while isinstance(relation, Extend | Limit):
        value = relation.definitions.get(column) if isinstance(relation, Extend) else None
        if isinstance(value, Literal) and value.type is Type.TEXT:
            return Literal(value.value, Type.UNKNOWN)
        relation = relation.input
    return column
