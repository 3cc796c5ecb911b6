"""A release: rows that each belong to one person, their keys, and the measures across people."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from epsiledger.analytics_backends.algebra.expressions import Column
from epsiledger.analytics_backends.algebra.relations import Relation
from epsiledger.analytics_backends.releases.keys import Keys
from epsiledger.analytics_backends.releases.measures import Kind, Measure, Noisy
from epsiledger.mechanisms.bounds import Grid
from epsiledger.mechanisms.keys import MOST_KEYS_A_PERSON
from epsiledger.mechanisms.noise import Mechanism

# How a query's price is divided: each part gets its weight over the sum of all of them.
BOUND_WEIGHT = 0.3
KEYS_WEIGHT = 1.5

_FINEST_BOUND = 2**-24  # of the largest value of one row


@dataclass(frozen=True, eq=False)
class Release:
    rows: Relation
    person: Column
    rows_a_person: int
    keys: Keys
    noisy: Mapping[Measure, Noisy]
    tied: tuple[tuple[Measure, ...], ...]

    @cached_property
    def measures(self) -> list[Measure]:
        return list(self.noisy)

    @property
    def columns(self) -> tuple[Column, ...]:
        """Those of its noisy table."""
        measured = (column for each in self.noisy.values() for column in vars(each).values())
        return (*self.keys.columns, *measured)

    @property
    def cells_a_person(self) -> int:
        cells = self.rows_a_person if self.keys.private else self.keys.public_cells
        return max(min(cells, self.rows_a_person), 1)

    @property
    def most_keys_a_person(self) -> int:
        return min(self.rows_a_person, MOST_KEYS_A_PERSON)

    def grid(self, measure: Measure, mechanism: Mechanism) -> Grid:
        """The candidates for its bound, in its units."""
        if measure.kind is Kind.PEOPLE:
            return Grid(1, self.cells_a_person ** (1 / mechanism.norm))
        floor = max(measure.largest * _FINEST_BOUND, 1)
        return Grid(floor, float(measure.largest * self.rows_a_person))

    def chooses_bound(self, measure: Measure) -> bool:
        return self.grid(measure, Mechanism.LAPLACE).offers_choice

    @property
    def weight(self) -> float:
        bounds = sum(map(self.chooses_bound, self.measures))
        return len(self.measures) + BOUND_WEIGHT * bounds + KEYS_WEIGHT * bool(self.keys.private)
