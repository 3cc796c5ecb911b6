"""A party's columns as a model's inputs. Only the policy shapes them."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator

from epsiledger.mechanisms.bulk_noise import Integers
from epsiledger.workflows.inputs.batches import spans
from epsiledger.workflows.learning.features import Bins, Encoding, Vector
from epsiledger.workflows.vertical.cohorts import Cells
from epsiledger.workflows.vertical.designs import Design

_PEOPLE_AT_ONCE = 8192


def _none_or_several(bins: int) -> int:
    if bins == 1:
        raise ValueError("one bin tells nobody apart: give 0 for a straight line, or at least 2")
    return bins


Knots = Annotated[Bins, AfterValidator(_none_or_several)]


class Inputs(Encoding):
    """With bins, a number is only its nearness to them, and without, only its level.

    So for each column a row has inputs whose magnitudes add up to at most 1, and few are not zero.
    """

    @property
    def unit(self) -> int:
        """The whole number that stands for 1. A level needs finer steps than a nearness."""
        return 2**6 if self.bins else 2**14

    @property
    def width(self) -> int:
        return int(self._is_kept.sum())

    def spans(self) -> Iterator[slice]:
        """Of each column's inputs."""
        start = 0
        for name, column in self.columns.items():
            stop = start + len(self.names_of(name)) - (not column.values and self.bins > 0)
            yield slice(start, stop)
            start = stop

    def whole(self, cells: Cells, people: int) -> Integers:
        return (self.real(cells, people) * self.unit).astype(np.int64)

    def real(self, cells: Cells, people: int) -> Vector:
        """Cut towards zero to whole units, which keeps the bound."""
        found = np.empty((people, self.width), np.float32)
        for span in spans(people if self.columns else 0, _PEOPLE_AT_ONCE):
            encoded = self.encode({name: cells[name][span] for name in self.columns})
            found[span] = np.trunc(encoded[:, self._is_kept] * self.unit) / self.unit
        return found

    @property
    def _is_kept(self) -> NDArray[np.bool_]:
        return np.array(
            [
                bool(at or column.values or not self.bins)
                for name, column in self.columns.items()
                for at in range(len(self.names_of(name)))
            ],
            bool,
        )


def inputs_of(design: Design, bins: int) -> dict[str, Inputs]:
    return {party: Inputs(columns=own, bins=bins) for party, own in design.features.items()}
