"""Bind the FROM clause."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

from sqlglot import exp

from epsiledger.analytics_backends.algebra.expressions import TRUE, Column, Expr, column_for
from epsiledger.analytics_backends.algebra.relations import (
    ONE_ROW,
    Join,
    JoinKind,
    Query,
    Relation,
    Scan,
    SortKey,
    extended,
    filtered,
)
from epsiledger.analytics_backends.binder.block import Block
from epsiledger.analytics_backends.binder.correlation import join_lateral, pull_up
from epsiledger.analytics_backends.binder.expressions import bind_expression
from epsiledger.analytics_backends.binder.generated_rows import bind_series
from epsiledger.analytics_backends.binder.parse import (
    Node,
    allow_only,
    call_of,
    check_unique,
    name_of,
    unsupported,
)
from epsiledger.analytics_backends.binder.scope import Name, Scope, suggest
from epsiledger.analytics_backends.functions.casts import unify
from epsiledger.analytics_backends.functions.primitives import all_of
from epsiledger.analytics_backends.functions.registry import apply_function, compare
from epsiledger.errors import QueryRefused
from epsiledger.policy.datasets import match_name


@dataclass(frozen=True)
class Item:
    relation: Relation
    names: Sequence[Name]
    order: tuple[SortKey, ...] = ()  # a subquery's, which a plain SELECT over it keeps


def bind_from(select: Node, scope: Scope) -> Item:
    if not select.args.get("from_"):
        return Item(ONE_ROW, ())
    return _joined(_item(select.args["from_"].this, scope), select, scope)


def _joined(first: Item, holder: Node, scope: Scope) -> Item:
    """A comma binds more loosely than JOIN, which matters to RIGHT and FULL joins."""
    before, current = None, first
    reaches_back = False  # a LATERAL has drawn in the tables before the comma
    for join in holder.args.get("joins") or ():
        is_comma = not any(value for name, value in join.args.items() if name != "this")
        if is_comma and not isinstance(join.this, exp.Lateral):
            before, current = _crossed(before, current), _item(join.this, scope)
            reaches_back = False
            continue
        if isinstance(join.this, exp.Lateral) and (is_comma or before):
            before, current, reaches_back = None, _crossed(before, current), True
        if reaches_back and (join.side in ("RIGHT", "FULL") or join.method):
            raise unsupported(join, "After a comma and LATERAL, use inner or left joins with ON.")
        current = _join(current, join, scope)
    return _crossed(before, current)


def _crossed(left: Item | None, right: Item) -> Item:
    if left is None:
        return right
    return Item(Join(JoinKind.INNER, left.relation, right.relation), _names_of(left, right))


def _names_of(*sides: Item) -> list[Name]:
    tables = ({name.table for name in side.names if name.table} for side in sides)
    check_unique(chain(*tables), "table in FROM")
    return [name for side in sides for name in side.names]


def _item(node: Node, scope: Scope) -> Item:
    scope.statement.count_table()
    if isinstance(node, exp.Table):
        allow_only(node, "this", "db", "catalog", "alias", "joins")
        return _joined(_named(node, *_table(node, scope)), node, scope)
    if isinstance(node, exp.Subquery) and _holds_joins(node):
        inner = _item(node.this, scope)
        if node.alias:
            outputs = tuple((name.name, name.column) for name in scope.inner(inner.names).visible())
            inner = _named(node, None, Query(inner.relation, outputs))
        return _joined(inner, node, scope)
    if isinstance(node, exp.Subquery | exp.Values):
        return _joined(_named(node, None, scope.statement.bind_query(node, scope)), node, scope)
    raise unsupported(node)


def _holds_joins(node: Node) -> bool:
    """Whether these parentheses are around tables, and not around a query."""
    inner = node.this
    if isinstance(inner, exp.Subquery):
        return bool(inner.alias) or _holds_joins(inner)
    return isinstance(inner, exp.Table)


def _table(node: Node, scope: Scope) -> tuple[str, Query]:
    if called := call_of(node.this):
        if called[0] != "generate_series":
            raise unsupported(node.this, "The one function that gives rows is generate_series.")
        return called[0], bind_series(called[1], node.alias or called[0], scope)
    if not isinstance(node.this, exp.Identifier):
        raise unsupported(node)
    name = name_of(node.this)
    if not node.args.get("db") and name in scope.ctes:
        definition, defined_in = scope.ctes[name]
        return name, renamed(scope.statement.bind_query(definition.this, defined_in), definition)
    catalog = scope.statement.catalog
    found = match_name(name, catalog)
    schema = node.text("db").lower()
    if not found or schema not in ("", "public", *map(str.lower, catalog[found].source_path[:-1])):
        written = f"{schema}.{name}" if schema else name
        raise QueryRefused(f"There is no table `{written[:80]}`.", suggest(name, catalog))
    reads = {read.fresh(): read for read in catalog[found].columns.values()}
    outputs = tuple((read.name, column) for column, read in reads.items())
    return found, Query(Scan(catalog[found], reads), outputs)


def renamed(query: Query, node: Node) -> Query:
    """With the column names that follow the node's alias, if any do."""
    alias = node.args.get("alias")
    names = [name_of(each) for each in alias.columns] if alias else []
    if len(names) > len(query.outputs):
        raise QueryRefused(f"`{node.alias}` names more columns than it has.")
    outputs = (*zip(names, query.columns, strict=False), *query.outputs[len(names) :])
    return replace(query, outputs=outputs)


def _named(node: Node, default: str | None, query: Query) -> Item:
    table = name_of(node.args["alias"].this) if node.alias else default
    names = [Name(table, name, column) for name, column in renamed(query, node).outputs]
    return Item(query.relation, names, query.order)


def _join(left: Item, join: Node, scope: Scope) -> Item:
    allow_only(join, "this", "on", "using", "side", "kind", "method")
    side = join.text("side")
    kinds = ("", "OUTER") if side else ("", "INNER", "CROSS")
    if join.text("kind") not in kinds or join.text("method") not in ("", "NATURAL"):
        raise unsupported(join)
    is_lateral = isinstance(join.this, exp.Lateral)
    right = _lateral(join.this, scope.inner(left.names)) if is_lateral else _item(join.this, scope)

    pairs = _shared_columns(left, right, join, scope)
    names = _names_of(left, right)
    condition = all_of(compare("eq", mine.column, theirs.column) for mine, theirs in pairs)
    if join.args.get("on"):
        block = Block(ONE_ROW, scope.inner(names), bind_expression)
        condition = block.condition(join.args["on"])
        if block.relation is not ONE_ROW:
            raise unsupported(join.args["on"], "Move the subquery to WHERE or FROM.")

    relation = _relate(left.relation, right.relation, side, condition, is_lateral)
    merged = []
    for mine, theirs in pairs:
        value = _merged(mine.column, theirs.column, side)
        column = value if isinstance(value, Column) else column_for(value)
        relation = extended(relation, {} if column is value else {column: value})
        merged.append(Name(None, mine.name, column))
    hidden = {name for pair in pairs for name in pair}
    rest = (replace(name, needs_table=True) if name in hidden else name for name in names)
    return Item(relation, [*merged, *rest])


def _merged(mine: Column, theirs: Column, side: str) -> Expr:
    """The one column that USING makes of two, in the type that both can take."""
    both = unify([mine, theirs], "USING")
    return apply_function("coalesce", both) if side == "FULL" else both[side == "RIGHT"]


def _lateral(node: Node, scope: Scope) -> Item:
    allow_only(node, "this", "alias")
    if not isinstance(node.this, exp.Subquery):
        raise unsupported(node, "LATERAL takes a subquery.")
    return _named(node, None, scope.statement.bind_query(node.this, scope))


def _shared_columns(left: Item, right: Item, join: Node, scope: Scope) -> list[tuple[Name, Name]]:
    mine, theirs = Scope(scope.statement, left.names), Scope(scope.statement, right.names)
    if join.args.get("method"):
        shared = [name.name for name in mine.visible() if theirs.find(name.name)]
    else:
        shared = [name_of(each) for each in join.args.get("using") or ()]
    return [(mine.resolve(name), theirs.resolve(name)) for name in shared]


def _relate(left: Relation, right: Relation, side: str, condition: Expr, lateral: bool) -> Relation:
    kind = {"": JoinKind.INNER, "FULL": JoinKind.FULL}.get(side, JoinKind.LEFT)
    if side == "RIGHT":
        return Join(kind, right, left, condition)
    if not lateral or kind is JoinKind.FULL:
        return Join(kind, left, right, condition)
    if kind is JoinKind.INNER or condition == TRUE:
        return filtered(join_lateral(left, right, kind, is_scalar=False), condition)
    right, correlations = pull_up(right)
    return Join(kind, left, right, all_of([condition, *correlations]))
