"""Turn a release's exact sums into its noisy table. Nothing exact goes further than this file."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, product

import numpy as np

from epsiledger.analytics_backends import limits
from epsiledger.analytics_backends.algebra.relations import Row
from epsiledger.analytics_backends.releases.measures import Kind, Measure
from epsiledger.analytics_backends.releases.reading import ExactSums
from epsiledger.analytics_backends.releases.release import BOUND_WEIGHT, KEYS_WEIGHT, Release
from epsiledger.errors import TooLarge
from epsiledger.mechanisms import quantiles
from epsiledger.mechanisms.bounds import Bound, choose_bound
from epsiledger.mechanisms.distinct import choose_distinct_bound
from epsiledger.mechanisms.keys import select_keys, threshold
from epsiledger.mechanisms.noise import Floats, Noise
from epsiledger.mechanisms.sums import (
    ClassSums,
    Estimate,
    add_noise,
    allow_for_clipping,
    clipped_totals,
)

_LARGEST = 1e99  # that a noisy value is stored as, so that it is still a clean double
# A search spreads its share over many rounds, while clipping only reweighs the people in it.
_QUANTILE_ERROR = 20


def noisy_table(release: Release, exact: ExactSums, noise: Noise) -> tuple[list[Row], list[str]]:
    """The table's rows, in the order of their keys, and the notes on how it was shaped."""
    noiser = _Noiser(release, exact, noise)
    estimates = dict(chain.from_iterable(map(noiser.estimates, range(len(release.tied)))))
    columns = [
        _stored(values * measure.unit)
        for measure in release.measures
        for values in vars(estimates[measure]).values()
    ]
    keys = [tuple(chain(*parts)) for parts in product(noiser.private_keys, *exact.public_keys)]
    return [(*key, *values) for key, *values in zip(keys, *columns, strict=True)], noiser.notes


def _stored(values: Floats) -> list[float | None]:
    clean = np.where(np.abs(values) < 1 / _LARGEST, 0.0, np.clip(values, -_LARGEST, _LARGEST))
    return [None if math.isnan(value) else value for value in clean.tolist()]


class _Noiser:
    def __init__(self, release: Release, exact: ExactSums, noise: Noise) -> None:
        self._release, self._exact, self._noise = release, exact, noise
        self._public_cells = math.prod(map(len, exact.public_keys))
        if self._public_cells > limits.CELLS:
            raise TooLarge(f"The keys make over {limits.CELLS:,} groups.", "Group by fewer.")
        self.notes: list[str] = []
        self.private_keys = self._select_keys() if release.keys.private else [()]
        self._places = {key: at * self._public_cells for at, key in enumerate(self.private_keys)}
        self._cells = len(self._places) * self._public_cells

    def _share(self, weight: float) -> Noise:
        return self._noise.share(weight / self._release.weight)

    def _select_keys(self) -> list[Row]:
        noise, most = self._share(KEYS_WEIGHT), self._release.most_keys_a_person
        candidates = list(self._exact.key_weights)
        shown = select_keys(list(self._exact.key_weights.values()), noise, most)
        room = limits.CELLS // max(self._public_cells, 1)
        labels = ", ".join(key.label for key in self._release.keys.private)
        self.notes.append(
            f"The values of {labels} were selected privately. Those with fewer than about "
            f"{math.ceil(threshold(noise, most)):,.6g} people are left out, with their rows, and "
            "more people are needed where each has several values."
            + (f" Only the {room:,} most common are kept." if len(shown) > room else "")
        )
        # Equal doubles must look alike: the sign of a zero could come from one person's row.
        keys = (
            tuple(value + 0.0 if isinstance(value, float) else value for value in candidates[at])
            for at in shown[:room]
        )
        return sorted(keys, key=lambda key: [(value is None, value) for value in key])

    def estimates(self, index: int) -> Iterator[tuple[Measure, Estimate]]:
        tied, places = self._release.tied[index], self._places
        width = 2 if tied[0].kind is Kind.QUANTILE else len(tied)
        class_sums = [
            (class_limits, places[keys] + cell, sums[:width])
            for keys, cell, class_limits, sums in self._exact.sums[index]
            if keys in places
        ]
        bounds = [self._bound(measure, class_sums) for measure in tied]
        if tied[0].kind is Kind.QUANTILE:
            yield tied[0], self._quantile(tied[0], class_sums, bounds[0])
            return
        totals = clipped_totals(class_sums, [bound.value for bound in bounds], self._cells)
        for measure, bound, total in zip(tied, bounds, totals, strict=True):
            estimate = add_noise(total, bound.value, self._share(1))
            if measure.kind is Kind.DISTINCT and self._release.chooses_bound(measure):
                yield measure, replace(estimate, high=np.full(self._cells, np.nan))
            else:
                yield measure, allow_for_clipping(estimate, bound, bounds, measure.signs)

    def _bound(self, measure: Measure, class_sums: Sequence[ClassSums]) -> Bound:
        grid = self._release.grid(measure, self._noise.mechanism)
        # The mean size of one draw, over all cells, in the norm that people are measured in.
        error = (
            0.8 * self._share(1).deviation * max(self._cells, 1) ** (1 / self._noise.mechanism.norm)
        )
        error *= _QUANTILE_ERROR if measure.kind is Kind.QUANTILE else 1
        noise = self._share(BOUND_WEIGHT)
        if not self._release.chooses_bound(measure):
            bound = Bound(grid.ceiling)
        elif measure.kind is Kind.DISTINCT:
            bound = choose_distinct_bound(class_sums, self._cells, grid, noise, error)
        else:
            people = self._exact.people[self._release.measures.index(measure)]
            bound = choose_bound(people, grid, noise, error)
        if measure.kind is not Kind.PEOPLE or self._release.keys.columns:
            self.notes.append(_clipping_note(measure, bound, self._release.chooses_bound(measure)))
        return bound

    def _quantile(
        self, measure: Measure, class_sums: Sequence[ClassSums], bound: Bound
    ) -> Estimate:
        ladder = self._exact.ladders[measure]
        counts = ((limit, cell, step, count) for limit, cell, (step, count) in class_sums)
        is_grouped = bool(self._release.keys.columns)
        search = quantiles.Search(
            counts, self._cells, ladder, measure.ends, bound.value, is_grouped
        )
        return search.quantile(measure.fraction, measure.interpolates, self._share(1))


def _clipping_note(measure: Measure, bound: Bound, was_chosen: bool) -> str:
    what = {Kind.PEOPLE: "group", Kind.DISTINCT: "value"}.get(measure.kind, "row")
    limit = f"{bound.value * measure.unit:,.6g}"
    if measure.is_count:
        limit += f" {what}" + "s" * (bound.value != 1)
    note = f"In {measure.label}, each person is clipped to {limit}"
    if not was_chosen:
        return f"{note}, by the policy's max_rows."
    if bound.is_blind:
        return (
            f"{note}, the policy's ceiling. There are too few people to choose a lower bound at "
            "this epsilon, so the noise is large: a higher epsilon or a lower max_rows would help."
        )
    if measure.kind is Kind.DISTINCT:
        return (
            f"{note}, chosen privately. Values that only heavier people have count in part, so "
            "this may be too low."
        )
    lost = bound.lost / (bound.kept + bound.lost)
    return f"{note}, chosen privately." + (
        f" That cuts about {lost:.1%} of the total." if lost >= 0.0005 else ""
    )
