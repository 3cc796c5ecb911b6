"""A party's rows as a model takes them, person by person."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from epsiledger.workflows.learning.designs import Design, Images
from epsiledger.workflows.learning.features import Columns, Encoding, Vector
from epsiledger.workflows.learning.scattering import scattered
from epsiledger.workflows.parties.held import Held, Layout

People = NDArray[np.intp]

_PIXELS_AT_ONCE, _SCATTERED_AT_ONCE = 1 << 16, 1 << 14  # to stay in the processor's cache


class Batch(NamedTuple):
    """People's rows, one person after another, each padded to the same number."""

    inputs: Tensor
    targets: Tensor
    shares: Tensor  # [people, rows]: each person's add up to 1, and padding has none


@dataclass(frozen=True, repr=False)
class Examples:
    """Private. Person number i has the rows from `starts[i]` to `starts[i + 1]`."""

    inputs: Vector
    targets: NDArray[Any]
    starts: People
    ids: tuple[Any, ...]  # of the people

    @classmethod
    def one_each(cls, inputs: Vector, targets: NDArray[Any]) -> "Examples":
        return cls(inputs, targets, np.arange(len(targets) + 1), tuple(range(len(targets))))

    @property
    def people(self) -> int:
        return len(self.ids)

    def of_people(self, people: People) -> "Examples":
        counts = np.diff(self.starts)[people]
        starts = np.concatenate([[0], np.cumsum(counts)])
        rows = np.repeat(self.starts[people] - starts[:-1], counts) + np.arange(starts[-1])
        ids = tuple(self.ids[each] for each in people)
        return Examples(self.inputs[rows], self.targets[rows], starts, ids)

    def batches(self, people: People, most_rows: int) -> Iterator[Batch]:
        """Of people with about equally many rows. Nobody is split between two."""
        if len(self.targets) == self.people:
            for first in range(0, len(people), max(most_rows, 1)):
                rows = people[first : first + max(most_rows, 1)]
                yield self._batch(rows, np.ones((len(rows), 1), np.float32))
            return
        counts = self.starts[people + 1] - self.starts[people]
        padded = 1 << np.ceil(np.log2(counts)).astype(np.intp)
        for size in np.unique(padded):
            alike, at_once = np.flatnonzero(padded == size), max(most_rows // size, 1)
            for first in range(0, len(alike), at_once):
                chosen = alike[first : first + at_once]
                own, places = counts[chosen, None], np.arange(size)
                rows = (self.starts[people[chosen], None] + np.minimum(places, own - 1)).ravel()
                yield self._batch(rows, ((places < own) / own).astype(np.float32))

    def _batch(self, rows: People, shares: Vector) -> Batch:
        parts = self.inputs.take(rows, axis=0), self.targets[rows], shares
        return Batch(*map(torch.from_numpy, parts))


def read_examples(held: Held, sql: str, design: Design, are_erased: bool = False) -> Examples:
    rows = held.erased_rows(sql) if are_erased else held.rows(sql)
    array = None
    if isinstance(images := design.inputs, Images):
        array = held.array(images.array, rows.plan, images.column)
    # A row's number is no id: it depends on the order of the source.
    is_each_row_one = not rows.plan.has_ids and rows.plan.rows_a_person == 1
    return examples_of(design, rows.columns, None if is_each_row_one else rows.people, array)


def examples_of(
    design: Design,
    columns: Columns,
    people: Sequence[Any] | None = None,
    array: NDArray[Any] | None = None,
) -> Examples:
    """Without `people`, each row is one. A row without a label or an image is left out.

    The order depends on the rows alone, and not on how a source returned them.
    """
    targets, is_usable = design.label.encode(columns[design.label.name])
    if isinstance(design.inputs, Encoding):
        cells = design.inputs.compact(columns)
    else:
        cells = np.array(columns[design.inputs.column], np.float64)[:, None]
        is_usable &= (cells[:, 0] >= 0) & (cells[:, 0] < _count_images(design.inputs, array))
    owners = np.zeros(len(targets), np.intp) if people is None else _ranks(people)
    order = _sorted_rows(owners, cells, targets)
    order = order[is_usable[order]]
    if isinstance(design.inputs, Encoding):
        inputs = design.inputs.expanded(cells[order])
    else:
        inputs = image_inputs(design, np.empty(0) if array is None else array, cells[order, 0])
    if people is None:
        return Examples.one_each(inputs, targets[order])
    firsts = np.flatnonzero(np.diff(owners[order], prepend=-1))
    ids = tuple(people[row] for row in order[firsts].tolist())
    return Examples(inputs, targets[order], np.append(firsts, len(order)), ids)


def _ranks(people: Sequence[Any]) -> People:
    """For each row, its person's place in an order that no other person can change."""
    names = {person: str(person) for person in people}  # equal ids have one, however spelled
    places = {name: at for at, name in enumerate(sorted(names.values()))}
    return np.array([places[names[person]] for person in people], np.intp)


def _sorted_rows(*columns: NDArray[Any]) -> NDArray[np.intp]:
    """Their order by their bytes. Those of big-endian numbers from 0 up sort as the numbers do."""
    rows = np.ascontiguousarray(np.column_stack(columns), ">f8")
    return np.argsort(rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel())


def holds_images(images: Images, layout: Layout) -> bool:
    """Its channels may come first, come last, or be left out where there is one."""
    channels, *sides = images.shape
    shapes = [images.shape, (*sides, channels), *[tuple(sides)] * (channels == 1)]
    return layout.shape in shapes and layout.dtype.kind in "biuf"


def _count_images(images: Images, array: NDArray[Any] | None) -> int:
    if array is None or not holds_images(images, Layout.of(array)):
        raise ValueError("the array does not hold images of the design's shape")
    return len(array)


def image_inputs(design: Design, array: NDArray[Any], numbers: NDArray[Any]) -> Vector:
    """Of the array's images with these numbers."""
    images = design.inputs
    assert isinstance(images, Images)
    inputs = np.empty((len(numbers), *design.input_shape), np.float32)
    low, high = images.bounds
    is_scattered = images.features == "scattering"
    at_once = max(
        (_SCATTERED_AT_ONCE if is_scattered else _PIXELS_AT_ONCE) // math.prod(images.shape), 1
    )
    for first in range(0, len(numbers), at_once):
        pixels = array[numbers[first : first + at_once].astype(np.intp)].astype(np.float32)
        if pixels.ndim == 4 and pixels.shape[1:] != images.shape:
            pixels = pixels.transpose(0, 3, 1, 2)
        if array.dtype.kind == "f":
            pixels[np.isnan(pixels)] = low
        np.clip(pixels, low, high, out=pixels)
        pixels -= low
        pixels /= high - low
        made = pixels.reshape(-1, *images.shape)
        if is_scattered:
            made = scattered(torch.from_numpy(made)).numpy()
        inputs[first : first + at_once] = made
    return inputs
