"""Turn a release's exact sums into noisy pieces. Nothing exact goes further than this file."""

import math
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import chain, product

import numpy as np

from epsiledger.analytics_backends import limits
from epsiledger.analytics_backends.algebra.relations import Row
from epsiledger.analytics_backends.releases import notes
from epsiledger.analytics_backends.releases.measures import Kind, Measure
from epsiledger.analytics_backends.releases.pieces import Measured, Piece, as_columns, storable
from epsiledger.analytics_backends.releases.purchases import Part, Purchase
from epsiledger.analytics_backends.releases.reading import ExactSums
from epsiledger.mechanisms import quantiles
from epsiledger.mechanisms.bounds import FIRST_LOOK, Bound, Histogram, choose_bound, noisy_histogram
from epsiledger.mechanisms.distinct import choose_distinct_bound
from epsiledger.mechanisms.keys import select_keys, threshold
from epsiledger.mechanisms.noise import Mechanism, Noise
from epsiledger.mechanisms.sums import (
    ClassSums,
    Estimate,
    add_noise,
    allow_for_clipping,
    clipped_totals,
    pooled,
)

# A search spreads its share over many rounds, while clipping only reweighs the people in it.
_QUANTILE_ERROR = 20
_ROUNDED_DOWN = 1 - 1e-13


@dataclass(frozen=True)
class Terms:
    """What holds for every draw of one charge."""

    stretch: float  # times each planned strength, so that together they come to what was paid
    tail: float  # for each selection of keys
    epsilon: float  # that the query asked for
    now: datetime


class Noiser:
    def __init__(self, purchase: Purchase, exact: ExactSums, terms: Terms) -> None:
        self._purchase, self._release = purchase, purchase.release
        self._exact, self._terms = exact, terms
        public_cells = math.prod(map(len, exact.public_keys))
        self._notes = [*purchase.key_notes, *notes.on_moving_times(self._release.shape)]
        private = self._select_keys(public_cells) if purchase.key_strength else purchase.known_keys
        self._places = {key: at * public_cells for at, key in enumerate(private)}
        combined = product(private, *map(storable, exact.public_keys))
        self._cells = [tuple(chain(*parts)) for parts in combined]

    def pieces(self) -> list[Piece]:
        parts = self._purchase.parts
        pieces = [self._part(at, part) for at, part in enumerate(parts)]
        return pieces or [self._piece({}, 0.0, self._terms.now)]

    def _noise(self, strength: float) -> Noise:
        return Noise(self._purchase.mechanism, strength * self._terms.stretch, self._terms.tail)

    def _select_keys(self, public_cells: int) -> list[Row]:
        noise, most = self._noise(self._purchase.key_strength), self._release.most_keys_a_person
        candidates = list(self._exact.key_weights)
        shown = select_keys(list(self._exact.key_weights.values()), noise, most)
        room = limits.CELLS // max(public_cells, 1)
        kept = room if len(shown) > room else None
        self._notes.append(notes.on_selection(self._release.keys, threshold(noise, most), kept))
        keys = (candidates[at] for at in shown[:room])
        return sorted(keys, key=lambda key: [(value is None, value) for value in key])

    def _piece(self, measured: dict[str, Measured], strength: float, as_of: datetime) -> Piece:
        purchase = self._purchase
        key_strength = purchase.known_key_strength or self._noise(purchase.key_strength).strength
        about = self._release.about(
            measured, purchase.mechanism, strength, key_strength, self._terms.epsilon
        )
        return Piece(
            id=uuid.uuid4().hex,
            about=about.model_copy(update={"ranges": self._release.shape.ranges}),
            cells=self._cells,
            measured=measured,
            notes=tuple(self._notes),
            as_of=as_of,
        )

    def _part(self, index: int, part: Part) -> Piece:
        places = self._places
        class_sums = [
            (class_limits, places[keys] + cell, sums)
            for keys, cell, class_limits, sums in self._exact.sums[index]
            if keys in places
        ]
        names = list(map(self._release.name, part.measures))
        learned = [self._histogram(measure, part) for measure in part.measures]
        histograms, noise = [each for each, _ in learned], self._noise(part.strength)
        # What the bounds did not need goes to the values.
        spared = noise.total(each for _, each in learned) / len(names) ** (1 / noise.mechanism.norm)
        noise = replace(noise, strength=noise.total([noise.strength, spared]) * _ROUNDED_DOWN)
        if part.earlier and part.keeps_bounds:
            bounds = [part.earlier.measured[name].bound for name in names]
        else:
            pairs = zip(part.measures, histograms, strict=True)
            bounds = [self._bound(*pair, part, class_sums, noise) for pair in pairs]
        estimates = self._estimates(part.measures, class_sums, bounds, noise)
        strength, as_of = noise.strength, self._terms.now
        if part.earlier:
            if both := self._pooled(estimates, bounds, part.earlier, names):
                estimates, as_of = both, part.earlier.as_of
            strength = math.hypot(strength, part.earlier.about.strength)
        measured = {
            name: Measured(
                columns=as_columns(self._finished(measure, estimate, bound, bounds)),
                bound=bound,
                histogram=histogram,
                note=notes.on_clipping(self._release, measure, bound),
            )
            for name, measure, estimate, bound, histogram in zip(
                names, part.measures, estimates, bounds, histograms, strict=True
            )
        }
        return self._piece(measured, strength, as_of)

    def _pooled(
        self, estimates: list[Estimate], bounds: list[Bound], earlier: Piece, names: list[str]
    ) -> list[Estimate] | None:
        """Bounds and keys are chosen anew only where the earlier draw had over twice the noise.
        Leaving it out then adds at most 16%, which the better bounds and keys make up for."""
        aligned = earlier.in_order(self._cells)
        before = [aligned.measured[name] for name in names] if aligned else []
        if [each.bound.value for each in before] != [bound.value for bound in bounds]:
            return None
        return list(map(pooled, estimates, (each.estimate for each in before)))

    def _histogram(self, measure: Measure, part: Part) -> tuple[Histogram | None, float]:
        """With the strength that it was allowed and did not use."""
        known = part.histograms.get(measure)
        if measure not in part.bound_strengths or measure.kind is Kind.DISTINCT:
            return known, 0.0
        people = self._exact.people[self._release.measures.index(measure)]
        grid = self._release.grid(measure, self._purchase.mechanism)
        allowed = self._noise(part.bound_strengths[measure])
        first, rest = allowed.share(FIRST_LOOK), allowed.share(1 - FIRST_LOOK)
        glimpse = noisy_histogram(people, grid, first, known)
        if glimpse.is_clear(allowed.mechanism):
            return glimpse, rest.strength
        return noisy_histogram(people, grid, rest, glimpse), 0.0

    def _bound(
        self,
        measure: Measure,
        histogram: Histogram | None,
        part: Part,
        class_sums: Sequence[ClassSums],
        noise: Noise,
    ) -> Bound:
        mechanism, cells = self._purchase.mechanism, max(len(self._cells), 1)
        grid = self._release.grid(measure, mechanism)
        # The noise over all cells, in the norm that people are measured in. Clipping in L2 cuts
        # more of a total than of the norm, but less than if everyone were in every cell.
        error = 0.7 * noise.deviation * cells ** (1 if mechanism is Mechanism.LAPLACE else 0.75)
        if histogram:
            error *= _QUANTILE_ERROR if measure.kind is Kind.QUANTILE else 1
            return choose_bound(histogram, grid, mechanism, error)
        if measure in part.bound_strengths:
            allowed = self._noise(part.bound_strengths[measure])
            return choose_distinct_bound(class_sums, cells, grid, allowed, error)
        return Bound(grid.ceiling)

    def _estimates(
        self,
        measures: Sequence[Measure],
        class_sums: Sequence[ClassSums],
        bounds: Sequence[Bound],
        noise: Noise,
    ) -> list[Estimate]:
        first, cells = measures[0], len(self._cells)
        if first.kind is Kind.QUANTILE:
            ladder, is_grouped = self._exact.ladders[first], bool(self._release.keys.columns)
            search = quantiles.Search(
                class_sums, cells, ladder, first.ends, bounds[0].value, is_grouped
            )
            return [search.quantile(first.fraction, first.interpolates, noise)]
        totals = clipped_totals(class_sums, [bound.value for bound in bounds], cells)
        pairs = zip(totals, bounds, strict=True)
        return [add_noise(total, bound.value, noise) for total, bound in pairs]

    def _finished(
        self, measure: Measure, estimate: Estimate, bound: Bound, tied: Sequence[Bound]
    ) -> Estimate:
        if measure.kind is Kind.QUANTILE:
            return estimate
        if measure.kind is Kind.DISTINCT and self._release.chooses_bound(measure):
            return replace(estimate, high=np.full(len(self._cells), np.nan))
        return allow_for_clipping(estimate, bound, tied, measure.signs)
