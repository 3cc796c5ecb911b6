"""What each id adds to an intersection's sum, in whole steps."""

import math
from dataclasses import dataclass, replace

import numpy as np

from epsiledger.mechanisms.bounds import Grid, choose_bound, noisy_histogram
from epsiledger.mechanisms.costs import as_written
from epsiledger.mechanisms.noise import Floats, Noise
from epsiledger.workflows.inputs.layouts import power_of_ten_from
from epsiledger.workflows.parties.held import Rows
from epsiledger.workflows.psi.blocks import Words
from epsiledger.workflows.psi.ids import Ids

# The most steps in the bound, as bits. Noise must leave a float the precision to reach every step,
# and either way the sum of `MOST_IDS` values must fit 63 bits.
NOISY_BITS, EXACT_BITS = 23, 39
_GRID_UNITS = 2**24  # in the ceiling, of which a chosen bound is at least one


@dataclass(frozen=True)
class Weights:
    column: str
    bound: float  # of one person's total, to either side of zero
    bits: int
    rows_a_person: int = 1
    is_open: bool = False  # the bound is only a ceiling, under which one is to be chosen
    lost_at_most: float = 0.0  # of all the weigher's totals, to a bound that was chosen

    @property
    def step(self) -> float:
        """A power of ten, so that decimals stay exact."""
        return float(power_of_ten_from(self.bound / 2**self.bits))

    def total(self, steps: int) -> float:
        return float(steps * as_written(self.step))

    @property
    def most_steps(self) -> int:
        return math.ceil(self.bound / self.step)

    def chosen_for(self, rows: Rows, noise: Noise, sum_noise: Noise) -> "Weights":
        """The bound that a query of all these people would choose. A person is in one bin of the
        histogram, so `noise` pays for all that the choice shows."""
        unit, grid = self.bound / _GRID_UNITS, Grid(1, _GRID_UNITS, self.rows_a_person)
        sizes, people = np.unique(np.abs(self._totals(rows)) / unit, return_counts=True)
        histogram = noisy_histogram(dict(zip(sizes, people, strict=True)), grid, noise)
        found = choose_bound(histogram, grid, noise.mechanism, math.sqrt(2) * sum_noise.deviation)
        return self.under(found.value * unit, found.lost_at_most * unit)

    def under(self, bound: float, lost_at_most: float) -> "Weights":
        return replace(self, bound=bound, is_open=False, lost_at_most=lost_at_most)

    def _totals(self, rows: Rows) -> Floats:
        totals = np.bincount(rows.person_numbers, np.nan_to_num(rows.numbers(self.column)))
        return np.asarray(totals, np.float64)

    def of(self, rows: Rows, ids: Ids) -> Words:
        """Each person's total is clipped, and then each id's, as people may share an id. So
        someone moves the sum by at most `most_steps`, with their own values or by being the match
        of those who share their id."""
        people, totals = rows.person_numbers, self._totals(rows)
        steps = np.rint(np.clip(totals, -self.bound, self.bound) / self.step).astype(np.int64)
        id_of_people = np.empty(len(steps), np.intp)
        id_of_people[people] = ids.of_rows
        by_id = np.zeros(len(ids.texts) + 1, np.int64)  # the last is for blank ids
        np.add.at(by_id, id_of_people, steps)
        return np.clip(by_id[:-1], -self.most_steps, self.most_steps).view(np.uint64)
