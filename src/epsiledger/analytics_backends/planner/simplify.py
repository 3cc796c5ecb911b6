"""Rewrites that keep a query's meaning, and put each condition on the join that it belongs to."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from epsiledger.analytics_backends.algebra.expressions import (
    TRUE,
    Column,
    Expr,
    Literal,
    args_of,
    columns_in,
    conjuncts,
    integer,
)
from epsiledger.analytics_backends.algebra.relations import (
    Aggregate,
    Extend,
    Filter,
    Join,
    JoinKind,
    Limit,
    Reduction,
    Relation,
    Scan,
    Values,
    filtered,
)
from epsiledger.analytics_backends.functions.primitives import all_of, boolean


def simplified(relation: Relation, conditions: Sequence[Expr] = ()) -> Relation:
    """The relation, filtered by the conditions."""
    is_false = any(isinstance(each, Literal) for each in conditions)
    if is_false or (isinstance(relation, Limit) and relation.count == 0):
        return Values(relation.columns, ())
    match relation:
        case Filter(below, condition):
            return simplified(below, [*conjuncts(condition), *conditions])
        case Join(JoinKind.INNER):
            return _inner_joins(relation, conditions)
        case Join(kind, left, right, on) if kind is not JoinKind.FULL:
            on_left, conditions = _within(conditions, left)
            on_right, rest = _within(conjuncts(on), right)
            sides = simplified(left, on_left), simplified(right, on_right)
            relation = replace(relation, left=sides[0], right=sides[1], condition=all_of(rest))
        case Extend(below):
            on_input, conditions = _within(conditions, below)
            relation = replace(relation, input=simplified(below, on_input))
        case Aggregate(below, (), reductions) if is_whole_table(below):
            conditions = [each for each in conditions if not _asks_for_rows(each, reductions)]
        case _:
            relation = relation.map_inputs(simplified)
    return filtered(relation, all_of(conditions))


def is_whole_table(relation: Relation) -> bool:
    return all(isinstance(part, Scan | Extend) for part in relation.walk()) and any(
        isinstance(part, Scan) and not part.table.policy.public for part in relation.walk()
    )


def _asks_for_rows(condition: Expr, reductions: Mapping[Column, Reduction]) -> bool:
    """HAVING COUNT(*) > 0, which BI tools add. A private table is taken not to be empty."""
    return any(
        condition == boolean("lt", integer(0), column)
        for column, each in reductions.items()
        if each.function == "count" and each.args[0] in (TRUE, integer(1))
    )


def _within(conditions: Sequence[Expr], *relations: Relation) -> tuple[list[Expr], list[Expr]]:
    """Those that read only these relations, and the rest."""
    columns = {column for relation in relations for column in relation.columns}
    inside = [each for each in conditions if columns_in(each) <= columns]
    return inside, [each for each in conditions if not columns_in(each) <= columns]


def _flattened(relation: Relation, conditions: list[Expr]) -> Iterator[Relation]:
    if isinstance(relation, Filter):
        conditions += conjuncts(relation.condition)
        yield from _flattened(relation.input, conditions)
    elif isinstance(relation, Join) and relation.kind is JoinKind.INNER:
        conditions += conjuncts(relation.condition)
        for side in relation.inputs:
            yield from _flattened(side, conditions)
    else:
        yield relation


def _inner_joins(join: Relation, conditions: Sequence[Expr]) -> Relation:
    """Start from a private table, and go on by equalities, those on people first."""
    pending = list(conditions)
    inputs = []
    for each in list(_flattened(join, pending)):
        own, pending = _within(pending, each)
        inputs.append(simplified(each, own))
    joined = max(inputs, key=lambda each: any(column.identifies for column in each.columns))
    inputs.remove(joined)
    while inputs:
        best = max(inputs, key=lambda each: _link(_within(pending, joined, each)[0]))
        inputs.remove(best)
        on, pending = _within(pending, joined, best)
        joined = Join(JoinKind.INNER, joined, best, all_of(on))
    return filtered(joined, all_of(pending))


def _link(conditions: Sequence[Expr]) -> int:
    equated = [side for each in conditions for side in args_of(each, "eq", "same")]
    on_people = any(isinstance(side, Column) and side.identifies for side in equated)
    return bool(conditions) + bool(equated) + on_people
