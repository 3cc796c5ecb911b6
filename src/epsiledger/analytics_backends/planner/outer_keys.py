"""Answer `public LEFT JOIN private GROUP BY public` without keeping rows by whether they match.

Where the aggregates skip unmatched rows, it means the same as the public keys, outer-joined to
the aggregate of an inner join.
"""

from dataclasses import replace

from epsiledger.analytics_backends.algebra.expressions import (
    Call,
    Column,
    Expr,
    branches,
    columns_in,
    integer,
    is_null_literal,
)
from epsiledger.analytics_backends.algebra.relations import (
    Aggregate,
    Branch,
    Extend,
    Join,
    JoinKind,
    Relation,
    Scan,
    UnionAll,
    extended,
)
from epsiledger.analytics_backends.functions.primitives import all_of, boolean, choice
from epsiledger.analytics_backends.inference.directions import STRICT


def with_public_keys_outside(relation: Relation) -> Relation:
    relation = relation.map_inputs(with_public_keys_outside)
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
    public = extended(join.left, {c: e for c, e in definitions.items() if c in relation.keys})
    inner = extended(replace(join, kind=JoinKind.INNER), definitions)
    found = {column: replace(column) for column in relation.columns}
    matched = UnionAll(
        tuple(found.values()), (Branch(replace(relation, input=inner), tuple(found)),)
    )
    same_keys = all_of(boolean("same", key, found[key]) for key in relation.keys)
    joined = Join(JoinKind.LEFT, Aggregate(public, relation.keys, {}), matched, same_keys)
    results = {
        column: choice("coalesce", found[column], integer(0))
        if each.function == "count"
        else found[column]
        for column, each in relation.reductions.items()
    }
    return extended(joined, results)


def _reads_people(relation: Relation) -> bool:
    return any(isinstance(part, Scan) and not part.table.copy for part in relation.walk())


def _is_null_without(expr: Expr, columns: set[Column]) -> bool:
    """Whether it is NULL wherever all these columns are."""
    if not isinstance(expr, Call):
        return expr in columns or is_null_literal(expr)
    if arms := branches(expr):
        return all(_is_null_without(arm, columns) for arm in arms)
    return expr.function in STRICT and any(_is_null_without(arg, columns) for arg in expr.args)
