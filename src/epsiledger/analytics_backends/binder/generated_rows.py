"""Bind rows that the query itself makes: VALUES and generate_series."""

import math
from collections.abc import Sequence

from epsiledger.analytics_backends import limits
from epsiledger.analytics_backends.algebra.expressions import (
    MOMENTS,
    Column,
    Expr,
    Literal,
    Type,
    args_of,
    column_for,
    integer,
    real,
)
from epsiledger.analytics_backends.algebra.relations import (
    ONE_ROW,
    Extend,
    Filter,
    Query,
    Series,
    Values,
)
from epsiledger.analytics_backends.binder.block import Block
from epsiledger.analytics_backends.binder.expressions import bind_expression
from epsiledger.analytics_backends.binder.parse import Node, allow_only
from epsiledger.analytics_backends.binder.scope import Scope, check_columns
from epsiledger.analytics_backends.functions.casts import cast, holdable, unify
from epsiledger.analytics_backends.functions.literals import DAY
from epsiledger.analytics_backends.functions.primitives import constant
from epsiledger.analytics_backends.functions.registry import compare, operate
from epsiledger.errors import QueryRefused, TooLarge


def _bound(nodes: Sequence[Node], scope: Scope) -> list[Expr]:
    block = Block(ONE_ROW, Scope(scope.statement), bind_expression)
    return [block.bind(node) for node in nodes]


def bind_values(node: Node, scope: Scope) -> Query:
    allow_only(node, "expressions", "alias", "joins")
    rows = [_bound(row.expressions, scope) for row in node.expressions]
    if len({len(row) for row in rows}) != 1:
        raise QueryRefused("Every row of VALUES must have the same number of values.")
    check_columns(len(rows[0]), "VALUES")
    columns = [list(map(holdable, unify(cells, "VALUES"))) for cells in zip(*rows, strict=True)]
    values = [[cell.value for cell in cells if isinstance(cell, Literal)] for cells in columns]
    if any(len(cells) != len(rows) for cells in values):
        raise QueryRefused("VALUES may hold only constants.")
    names = tuple(column_for(*cells, label=f"column{at}") for at, cells in enumerate(columns, 1))
    outputs = tuple((column.label, column) for column in names)
    return Query(Values(names, tuple(zip(*values, strict=True))), outputs)


def bind_series(args: Sequence[Node], name: str, scope: Scope) -> Query:
    if len(args) not in (2, 3):
        raise QueryRefused("generate_series takes a start, an end and perhaps a step.")
    start, end, step = (*_bound(args, scope), integer(1))[:3]
    if step.type in (Type.UNKNOWN, Type.INTERVAL, Type.CALENDAR):
        types = {start.type, end.type}
        is_local = Type.TIMESTAMP in types and Type.TIMESTAMPTZ not in types
        kind = Type.TIMESTAMP if is_local else Type.TIMESTAMPTZ
        start, end = cast(start, kind), cast(end, kind)
        step = cast(step, Type.INTERVAL) if step.type is Type.UNKNOWN else step
    else:
        start, end, step = unify([start, end, step], "generate_series")
    length = constant(operate("sub", end, start), "Each end of generate_series")
    stride = _shortest(step, start)
    if not stride or (start.type in MOMENTS) != (step.type in (Type.INTERVAL, Type.CALENDAR)):
        raise QueryRefused("generate_series needs a step that is not zero; for times, an interval.")
    if length / stride >= limits.CELLS:
        raise TooLarge(f"generate_series may make {limits.CELLS:,} rows at most.")

    position = Column(name, Type.INTEGER)
    value = operate("add", start, operate("mul", step, position))
    column = column_for(value)
    if column.type is Type.INTEGER:  # an exact count lets a huge cross join be refused at once
        count = max(length // constant(step, "The step of generate_series") + 1, 0)
        return Query(Extend(Series(position, count), {column: value}), ((name, column),))
    series = Extend(Series(position, max(math.floor(length / stride) + 2, 0)), {column: value})
    within = compare("le" if stride > 0 else "ge", column, end)
    return Query(Filter(series, within), ((name, column),))


def _shortest(step: Expr, start: Expr) -> float:
    """The least that one step can be."""
    months, rest = args_of(step, "calendar") or (real(0), step)
    count, size = (constant(part, "The step of generate_series") for part in (months, rest))
    if count and (size or constant(start, "The start of generate_series").day > 28):
        raise QueryRefused("A series of months must start by the 28th, and step by whole months.")
    return float(count * 28 * DAY + size)
