"""Training at one party, between two aggregations."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from torch import nn

from epsiledger.mechanisms.bulk_noise import noised, poisson_sample
from epsiledger.mechanisms.noise import Floats
from epsiledger.workflows.learning.examples import Examples, People
from epsiledger.workflows.learning.features import Vector
from epsiledger.workflows.learning.gradients import clipped_sum, mean_gradient
from epsiledger.workflows.learning.networks import seeded, set_weights
from epsiledger.workflows.learning.optimisers import Memory, Optimiser
from epsiledger.workflows.learning.plans import TALLIES

# A vector of norm 1 gives this much of its square to the tallies, and the rest to the weights.
_TALLIES_SHARE = 0.04
_FOR_TALLIES, _FOR_WEIGHTS = math.sqrt(_TALLIES_SHARE), math.sqrt(1 - _TALLIES_SHARE)


def joined(change: Vector, tallies: Floats, unit: float) -> Vector:
    """One vector, whose norm is at most 1 if `change`'s is at most `unit` and the tallies' 1."""
    vector = np.empty(len(change) + TALLIES, np.float32)
    np.multiply(change, _FOR_WEIGHTS / unit, out=vector[:-TALLIES])
    vector[-TALLIES:] = tallies * _FOR_TALLIES
    return vector


def parted(vector: NDArray[np.floating], unit: float) -> tuple[Vector, Floats]:
    change = np.multiply(vector[:-TALLIES], unit / _FOR_WEIGHTS, dtype=np.float32)
    return change, vector[-TALLIES:].astype(np.float64) / _FOR_TALLIES


def tallies_deviation(deviation: float) -> float:
    """Of each of the parted tallies, where the joined vector had noise of this deviation."""
    return deviation / _FOR_TALLIES


def sampled_sum(network: nn.Module, examples: Examples, rate: float, clip: float) -> Vector:
    """Clipped gradients and tallies of a secret Poisson sample, joined, and not yet noised."""
    people = poisson_sample(examples.people, rate)
    return joined(*clipped_sum(network, examples, people, clip), clip)


@dataclass(frozen=True)
class Descent:
    steps: int
    rate: float
    optimiser: Optimiser
    proximal: float = 0.0  # FedProx's pull back to the start (Li et al. 2020)

    def run(
        self, network: nn.Module, start: Vector, gradient: Callable[[], tuple[Vector, Floats]]
    ) -> tuple[Vector, Floats]:
        """The weights that it ends at, and the steps' tallies together."""
        weights, tallies = start.copy(), np.zeros(TALLIES)
        memory: Memory = {}
        for _ in range(self.steps):
            set_weights(network, weights)
            slope, counted = gradient()
            if self.proximal:
                slope += self.proximal * (weights - start)
            self.optimiser.step(weights, slope, self.rate, memory)
            tallies += counted
        return weights, tallies


def train_exactly(
    network: nn.Module,
    start: Vector,
    examples: Examples,
    descent: Descent,
    batch_size: int,
    seed: Sequence[int],
) -> tuple[Vector, Floats]:
    """Without noise, and the same for the same seed. The tallies are for one average person."""
    size, generator = min(batch_size, examples.people), np.random.default_rng(seed)

    def batches() -> Iterator[People]:
        while True:
            order = generator.permutation(examples.people)
            for at in range(0, examples.people - size + 1, max(size, 1)):
                yield order[at : at + size]

    drawn = batches()
    with seeded(int(generator.integers(2**63))), np.errstate(all="ignore"):
        weights, tallies = descent.run(
            network, start, lambda: mean_gradient(network, examples, next(drawn))
        )
    return weights, tallies / (descent.steps * max(size, 1))


def train_privately(
    network: nn.Module,
    start: Vector,
    examples: Examples,
    descent: Descent,
    *,
    rate: float,
    clip: float,
    deviation: float,
    people: float,
) -> tuple[Vector, Floats]:
    """DP-SGD with all its noise, so both results may be shown to anyone. `people` is a declared or
    noised count of them. The tallies are for one average person."""

    def gradient() -> tuple[Vector, Floats]:
        released = noised(sampled_sum(network, examples, rate, clip), deviation)
        slope, tallies = parted(released, clip / (rate * people))
        return slope, tallies / (rate * people)

    weights, tallies = descent.run(network, start, gradient)
    return weights, tallies / descent.steps
