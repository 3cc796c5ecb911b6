"""A query's result, column by column. Numbers stay in arrays until someone asks for a cell."""

from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from epsiledger.analytics_backends.algebra.relations import Row


class Numbers(Sequence[Any]):
    """It reads as a tuple of Python's numbers and None would, whether or not it holds a NULL. So
    nothing that is made of one person's cells can depend on another's."""

    def __init__(self, values: NDArray[Any], is_null: NDArray[np.bool_]) -> None:
        self._values, self._is_null = values, is_null

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice | np.ndarray):
            return Numbers(self._values[at], self._is_null[at])
        return None if self._is_null[at] else self._values.item(at)

    def __iter__(self) -> Iterator[Any]:
        return iter(_cells(self._values, self._is_null))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if dtype is None or np.dtype(dtype).kind != "f":
            return np.array(list(self), dtype)
        floats = self._values.astype(dtype)
        floats[self._is_null] = np.nan
        return floats


def _cells(values: NDArray[Any], is_null: NDArray[np.bool_]) -> list[Any]:
    cells = values.astype(object)
    cells[is_null] = None
    return list(cells.tolist())


def from_array(column: NDArray[Any]) -> Sequence[Any]:
    """Of numbers or of objects, which are masked where they are NULL."""
    parts = np.ma.getdata(column), np.ma.getmaskarray(column)
    return _cells(*parts) if column.dtype == object else Numbers(*parts)


def from_rows(rows: Sequence[Row], width: int) -> list[Sequence[Any]]:
    return [list(map(itemgetter(at), rows)) for at in range(width)]


def picked(cells: Sequence[Any], at: NDArray[np.intp]) -> Sequence[Any]:
    return cells[at] if isinstance(cells, Numbers) else [cells[place] for place in at.tolist()]
