"""Quantiles, minima and maxima, by a noisy binary search in every cell at once.

Each round noises one number for each cell: (1 − q) times the weight at or below the midpoint,
less q times the weight above it. People are scaled as for a clipped count, so one person moves a
round's numbers by at most max(q, 1 − q) times the bound. The rounds share the noise equally.
"""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate

import numpy as np

from epsiledger.mechanisms.noise import Floats, Noise
from epsiledger.mechanisms.sums import ClassSums, Estimate, add_noise, class_scale

_FRACTION_UNITS = 2**40
_TIE = 0.001  # of a row: where a fraction falls exactly between two values, take the lower


@dataclass(frozen=True)
class Ladder:
    """Public steps that are `finest` apart near zero, and further apart in proportion away from
    it, so that loose bounds cost few rounds. Step i is at sinh(growth · i) · finest / growth."""

    finest: float
    growth: float

    @classmethod
    def for_noise(cls, finest: float, noise: Noise) -> "Ladder":
        """Steps finer than the noise can tell apart would only spread the price more thinly."""
        return cls(finest, max(2e-3 * min(noise.scale, 1) ** 2, 1e-12))

    def step_of(self, value: float) -> int:
        return round(math.asinh(value * self.growth / self.finest) / self.growth)

    def value_of(self, steps: Floats) -> Floats:
        return np.sinh(steps * self.growth) * self.finest / self.growth


class Search:
    def __init__(
        self,
        class_counts: Iterable[ClassSums],
        cells: int,
        ladder: Ladder,
        ends: tuple[float, float],
        bound: float,
        is_grouped: bool,
    ) -> None:
        """`class_counts` gives a class and a cell, with a step and how many rows are there."""
        scale_of = cache(lambda limits: class_scale(limits, [bound]))
        weights: list[defaultdict[int, int]] = [defaultdict(int) for _ in range(cells)]
        for limits, cell, sums in class_counts:
            weights[cell][sums[0]] += scale_of(limits) * sums[1]
        self._steps = [sorted(cell) for cell in weights]
        self._running = [
            [0, *accumulate(map(cell.__getitem__, steps))]
            for cell, steps in zip(weights, self._steps, strict=True)
        ]
        self._ladder, self._bound, self._is_grouped = ladder, bound, is_grouped
        # A step beyond each end lets rows that all lie at one end show that they are there.
        self._first, self._last = ladder.step_of(ends[0]) - 1, ladder.step_of(ends[1]) + 1
        self._rounds = (self._last - self._first).bit_length()

    def quantile(self, fraction: float, interpolates: bool, noise: Noise) -> Estimate:
        """Each cell's quantile, or NaN where a group shows no sign of rows."""
        half = noise.share(0.5)
        if not interpolates or self._margin(half) > _TIE:
            # An extreme must stand clear of the noise, or the search would stray into empty steps.
            clear = max(self._margin(noise), 0.5)
            return self._descend(fraction, {0.0: clear, 1.0: -clear}.get(fraction, -_TIE), noise)[0]
        # Only noise this small can tell the two rows on either side of the fraction apart.
        lower, balance = self._descend(fraction, _TIE - fraction, half)
        upper, _ = self._descend(fraction, 1 - fraction - _TIE, half)
        way = np.clip(1 - fraction - balance, 0, 1)
        between = lower.values + way * (upper.values - lower.values)
        return replace(lower, values=between, high=upper.high)

    def _margin(self, noise: Noise) -> float:
        """In rows: with 95% confidence, no round's noise exceeds this."""
        return noise.share(1 / self._rounds).exceeded_with(0.025 / self._rounds) * self._bound

    def _noisy_balances(self, steps: Floats, fraction: float, noise: Noise) -> Floats:
        share = round(fraction * _FRACTION_UNITS)
        balances = [
            running[bisect_right(held, step)] * _FRACTION_UNITS - running[-1] * share
            for running, held, step in zip(self._running, self._steps, steps.tolist(), strict=True)
        ]
        sensitivity = self._bound * max(share, _FRACTION_UNITS - share)
        return add_noise(balances, sensitivity, noise).values / _FRACTION_UNITS

    def _descend(self, fraction: float, turn: float, noise: Noise) -> tuple[Estimate, Floats]:
        """The first step whose balance reaches `turn`, and its noisy balance."""
        sure, cells = (
            max(self._margin(noise) * max(fraction, 1 - fraction), 2 * _TIE),
            len(self._steps),
        )
        low, high = np.full(cells, float(self._first)), np.full(cells, float(self._last))
        sure_low, sure_high = low, high
        balance, has_rows = np.zeros(cells), np.zeros(cells, dtype=bool)
        for _ in range(self._rounds):
            middle = (low + high) // 2
            noisy = self._noisy_balances(middle, fraction, noise.share(1 / self._rounds))
            sure_low = np.where(noisy < -sure, np.maximum(middle + 1, sure_low), sure_low)
            sure_high = np.where(noisy > sure, np.minimum(middle, sure_high), sure_high)
            has_rows |= np.abs(noisy) > sure
            reaches = noisy >= turn
            low = np.where(reaches, low, np.minimum(middle + 1, high))
            high, balance = np.where(reaches, middle, high), np.where(reaches, noisy, balance)
        is_given_anyway = not self._is_grouped and sure > 0.25  # it is not surely of no rows
        found = np.where(has_rows | is_given_anyway, low, np.nan)
        steps = found, np.minimum(sure_low, found) - 0.5, np.maximum(sure_high, found) + 0.5
        values, lowest, highest = map(self._ladder.value_of, steps)
        return Estimate(values, lowest, highest, (highest - lowest) / 2), balance
