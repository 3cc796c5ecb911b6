"""Work out a query's answer from its noisy tables."""

from collections.abc import Callable, Sequence
from datetime import UTC
from operator import itemgetter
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
    values = {
        column: _shown(column, list(map(itemgetter(at), found))) for at, column in enumerate(wanted)
    }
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


def _shown(column: Column, held: list[Any]) -> list[Any]:
    match column.type:
        case Type.NUMERIC if column.scale == 0:
            return [v if v is None or not abs(v) < 2**53 else int(v) for v in held]
        case Type.NUMERIC | Type.REAL:
            return [None if v is None else v + 0.0 for v in held]
        case Type.DATE | Type.TIMESTAMP:
            return _written(held, lambda value: value.isoformat())
        case Type.TIMESTAMPTZ:
            return _written(held, lambda value: value.replace(tzinfo=UTC).isoformat())
        case Type.INTERVAL:
            return _written(held, _duration)
    return held


def _written(held: list[Any], write: Callable[[Any], str]) -> list[str | None]:
    """Each value once: times are slow to write, and are mostly keys that repeat."""
    texts = {value: write(value) for value in set(held) - {None}}
    return list(map(texts.get, held))


def _duration(microseconds: float) -> str:
    seconds = f"{abs(microseconds) / 1e6:.6f}".rstrip("0").rstrip(".")
    return f"{'-' * (microseconds < 0)}PT{seconds}S"
