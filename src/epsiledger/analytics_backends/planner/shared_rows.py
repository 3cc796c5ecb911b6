"""Label operators over public and released rows. Anything goes here: it is post-processing."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from epsiledger.analytics_backends import limits
from epsiledger.analytics_backends.algebra.expressions import (
    TRUE,
    Column,
    Expr,
    args_of,
    column_for,
    null,
    substitute,
    walk,
)
from epsiledger.analytics_backends.algebra.relations import (
    Aggregate,
    Branch,
    Extend,
    Join,
    JoinKind,
    Limit,
    Relation,
    Scan,
    Series,
    UnionAll,
    Values,
    Window,
)
from epsiledger.analytics_backends.inference.directions import PRODUCTS, QUOTIENTS
from epsiledger.analytics_backends.inference.facts import united
from epsiledger.analytics_backends.planner.intervals import (
    Spans,
    end_columns,
    ends_of,
    is_noisy,
    reduced_ends,
    resolved,
)
from epsiledger.analytics_backends.planner.labelled import Shared
from epsiledger.errors import TooLarge


def _inner_products(exprs: Iterable[Expr], spans: Spans) -> dict[Expr, Column]:
    """Noisy products inside products. Each gets a column, and so has its interval worked out once:
    written out, every level would repeat the one below eight times."""

    def products(expr: Expr) -> list[Expr]:
        parts = (part for part in walk(expr) if args_of(part, *PRODUCTS, *QUOTIENTS))
        return [part for part in parts if is_noisy(part, spans)]

    nested = (each for expr in exprs for outer in products(expr) for each in products(outer)[1:])
    return {each: column_for(each) for each in nested if len(products(each)) == 1}


def label_extend(definitions: Mapping[Column, Expr], below: Shared) -> Shared:
    while inner := _inner_products(definitions.values(), below.spans):
        below = label_extend({column: expr for expr, column in inner.items()}, below)
        definitions = {column: substitute(expr, inner) for column, expr in definitions.items()}
    values = {column: resolved(expr, below.spans) for column, expr in definitions.items()}
    spans = dict(below.spans)
    ends: dict[Column, Expr] = {}
    for column, expr in values.items():
        if is_noisy(expr, below.spans):
            found = ends_of(expr, below.spans)
            spans[column] = held = end_columns(column) if found else None
            ends |= dict(zip(held or (), found or (), strict=True))
    relation = Extend(below.relation, {**values, **ends}) if values else below.relation
    return replace(below, relation=relation, facts=below.facts.defining(values), spans=spans)


def _certain_rows(relation: Relation) -> int:
    """At least. `Shared.rows` is at most, which is no ground for a refusal."""
    match relation:
        case Series(_, count):
            return count
        case Values(_, rows):
            return len(rows)
        case Scan(table) if table.copy:
            return table.copy.rows
        case Extend() | Window() | UnionAll():
            return sum(map(_certain_rows, relation.inputs))
        case Join(JoinKind.INNER, left, right, condition) if condition == TRUE:
            return _certain_rows(left) * _certain_rows(right)
    return 0


def label_reductions(node: Aggregate | Window, below: Shared) -> Shared:
    if (rows := _certain_rows(below.relation)) > limits.CROSSED_ROWS:
        raise TooLarge(
            f"A cross join makes {rows:,} public rows, which is over {limits.CROSSED_ROWS:,}.",
            "Join on a condition, or generate fewer rows.",
        )
    reductions = {
        column: replace(each, args=tuple(resolved(arg, below.spans) for arg in each.args))
        for column, each in node.reductions.items()
    }
    facts = below.facts.reducing(reductions, below.rows)
    is_window = isinstance(node, Window)
    spans = {c: ends if is_window else None for c, ends in below.spans.items()}
    for column, reduction in list(reductions.items()):
        if any(is_noisy(arg, below.spans) for arg in reduction.args):
            found = reduced_ends(reduction, below.spans)
            spans[column] = held = end_columns(column) if found else None
            reductions |= dict(zip(held or (), found or (), strict=True))
    relation = replace(node, input=below.relation, reductions=reductions)
    result = replace(below, relation=relation, facts=facts, spans=spans)
    if isinstance(node, Window):
        return result
    return replace(
        result, rows=below.rows if node.keys else 1, unique=frozenset([frozenset(node.keys)])
    )


def label_limit(limit: Limit, below: Shared) -> Shared:
    below = below if limit.keeps_all_of(below.rows) else below.occupied()
    rows = below.rows if limit.partition or limit.count is None else min(below.rows, limit.count)
    unique = below.unique | ({frozenset(limit.partition)} if limit.count == 1 else set())
    return replace(below, relation=replace(limit, input=below.relation), rows=rows, unique=unique)


def label_union(union: UnionAll, sides: Sequence[Shared]) -> Shared:
    names, values = list(union.names), [list(branch.values) for branch in union.branches]
    facts = united(names, [(side.facts, own) for side, own in zip(sides, values, strict=True)])
    spans = {}
    for at, name in enumerate(union.names):
        if any(is_noisy(own[at], side.spans) for side, own in zip(sides, values, strict=True)):
            spans[name] = end_columns(name)
            names += spans[name]
            for side, own in zip(sides, values, strict=True):
                own += ends_of(own[at], side.spans) or [null(name.type)] * 2
    branches = (Branch(side.relation, tuple(own)) for side, own in zip(sides, values, strict=True))
    return Shared(
        relation=UnionAll(tuple(names), tuple(branches)),
        facts=facts,
        rows=sum(side.rows for side in sides),
        is_released=any(side.is_released for side in sides),
        spans=spans,
    )
