"""Label aggregates, windows and limits that stay within one person, and refuse the others."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from epsiledger.analytics_backends.algebra.expressions import PERSON, Call, Column, Expr, Type, real
from epsiledger.analytics_backends.algebra.relations import (
    Aggregate,
    Limit,
    Reduction,
    Window,
    extended,
    filtered,
)
from epsiledger.analytics_backends.functions.primitives import (
    any_of,
    call,
    double,
    finite,
    is_known,
    retyped,
)
from epsiledger.analytics_backends.inference.facts import Facts
from epsiledger.analytics_backends.planner.labelled import Personal, Planning
from epsiledger.errors import QueryRefused

_SEES_TIES_ALIKE = ("rank", "dense_rank", "percent_rank", "cume_dist")
_PICKS_A_ROW = ("row_number", "ntile", "lag", "lead", "first_value", "last_value")
_FLOAT_SUMS = ("sum", "avg", "var_pop", "var_samp")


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
    return tuple(dict.fromkeys([below.person, *keys]))


def _one_row_for(keys: Sequence[Column], below: Personal) -> Personal:
    others = frozenset(key for key in keys if key.identifies != PERSON)
    return replace(below, unique=frozenset([others]), rows=below.rows if others else 1)


def label_aggregate(aggregate: Aggregate, below: Personal) -> Personal:
    # Where an outer join left the id NULL, SQL would make one group of many people.
    has_id = any_of(is_known(key) for key in aggregate.keys if key.identifies)
    keeps_all = below.numbered or below.person in aggregate.keys
    rows = below.relation if keeps_all else filtered(below.relation, has_id)
    reductions, definitions = _exactly(aggregate.reductions, below.facts)
    grouped = Aggregate(rows, _by_person(aggregate.keys, below, "GROUP BY"), reductions)
    return replace(
        _one_row_for(aggregate.keys, below),
        relation=extended(grouped, definitions),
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
    reductions, definitions = _exactly(window.reductions, below.facts)
    return replace(
        below,
        relation=extended(Window(below.relation, reductions, partition, order, frame), definitions),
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


def _exactly(
    reductions: Mapping[Column, Reduction], facts: Facts
) -> tuple[dict[Column, Reduction], dict[Column, Expr]]:
    """Sum doubles as wide integers. How a floating-point sum rounds depends on how the engine
    batches rows, and so on other people's; a comparison could then turn that into a count."""
    exact: dict[Column, Reduction] = {}
    definitions: dict[Column, Expr] = {}

    def total(value: Expr, largest: float | None, distinct: bool) -> Expr:
        unit = real(2.0 ** (math.frexp(largest)[1] - 49) if largest else 2.0**-40)
        whole = Call("to_wide", (double("div", value, unit),), Type.INTEGER)
        column = Column("sum", Type.INTEGER)
        exact[column] = Reduction("sum", (whole,), distinct)
        return double("mul", finite(call("to_real", Type.REAL, column)), unit)

    for column, reduction in reductions.items():
        function, distinct = reduction.function, reduction.distinct
        if function == "string_agg":
            raise QueryRefused("string_agg may be used only on public and aggregated rows.")
        if function not in _FLOAT_SUMS or reduction.args[0].type is Type.INTEGER:
            exact[column] = reduction
            continue
        value, domain = reduction.args[0], facts.domain(reduction.args[0])
        largest = max(abs(domain.low), abs(domain.high), 1e-30) if domain.is_bounded else None
        result = total(value, largest, distinct)
        if function != "sum":
            count = Column("count", Type.INTEGER)
            exact[count] = Reduction("count", (value,), distinct)
            rows = call("to_real", Type.REAL, count)
            result = mean = double("div", result, rows)
        if function.startswith("var"):
            squares = total(
                double("mul", value, value), largest and min(largest, 1e45) ** 2, distinct
            )
            spread = double("sub", squares, double("mul", double("mul", mean, mean), rows))
            free = double("sub", rows, real(function == "var_samp"))
            result = call("abs", Type.REAL, double("div", spread, free))
        definitions[column] = retyped(result, column.type)
    return exact, definitions
