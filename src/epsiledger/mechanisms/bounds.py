"""Choose a clipping bound privately, from a noisy histogram of people by their norm.

The bins are public, empty ones included, and a person is in at most one, so the histogram has
sensitivity 1 in every norm. All that follows the noise is post-processing: it decides accuracy,
never privacy.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from epsiledger.mechanisms.noise import Floats, Mechanism, Noise

_BINS_PAST_CEILING = 12  # never chosen; they show how much the ceiling itself clips
_TYPICAL_PLACE = 0.44  # of a norm, between the edges of its bin
_TYPICAL_FILL = 0.9  # of the bound, by a person who is scaled down
_TAIL_DECAY = 0.3  # assumed from bin to bin, past the last one that stands out from the noise
_UNSEEN_PEOPLE = 1.5  # deviations of the noise, presumed at the ceiling where nobody stands out
_EXACT_MAX_ROWS = 16  # up to this, an owner is presumed to know that nobody has more


@dataclass(frozen=True)
class Grid:
    """The bounds to choose from: the powers of two from `floor`, then `ceiling`."""

    floor: float
    ceiling: float
    rows: int = 1  # the ceiling is this many of the largest row

    @cached_property
    def candidates(self) -> Floats:
        powers = 2.0 ** np.arange(math.floor(math.log2(self.floor)), math.log2(self.ceiling))
        return np.append(powers[powers < self.ceiling], self.ceiling)

    @cached_property
    def edges(self) -> Floats:
        return np.append(self.candidates, self.ceiling * 2.0 ** np.arange(1, _BINS_PAST_CEILING))

    @property
    def fallback(self) -> float:
        """Halfway, on a log scale, from one row to the ceiling."""
        return float(
            self.candidates[np.searchsorted(self.candidates, self.ceiling / self.rows**0.5)]
        )

    @property
    def offers_choice(self) -> bool:
        return len(self.candidates) > 1


@dataclass(frozen=True)
class Bound:
    """A clipping bound, with estimates of the norms that it keeps and cuts, summed over people."""

    value: float
    kept: float = 1.0
    lost: float = 0.0
    lost_at_most: float = 0.0  # allows for heavy people too few to stand out from the noise
    is_blind: bool = False  # there were too few people to choose by
    is_ceiling: bool = False


@dataclass(frozen=True)
class Histogram:
    """Noisy counts of people in a grid's bins. Once paid for, it serves any later choice."""

    counts: tuple[float, ...]
    strength: float


def noisy_histogram(
    people: Mapping[float, int], grid: Grid, noise: Noise, earlier: Histogram | None = None
) -> Histogram:
    """`people` counts people by an upper limit of their norm."""
    counts = np.zeros(len(grid.edges))
    bins = np.minimum(np.searchsorted(grid.edges, list(people)), len(counts) - 1)
    np.add.at(counts, bins, list(people.values()))
    noisy, strength = noise.add(counts), noise.strength
    if earlier and earlier.strength:
        strength = math.hypot(strength, earlier.strength)
        noisy += (earlier.strength / strength) ** 2 * (np.array(earlier.counts) - noisy)
    return Histogram(tuple(noisy.tolist()), strength)


def choose_bound(
    histogram: Histogram, grid: Grid, mechanism: Mechanism, error_a_unit: float
) -> Bound:
    """Take the bound with the least estimated sum of clipping and noise.

    `error_a_unit` is the noise that the answer gets for each unit of the bound.
    """
    edges, noisy = grid.edges, np.array(histogram.counts)
    noise = Noise(mechanism, histogram.strength)
    seen = np.where(_occupied(noisy, noise), np.maximum(noisy, 0), 0)
    if not seen.any():
        # The ceiling would drown a small group in noise. The interval allows for it all the same.
        hidden = _UNSEEN_PEOPLE * noise.deviation * (grid.ceiling - grid.fallback)
        return Bound(grid.fallback, lost_at_most=hidden, is_blind=True)
    top = int(np.flatnonzero(seen)[-1])
    tail = np.zeros(len(edges))
    possible = len(edges) if grid.rows > _EXACT_MAX_ROWS else len(grid.candidates)
    unseen = possible - top - 1
    tail[top + 1 : top + 1 + max(unseen, 0)] = _TAIL_DECAY ** np.arange(unseen)
    next_count = noisy[top + 1] if unseen > 0 else 0.0
    likely = min(max(next_count, noise.deviation / 2), seen[top])
    at_most = max(next_count, 0) + noise.deviation

    norms = edges - (1 - _TYPICAL_PLACE) * np.diff(edges, prepend=edges[0] / 2)
    bounds = grid.candidates[:, None]
    excess = np.where(edges > bounds, norms - _TYPICAL_FILL * bounds, 0)
    best = int(np.argmin(excess @ (seen + likely * tail) + error_a_unit * grid.candidates))
    bound = float(grid.candidates[best])
    return Bound(
        bound,
        kept=float(seen @ np.minimum(norms, bound)),
        lost=float(excess[best] @ seen),
        lost_at_most=float(excess[best] @ (1.5 * seen + at_most * tail)),
        is_ceiling=bound == grid.ceiling,
    )


def _occupied(noisy: Floats, noise: Noise) -> Floats:
    """Which bins hold people. A bin far from the others needs strong evidence, since believing
    in it multiplies the noise; one next to an occupied bin needs little."""
    occupied = noisy > max(noise.exceeded_with(1e-6), 0.5)
    if not occupied.any():
        runs = np.convolve(noisy, np.ones(3), "same")
        middle = int(np.argmax(runs))
        if runs[middle] > max(math.sqrt(3) * noise.exceeded_with(5e-4), 0.5):
            start = max(middle - 1, 0)
            occupied[start + int(np.argmax(noisy[start : middle + 2]))] = True
    plausible = noisy > max(noise.exceeded_with(0.05), 0.5)
    for _ in noisy:
        grown = occupied | (plausible & (np.convolve(occupied, np.ones(3), "same") > 0))
        if (grown == occupied).all():
            break
        occupied = grown
    return occupied.astype(np.float64)
