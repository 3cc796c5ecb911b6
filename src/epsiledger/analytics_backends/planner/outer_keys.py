"""Turn `public LEFT JOIN private GROUP BY public` into an inner join, where that means the same.

The outer join is there to give unmatched public rows a group. Public keys all get one anyway.
"""

from dataclasses import replace

from epsiledger.analytics_backends.algebra.expressions import (
    Call,
    Column,
    Expr,
    branches,
    columns_in,
    is_null_literal,
)
from epsiledger.analytics_backends.algebra.relations import (
    Aggregate,
    Extend,
    Join,
    JoinKind,
    Relation,
    Scan,
)

_MAY_HIDE_NULL = ("and", "or", "in", "is_null", "same", "least", "greatest", "nullif")


def with_public_keys_inside(relation: Relation) -> Relation:
    relation = relation.map_inputs(with_public_keys_inside)
    if not isinstance(relation, Aggregate) or not relation.keys:
        return relation
    below = relation.input
    join = below.input if isinstance(below, Extend) else below
    if not isinstance(join, Join) or join.kind is not JoinKind.LEFT or join.is_scalar:
        return relation
    definitions = below.definitions if isinstance(below, Extend) else {}
    keys = columns_in(*(definitions.get(key, key) for key in relation.keys))
    optional = set(join.right.columns)
    skips_unmatched = all(
        _is_null_without(each.args[0], optional) for each in relation.reductions.values()
    )
    is_grouped = any(isinstance(part, Aggregate) for part in join.right.walk())
    is_public_over_rows = _reads_people(join.right) and not (is_grouped or _reads_people(join.left))
    if not is_public_over_rows or keys & optional or not skips_unmatched:
        return relation
    inner = replace(join, kind=JoinKind.INNER)
    return replace(
        relation, input=replace(below, input=inner) if isinstance(below, Extend) else inner
    )


def _reads_people(relation: Relation) -> bool:
    return any(isinstance(part, Scan) and not part.table.copy for part in relation.walk())


def _is_null_without(expr: Expr, columns: set[Column]) -> bool:
    """Whether it is NULL wherever all these columns are."""
    if not isinstance(expr, Call):
        return expr in columns or is_null_literal(expr)
    if arms := branches(expr):
        return all(_is_null_without(arm, columns) for arm in arms)
    is_strict = expr.function not in _MAY_HIDE_NULL
    return is_strict and any(_is_null_without(arg, columns) for arg in expr.args)
