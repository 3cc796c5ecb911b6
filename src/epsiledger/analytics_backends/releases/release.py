"""A release: rows that each belong to one person, their keys, and the measures across people."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from epsiledger.analytics_backends.algebra.expressions import TRUE, Column
from epsiledger.analytics_backends.algebra.relations import Relation, Shipped, releases_in
from epsiledger.analytics_backends.inference.facts import Facts
from epsiledger.analytics_backends.releases.keys import Keys
from epsiledger.analytics_backends.releases.measures import Kind, Measure, Noisy
from epsiledger.analytics_backends.releases.pieces import About, Measured, Piece
from epsiledger.analytics_backends.releases.shapes import Shape, fingerprint
from epsiledger.mechanisms.bounds import Grid
from epsiledger.mechanisms.keys import MOST_KEYS_A_PERSON
from epsiledger.mechanisms.noise import Mechanism

# How a query's price is divided: each part gets its weight over the sum of all of them.
BOUND_WEIGHT = 0.3
KEYS_WEIGHT = 0.7

_FINEST_BOUND = 2**-24  # of the largest value of one row


@dataclass(frozen=True, eq=False)
class Release:
    rows: Relation
    person: Column
    rows_a_person: int
    keys: Keys
    noisy: Mapping[Measure, Noisy]
    tied: tuple[tuple[Measure, ...], ...]
    shape: Shape
    facts: Facts

    @cached_property
    def stages(self) -> list[int]:
        """The numbers of the earlier releases whose noisy values it is read with."""
        shipped = (part.local for part in self.rows.walk() if isinstance(part, Shipped))
        return sorted({number for local in shipped for number in releases_in(local)})

    @cached_property
    def key_names(self) -> tuple[str, ...]:
        return tuple(map(self.shape.name, self.keys.columns))

    @cached_property
    def private_names(self) -> frozenset[str]:
        return frozenset(self.key_names[: len(self.keys.private)])

    @cached_property
    def _measure_names(self) -> dict[Measure, str]:
        return {
            each: fingerprint(self.shape.name(each.value), replace(each, value=TRUE, label=""))
            for each in self.noisy
        }

    def name(self, measure: Measure) -> str:
        return self._measure_names[measure]

    @cached_property
    def outline(self) -> str:
        """Equal for releases of the same groups of the same rows."""
        return fingerprint(self.shape.base, sorted(self.shape.conditions), sorted(self.key_names))

    @cached_property
    def identity(self) -> str:
        """Equal for releases whose noisy tables are laid out alike."""
        tied = [[self.name(measure) for measure in group] for group in self.tied]
        return fingerprint(self.outline, self.key_names, list(self._measure_names.values()), tied)

    def covers(self, other: "Release") -> bool:
        """Whether its noisy table holds all of the other's."""
        groups = [set(map(self.name, group)) for group in self.tied]
        return (
            (self.outline, self.private_names) == (other.outline, other.private_names)
            and Counter(map(other.name, other.measures)) <= Counter(map(self.name, self.measures))
            and all(any(set(map(other.name, tied)) <= own for own in groups) for tied in other.tied)
        )

    def columns_within(self, covering: "Release") -> tuple[Column, ...]:
        """Its own columns, laid out as the noisy table of a release that covers it."""
        own = self._named_columns()
        laid_out = []
        for name, theirs in covering._named_columns():
            at = next((at for at, (its, _) in enumerate(own) if its == name), None)
            laid_out += [Column(c.label, c.type) for c in theirs] if at is None else own.pop(at)[1]
        return tuple(laid_out)

    def _named_columns(self) -> list[tuple[str, list[Column]]]:
        keys = [(name, [key]) for name, key in zip(self.key_names, self.keys.columns, strict=True)]
        return keys + [(self.name(m), list(vars(each).values())) for m, each in self.noisy.items()]

    def about(
        self,
        measures: Iterable[str],
        mechanism: Mechanism,
        strength: float,
        key_strength: float,
        epsilon: float,
    ) -> About:
        straying = (key for each in self.keys.public if each.has_strays for key in each.keys)
        return About(
            conditions=frozenset(self.shape.conditions),
            keys=self.key_names,
            private_keys=self.private_names,
            stray_keys=frozenset(map(self.shape.name, straying)),
            measures=frozenset(measures),
            mechanism=mechanism,
            strength=strength,
            key_strength=key_strength,
            epsilon=epsilon,
        )

    def measured(self, measure: Measure, pieces: Sequence[Piece]) -> Measured:
        """From the most precise piece that also has all that the measure is tied to."""
        (tied,) = (set(map(self.name, group)) for group in self.tied if measure in group)
        holders = (piece for piece in pieces if tied <= piece.about.measures)
        return max(holders, key=lambda piece: piece.about.strength).measured[self.name(measure)]

    @cached_property
    def measures(self) -> list[Measure]:
        return list(self.noisy)

    @property
    def cells_a_person(self) -> int:
        cells = self.rows_a_person if self.keys.private else self.keys.public_cells
        return max(min(cells, self.rows_a_person), 1)

    @property
    def most_keys_a_person(self) -> int:
        return min(self.rows_a_person, MOST_KEYS_A_PERSON)

    def grid(self, measure: Measure, mechanism: Mechanism) -> Grid:
        """The candidates for its bound, in its units."""
        return self._grids[mechanism][measure]

    @cached_property
    def _grids(self) -> dict[Mechanism, dict[Measure, Grid]]:
        return {each: {m: self._new_grid(m, each) for m in self.noisy} for each in Mechanism}

    def _new_grid(self, measure: Measure, mechanism: Mechanism) -> Grid:
        if measure.kind is Kind.PEOPLE:
            return Grid(1, self.cells_a_person ** (1 / mechanism.norm))
        floor = max(measure.largest * _FINEST_BOUND, 1)
        return Grid(floor, float(measure.largest * self.rows_a_person), self.rows_a_person)

    def chooses_bound(self, measure: Measure) -> bool:
        return self.grid(measure, Mechanism.LAPLACE).offers_choice

    @cached_property
    def weight(self) -> float:
        bounds = sum(map(self.chooses_bound, self.measures))
        return len(self.measures) + BOUND_WEIGHT * bounds + KEYS_WEIGHT * bool(self.keys.private)
