"""Work out a query's answer from its noisy tables."""

from collections.abc import Callable, Sequence
from datetime import UTC
from typing import Any
from weakref import WeakKeyDictionary

from epsiledger.analytics_backends import local
from epsiledger.analytics_backends.algebra.expressions import Column, Type
from epsiledger.analytics_backends.planner.plan import Plan

Rows = list[list[Any]]

_statements: WeakKeyDictionary[Plan, local.Statement] = WeakKeyDictionary()


def finish(plan: Plan, tables: Sequence[local.NoisyTable]) -> tuple[Rows, Rows]:
    """The rows and their intervals, as JSON can hold them."""
    query, wanted = plan.finish, plan.wanted
    if plan not in _statements:
        _statements[plan] = local.Statement(query.relation, wanted, query.order)
    found = _statements[plan].run(tables)
    if not found:
        return [], []
    values: dict[Column, Sequence[Any]] = {}
    for column, held in zip(wanted, zip(*found, strict=True), strict=True):
        show = _shown_as(column)
        values[column] = [None if v is None else show(v) for v in held] if show else held
    intervals = [
        _intervals(values[column], *(values[end] for end in ends))
        if (ends := plan.spans.get(column))
        else [None] * len(found)
        for column in query.columns
    ]
    rows = zip(*(values[column] for column in query.columns), strict=True)
    return list(map(list, rows)), list(map(list, zip(*intervals, strict=True)))


def _intervals(values: Sequence[Any], lows: Sequence[Any], highs: Sequence[Any]) -> list[Any]:
    return [
        None if value is None or low is None or high is None else [low, high]
        for value, low, high in zip(values, lows, highs, strict=True)
    ]


def _shown_as(column: Column) -> Callable[[Any], Any] | None:
    match column.type:
        case Type.NUMERIC if column.scale == 0:
            return lambda value: int(value) if abs(value) < 2**53 else value
        case Type.NUMERIC | Type.REAL:
            return lambda value: value + 0.0
        case Type.DATE | Type.TIMESTAMP:
            return lambda value: value.isoformat()
        case Type.TIMESTAMPTZ:
            return lambda value: value.replace(tzinfo=UTC).isoformat()
        case Type.INTERVAL:
            return _duration
    return None


def _duration(microseconds: float) -> str:
    seconds = f"{abs(microseconds) / 1e6:.6f}".rstrip("0").rstrip(".")
    return f"{'-' * (microseconds < 0)}PT{seconds}S"
