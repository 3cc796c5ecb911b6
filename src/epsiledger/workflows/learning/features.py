"""Columns as numbers. Only the policy's values and bounds shape them, and never a row."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from itertools import repeat
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from epsiledger.analytics_backends.algebra.domains import union
from epsiledger.analytics_backends.algebra.expressions import MOMENTS, NUMBERS, Type
from epsiledger.analytics_backends.planner.own_rows import RowsPlan
from epsiledger.errors import QueryRefused
from epsiledger.policy.columns import LARGEST_BOUND, Column, ColumnType, Model

Vector = NDArray[np.float32]
Columns = Mapping[str, Sequence[Any]]
Bins = Annotated[int, Field(ge=0, le=64)]

# Amounts that can span more than this are mostly far below their bound, so bins follow the log.
_WIDE_RANGE = 1000
_ROWS_AT_ONCE = 4096  # so that encoding stays in the processor's cache


def public_column(plans: Sequence[RowsPlan], name: str) -> Column:
    """What the policy says of a column that each plan selects, widened to hold at them all."""
    if not all(name in plan.columns for plan in plans):
        raise QueryRefused(
            f"The SQL selects no column `{name[:80]}`.", f"It has: {', '.join(plans[0].columns)}."
        )
    kinds = {plan.columns[name].type for plan in plans}
    if len(kinds) > 1 and not kinds <= set(NUMBERS):
        raise QueryRefused(
            f"`{name}` is {' at one party and '.join(sorted(kinds))} at another.",
            "Give it one type in the policy.",
        )
    kind = kinds.pop() if len(kinds) == 1 else Type.REAL
    domain = union(plan.domains[name] for plan in plans)
    if kind is Type.BOOLEAN:
        return Column(type=ColumnType.BOOLEAN, values=(False, True))
    if kind in (*NUMBERS, *MOMENTS, Type.TEXT):
        declared = ColumnType.TIMESTAMP if kind is Type.TIMESTAMPTZ else ColumnType(kind)
        if domain.values:
            return Column(type=declared, values=tuple(sorted(domain.values)))
        ends = (domain.low, domain.high)
        if kind in MOMENTS and domain.is_bounded:
            return Column(type=declared, bounds=ends)
        if kind in NUMBERS and domain.is_bounded and max(map(abs, ends)) < LARGEST_BOUND:
            is_whole = kind is Type.INTEGER and max(map(abs, ends)) < 2**63
            return Column(type=declared if is_whole else ColumnType.REAL, bounds=ends)
    raise QueryRefused(
        f"`{name}` has no public values or bounds, so a model cannot take it.",
        "List its `values` or `bounds` in the policy, bound it with LEAST and GREATEST, or leave "
        "it out of the SQL.",
    )


def positions(column: Column, cells: Iterable[Any]) -> NDArray[np.int64]:
    """Where each cell is among the column's values, or -1."""
    places = {value: at for at, value in enumerate(column.values or ())}
    if column.type in (ColumnType.REAL, ColumnType.NUMERIC):  # a file may hold them in 32 bits
        with np.errstate(over="ignore"):
            places = {float(np.float32(value)): at for value, at in places.items()} | places
    return np.fromiter(map(places.get, cells, repeat(-1)), np.int64)


def numbers(column: Column, cells: Sequence[Any]) -> NDArray[np.float64]:
    """NaN for NULL. A date or a time is in seconds."""
    if column.type in (ColumnType.DATE, ColumnType.TIMESTAMP):
        naive = [
            cell.replace(tzinfo=None) if isinstance(cell, datetime) else cell for cell in cells
        ]
        since = np.array(naive, "M8[us]") - np.datetime64(date.min)
        return np.asarray(since / np.timedelta64(1, "s"), np.float64)
    return np.array(cells, np.float64)


def ends_of(column: Column) -> tuple[float, float]:
    low, high = numbers(column, column.bounds or ())
    return float(low), float(high)


def scaled(values: NDArray[np.float64], low: float, high: float) -> NDArray[np.float64]:
    """Clamped to the bounds, and stretched to run from -1 to 1."""
    return (np.clip(values, low, high) - (low + high) / 2) / ((high - low) / 2 or 1)


class Encoding(Model):
    """A listed column gives a flag for each value, and one for NULL or any other.

    A bounded column gives its value from -1 to 1, a flag for NULL, and its nearness to each of
    `bins` evenly spaced points, so that even a linear model can bend.
    """

    columns: dict[str, Column]
    bins: Bins = 0
    bin_height: Annotated[float, Field(gt=0, le=1)] = 1.0  # the nearness of a value at a point

    def names_of(self, name: str) -> list[str]:
        if values := self.columns[name].values:
            return [*(f"{name} = {value}" for value in values), f"{name} is other"]
        return [name, f"{name} is null", *(f"{name} bin {at + 1}" for at in range(self.bins))]

    @property
    def names(self) -> list[str]:
        """Of the encoded numbers, in order."""
        return [each for name in self.columns for each in self.names_of(name)]

    def encode(self, columns: Columns) -> Vector:
        """One row of numbers, each from -1 to 1, for each row of cells."""
        return self.expanded(self.compact(columns))

    def compact(self, columns: Columns) -> NDArray[np.float64]:
        """One number for each cell: its own, or its position among its column's values."""
        read = [
            (positions if column.values else numbers)(column, columns[name])
            for name, column in self.columns.items()
        ]
        return np.array(read, np.float64).T

    def expanded(self, compact: NDArray[np.float64]) -> Vector:
        ends = np.cumsum([len(self.names_of(name)) for name in self.columns])
        encoded = np.zeros((len(compact), ends[-1]), np.float32)
        for first in range(0, len(compact), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            parts = np.split(encoded[rows], ends[:-1], axis=1)
            for column, values, part in zip(
                self.columns.values(), compact[rows].T, parts, strict=True
            ):
                if column.values:
                    part[np.arange(len(part)), values.astype(np.intp)] = 1
                else:
                    part[:] = self._bounded(column, values).T
        return encoded

    def _bounded(self, column: Column, values: NDArray[np.float64]) -> NDArray[np.float64]:
        (low, high), is_null = ends_of(column), np.isnan(values)
        level = binned = scaled(values, low, high)
        if high - low > _WIDE_RANGE * max(low, -high, 1):
            binned = scaled(np.arcsinh(values), np.arcsinh(low), np.arcsinh(high))
        apart = np.abs((binned + 1) / 2 * (self.bins - 1) - np.arange(self.bins)[:, None])
        near = self.bin_height * np.fmax(1 - apart, 0)  # 0 for NULL
        return np.vstack([np.where(is_null, 0, level), is_null, near])


class Label(Model):
    """A class, where the column lists values, and otherwise a number."""

    name: str
    column: Column

    @property
    def classes(self) -> tuple[Any, ...]:
        return self.column.values or ()

    @property
    def outputs(self) -> int:
        return len(self.classes) or 1

    def encode(self, cells: Sequence[Any]) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """The targets, and which rows have one. A number runs from -1 to 1."""
        if self.classes:
            found = positions(self.column, cells)
            return found, found >= 0
        values = scaled(numbers(self.column, cells), *ends_of(self.column))
        return values.astype(np.float32), ~np.isnan(values)

    def decode(self, outputs: Vector) -> list[Any]:
        if self.classes:
            return list(map(self.classes.__getitem__, outputs.argmax(axis=1).tolist()))
        low, high = ends_of(self.column)
        levels = np.clip(outputs[:, 0].astype(np.float64), -1, 1)
        return list(((low + high) / 2 + levels * (high - low) / 2).tolist())
