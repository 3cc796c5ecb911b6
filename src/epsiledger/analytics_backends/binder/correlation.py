"""Turn a correlated subquery into one that stands alone, and the conditions to join it on."""

from dataclasses import replace

from epsiledger.analytics_backends.algebra.expressions import (
    Column,
    Expr,
    args_of,
    column_for,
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
    Relation,
    Window,
    extended,
    filtered,
)
from epsiledger.analytics_backends.functions.primitives import all_of, boolean, choice
from epsiledger.errors import QueryRefused


def pull_up(relation: Relation) -> tuple[Relation, list[Expr]]:
    """The relation without its conditions on outer columns, and those conditions."""
    if not any(part.outer_columns for part in relation.walk()):
        return relation, []
    match relation:
        case Filter(below, condition):
            below, pulled = pull_up(below)
            own, outer = _split(condition, set(below.columns))
            return filtered(below, own), pulled + outer
        case Extend(below):
            below, pulled = pull_up(below)
            return replace(relation, input=below), pulled
        case Join(JoinKind.INNER, left, right, condition):
            (left, from_left), (right, from_right) = pull_up(left), pull_up(right)
            own, outer = _split(condition, {*left.columns, *right.columns})
            return Join(JoinKind.INNER, left, right, own), from_left + from_right + outer
        case Join(kind, left) if kind is not JoinKind.FULL:
            left, pulled = pull_up(left)
            return replace(relation, left=left), pulled
        case Aggregate(below, keys) if keys:
            below, matched, pulled = equated(*pull_up(below))
            return replace(relation, input=below, keys=_both(matched, keys)), pulled
        case Window(below) | Limit(below):
            below, matched, pulled = equated(*pull_up(below))
            partition = _both(matched, relation.partition)
            return replace(relation, input=below, partition=partition), pulled
    return relation, []


def _both(first: tuple[Column, ...], second: tuple[Column, ...]) -> tuple[Column, ...]:
    return tuple(dict.fromkeys(first + second))


def _split(condition: Expr, own: set[Column]) -> tuple[Expr, list[Expr]]:
    parts = conjuncts(condition)
    outer = [part for part in parts if not columns_in(part) <= own]
    return all_of(part for part in parts if part not in outer), outer


def _inner_and_outer(condition: Expr, own: set[Column]) -> tuple[Expr, Expr] | None:
    sides = args_of(condition, "eq")
    for inner, outer in zip(sides, reversed(sides), strict=True):
        if columns_in(inner) <= own and columns_in(outer).isdisjoint(own):
            return inner, outer
    return None


def only_equates(relation: Relation, conditions: list[Expr]) -> bool:
    own = set(relation.columns)
    return all(
        _inner_and_outer(each, own) or own.isdisjoint(columns_in(each)) for each in conditions
    )


def equated(
    relation: Relation, conditions: list[Expr]
) -> tuple[Relation, tuple[Column, ...], list[Expr]]:
    """Hold the inner side of each equality in a column, so that rows can be grouped by it."""
    if not only_equates(relation, conditions):
        raise QueryRefused(
            "A subquery here may be tied to the outer query only by equalities.",
            "Use a join or a window function, or an EXISTS that stands directly in WHERE.",
        )
    own = set(relation.columns)
    keys, rewritten = [], []
    for condition in conditions:
        if sides := _inner_and_outer(condition, own):
            inner, outer = sides
            key = inner if isinstance(inner, Column) else column_for(inner)
            relation = extended(relation, {} if key is inner else {key: inner})
            keys.append(key)
            condition = boolean("eq", outer, key)
        rewritten.append(condition)
    return relation, tuple(dict.fromkeys(keys)), rewritten


def join_lateral(left: Relation, right: Relation, kind: JoinKind, is_scalar: bool) -> Relation:
    """Join a subquery that may use the columns of `left`."""
    core, on_top = right, []
    while isinstance(core, Extend):
        on_top.append(core.definitions)
        core = core.input
    gives_one_row = isinstance(core, Aggregate) and not core.keys
    if isinstance(core, Aggregate) and gives_one_row:
        joined = _join_total(left, core)
    elif kind is JoinKind.INNER:
        core, conditions = pull_up(core)
        joined = Join(kind, left, core, all_of(conditions))
    else:
        right, conditions = pull_up(right)
        return Join(kind, left, right, all_of(conditions), is_scalar)
    for definitions in reversed(on_top):
        joined = extended(joined, definitions)
    return joined


def _join_total(left: Relation, total: Aggregate) -> Relation:
    """An aggregate without GROUP BY gives a row even where nothing matches, with counts of 0."""
    below, keys, conditions = equated(*pull_up(total.input))
    if not conditions:
        return Join(JoinKind.INNER, left, total)
    counts = {c: replace(c) for c, each in total.reductions.items() if each.function == "count"}
    reductions = {counts.get(column, column): each for column, each in total.reductions.items()}
    joined = Join(JoinKind.LEFT, left, Aggregate(below, keys, reductions), all_of(conditions))
    zeroed = {column: choice("coalesce", found, integer(0)) for column, found in counts.items()}
    return extended(joined, zeroed)
