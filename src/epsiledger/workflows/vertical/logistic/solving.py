"""Weights from moments. It is all post-processing."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from epsiledger.mechanisms.noise import Floats
from epsiledger.workflows.vertical.encodings import Inputs
from epsiledger.workflows.vertical.logistic.moments import Moments

# Noise moves the scatter's eigenvalues by up to 2√inputs deviations. This much of that is added.
_RIDGE_FOR_NOISE = 1.2
_MOST_EXPLAINED = 0.9  # of the targets' variance
_LEAST_VARIANCE = 1e-9


@dataclass(frozen=True, repr=False)
class Line:
    weights: Floats
    bias: float


class Solver:
    def __init__(self, moments: Moments, inputs: Mapping[str, Inputs], l2: float) -> None:
        self.moments, self._inputs = moments, inputs
        values, vectors = np.linalg.eigh(moments.scatter)
        self._scatter = vectors * np.maximum(values, 0) @ vectors.T
        self._spread = moments.rate * (1 - moments.rate)
        # Levels are penalised as if standardised, or the policy's bounds would decide the fit.
        variances = np.maximum(np.diag(self._scatter) / moments.people, _LEAST_VARIANCE)
        has_bins = any(each.bins for each in inputs.values())
        self.penalties = l2 * (np.ones(len(values)) if has_bins else variances)
        for_noise = _RIDGE_FOR_NOISE * moments.deviation * math.sqrt(len(values))
        self._curvature = self._scatter + np.diag(self.penalties / self._spread + for_noise)

    def step(self, slopes: Floats) -> Floats:
        """The direction of Newton's step from the model that gives everyone the same chance."""
        return np.asarray(np.linalg.solve(self._curvature, slopes), np.float64)

    def chances(self) -> Line:
        """The least-squares fit of the targets."""
        weights = self.step(self.moments.leanings)
        return Line(weights, self.moments.rate - float(weights @ self.moments.means))

    def log_odds(self) -> Line:
        """That fit, stretched as if each label's scores were normal with one variance."""
        moments, weights = self.moments, self.chances().weights
        rate, spread = moments.rate, self._spread
        shared = float(weights @ moments.leanings) / moments.people
        variance = max(float(weights @ self._scatter @ weights) / moments.people, shared / 4, 1e-12)
        gap = shared / spread  # between the labels' mean scores
        slope = gap / max(variance - gap * shared, (1 - _MOST_EXPLAINED) * variance)
        midpoint = float(weights @ moments.means) + gap * (0.5 - rate)
        return Line(slope * weights, float(logit(rate)) - slope * midpoint)

    def spread(self, line: Line) -> tuple[dict[str, float], dict[str, float], float]:
        """The mean and the deviation of each party's part of a score, and the whole's deviation."""
        weights, own = line.weights, places(self._inputs)
        return (
            {party: float(weights[at] @ self.moments.means[at]) for party, at in own.items()},
            {party: self._deviation(line, at) for party, at in own.items()},
            self._deviation(line, slice(None)),
        )

    def importance(self, line: Line) -> dict[str, list[float]]:
        """The deviation of each column's term in the score."""
        return {
            party: [
                self._deviation(line, slice(own.start + at.start, own.start + at.stop))
                for at in self._inputs[party].spans()
            ]
            for party, own in places(self._inputs).items()
        }

    def _deviation(self, line: Line, inputs: slice) -> float:
        weights, scatter = line.weights[inputs], self._scatter[inputs, inputs]
        return math.sqrt(max(weights @ scatter @ weights / self.moments.people, 0))


def places(inputs: Mapping[str, Inputs]) -> dict[str, slice]:
    """Of each party's weights among them all."""
    ends = np.cumsum([0, *(each.width for each in inputs.values())]).tolist()
    return dict(zip(inputs, map(slice, ends, ends[1:]), strict=True))
