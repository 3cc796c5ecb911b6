"""Label aggregates, windows and limits that stay within one person, and refuse the others."""

from collections.abc import Sequence
from dataclasses import replace

from epsiledger.analytics_backends.algebra.expressions import PERSON, Column
from epsiledger.analytics_backends.algebra.relations import (
    Aggregate,
    Limit,
    Window,
    extended,
)
from epsiledger.analytics_backends.planner.exact_sums import summed_exactly
from epsiledger.analytics_backends.planner.labelled import Personal, Planning
from epsiledger.errors import QueryRefused

_SEES_TIES_ALIKE = ("rank", "dense_rank", "percent_rank", "cume_dist")
_PICKS_A_ROW = ("row_number", "ntile", "lag", "lead", "first_value", "last_value")


def is_within_person(keys: Sequence[Column]) -> bool:
    return any(key.identifies for key in keys)


def _by_person(keys: Sequence[Column], below: Personal, what: str) -> tuple[Column, ...]:
    if not is_within_person(keys):
        raise QueryRefused(
            f"{what} across people is not allowed below an aggregate: one person's rows would "
            "change what happens to everyone else's.",
            "Keep it within one person (PARTITION BY, DISTINCT ON or a LATERAL subquery on the "
            "person column), or apply it to the aggregated result.",
        )
    ids = [key for key in keys if key.identifies]
    if not below.numbered and all(below.facts.certain_domain(key).nullable for key in ids):
        raise QueryRefused(
            f"`{ids[0].label}` can be NULL here, and its NULLs would bring many people together.",
            f"Add WHERE {ids[0].label} IS NOT NULL, or use the person column of the table whose "
            "rows are all kept.",
        )
    return tuple(dict.fromkeys([below.person, *keys]))


def _one_row_for(keys: Sequence[Column], below: Personal) -> Personal:
    others = frozenset(key for key in keys if key.identifies != PERSON)
    return replace(below, unique=frozenset([others]), rows=below.rows if others else 1)


def label_aggregate(aggregate: Aggregate, below: Personal) -> Personal:
    keys = _by_person(aggregate.keys, below, "GROUP BY")
    rows, reductions, definitions = summed_exactly(below.relation, keys, aggregate.reductions)
    return replace(
        _one_row_for(aggregate.keys, below),
        relation=extended(Aggregate(rows, keys, reductions), definitions),
        facts=below.facts.reducing(aggregate.reductions, below.rows),
    )


def label_window(window: Window, below: Personal, planning: Planning) -> Personal:
    partition = _by_person(window.partition, below, "A window")
    frame, order = window.frame, window.order
    if frame and frame.start is not None:  # its work can grow with the square of a person's rows
        below = planning.capped(below)
    functions = {reduction.function for reduction in window.reductions.values()}
    by_position = functions & set(_PICKS_A_ROW) or (frame and frame.by_rows)
    if by_position and not functions & set(_SEES_TIES_ALIKE):
        if frame and not frame.by_rows and (frame.start or frame.end):
            raise QueryRefused("This function cannot take RANGE with an offset.", "Use ROWS.")
        order = below.total_order(order)
    rows, reductions, definitions = summed_exactly(below.relation, partition, window.reductions)
    return replace(
        below,
        relation=extended(Window(rows, reductions, partition, order, frame), definitions),
        facts=below.facts.reducing(window.reductions, below.rows),
    )


def label_limit(limit: Limit, below: Personal) -> Personal:
    partition = _by_person(limit.partition, below, "LIMIT, OFFSET or DISTINCT ON")
    first = Limit(
        below.relation, below.total_order(limit.order), limit.count, limit.offset, partition
    )
    if limit.count == 1:
        below = _one_row_for(limit.partition, below)
    elif limit.count and all(key.identifies == PERSON for key in limit.partition):
        below = replace(below, rows=min(below.rows, limit.count))
    return replace(below, relation=first)
