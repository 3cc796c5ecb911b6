"""Bind subqueries in expressions, as joins onto the block's relation."""

from sqlglot import exp

from epsiledger.analytics_backends.algebra.expressions import (
    FALSE,
    TRUE,
    Column,
    Expr,
    Type,
    column_for,
    identified_by,
    integer,
    null,
)
from epsiledger.analytics_backends.algebra.relations import (
    Aggregate,
    Extend,
    Filter,
    Join,
    JoinKind,
    Limit,
    Query,
    Reduction,
    Relation,
    extended,
    filtered,
)
from epsiledger.analytics_backends.binder.block import Block
from epsiledger.analytics_backends.binder.correlation import (
    equated,
    join_lateral,
    only_equates,
    pull_up,
)
from epsiledger.analytics_backends.binder.parse import Node, unwrap
from epsiledger.analytics_backends.functions.primitives import (
    all_of,
    any_of,
    boolean,
    case,
    is_known,
    negation,
)
from epsiledger.analytics_backends.functions.registry import compare
from epsiledger.errors import QueryRefused


def _columns(query: Query, wanted: int) -> tuple[Column, ...]:
    if len(query.columns) != wanted:
        raise QueryRefused(f"A subquery gives {len(query.columns)} columns, where {wanted} fit.")
    return query.columns


def bind_scalar(node: Node, block: Block) -> Expr:
    query = block.bind_subquery(node)
    (column,) = _columns(query, 1)
    block.relation = join_lateral(block.relation, query.relation, JoinKind.LEFT, is_scalar=True)
    return column


def _rows_of(node: Node, block: Block) -> tuple[Relation, list[Expr]]:
    """For EXISTS, whose select list and LIMIT say nothing."""
    relation = block.bind_subquery(node.this).relation
    while isinstance(relation, Extend) or (
        isinstance(relation, Limit) and relation.count != 0 and not relation.offset
    ):
        relation = relation.input
    return pull_up(relation)


def _matches(sought: Node, query: Query, block: Block) -> tuple[list[Expr], list[Expr]]:
    """The values sought by an IN, and the equalities that find them."""
    nodes = sought.expressions if isinstance(sought, exp.Tuple) else [sought]
    values = [block.lift(block.bind(node)) for node in nodes]
    pairs = zip(values, _columns(query, len(values)), strict=True)
    return values, [compare("eq", value, column) for value, column in pairs]


def _look_up(
    block: Block, kind: JoinKind, rows: Relation, conditions: list[Expr], nulls_count: bool = False
) -> Expr:
    """Join the distinct keys of `rows`, and say whether one was found."""
    rows, keys, conditions = equated(rows, conditions)
    if not nulls_count:
        rows = filtered(rows, all_of(is_known(key) for key in keys if key.identifies))
    if not keys:
        keys = (column_for(TRUE),)
        rows = extended(rows, {keys[0]: TRUE})
    distinct = Aggregate(rows, keys, {}, for_lookup=True)
    block.relation = Join(kind, block.relation, distinct, all_of(conditions))
    return is_known(keys[0])


def bind_exists(node: Node, block: Block) -> Expr:
    return _look_up(block, JoinKind.LEFT, *_rows_of(node, block))


def bind_in(sought: Node, subquery: Node, block: Block) -> Expr:
    """True if found; else NULL if a NULL could have been it; else false."""
    query = block.bind_subquery(subquery)
    values, equalities = _matches(sought, query, block)
    if len(values) > 1:
        raise QueryRefused("IN on several columns must stand directly in WHERE.", "Use EXISTS.")
    rows, conditions = pull_up(query.relation)
    found = _look_up(block, JoinKind.LEFT, rows, conditions + equalities, nulls_count=True)
    if identified_by(*query.columns):  # the planner refuses it if it can be NULL
        return case([(is_known(values[0]), found)])

    again = block.bind_subquery(subquery)
    total, known = Column("count", Type.INTEGER), Column("count", Type.INTEGER)
    counts = {total: Reduction("count", (TRUE,)), known: Reduction("count", again.columns)}
    counted = Aggregate(again.relation, (), counts)
    block.relation = join_lateral(block.relation, counted, JoinKind.LEFT, is_scalar=True)
    has_null = any_of([boolean("is_null", values[0]), boolean("lt", known, total)])
    is_unknown = all_of([boolean("lt", integer(0), total), has_null])
    return case([(found, TRUE), (is_unknown, null(Type.BOOLEAN))], FALSE)


def filter_by_subquery(node: Node, block: Block) -> bool:
    """Apply a term of WHERE as a join if it is IN, EXISTS or NOT EXISTS, and say whether it was."""
    negated = isinstance(node, exp.Not)
    node = unwrap(node.this) if negated else node
    if isinstance(node, exp.Exists):
        rows, conditions = _rows_of(node, block)
    elif isinstance(node, exp.In) and node.args.get("query") and not negated:
        query = block.bind_subquery(node.args["query"])
        rows, conditions = pull_up(query.relation)
        conditions += _matches(node.this, query, block)[1]
    else:
        return False

    if not only_equates(rows, conditions):
        kind = JoinKind.ANTI if negated else JoinKind.SEMI
        block.relation = Join(kind, block.relation, rows, all_of(conditions))
    elif negated:
        found = _look_up(block, JoinKind.LEFT, rows, conditions)
        block.relation = Filter(block.relation, negation(found))
    else:
        _look_up(block, JoinKind.INNER, rows, conditions)
    return True
