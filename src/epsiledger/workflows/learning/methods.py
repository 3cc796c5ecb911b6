"""What a client adds to a round's sum, and how that sum moves the model."""

import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Annotated, Protocol, Self

import numpy as np
from pydantic import Field
from torch import nn

from epsiledger.mechanisms.noise import Floats
from epsiledger.workflows.aggregation.rounds import Aggregation, Total
from epsiledger.workflows.learning import local
from epsiledger.workflows.learning.checkpoints import State
from epsiledger.workflows.learning.examples import Examples
from epsiledger.workflows.learning.features import Vector
from epsiledger.workflows.learning.networks import set_weights
from epsiledger.workflows.learning.optimisers import Optimiser
from epsiledger.workflows.learning.plans import Method, Noises, TrainingPlan
from epsiledger.workflows.learning.tallies import people_in

_ROUNDS_COUNTED = 20  # whose noised counts give the size of a usual sample

Count = Annotated[float, Field(ge=0, le=1e200)]  # of people


class Strategy(Protocol):
    def informed(self, aggregation: Aggregation, earlier: Floats) -> Self:
        """At every party, for a round: with what the aggregator makes of the earlier tallies."""

    def contribute(self, client: str, examples: Examples, weights: Vector, number: int) -> Vector:
        """At a client, in the round of that number."""

    def apply(self, state: State, total: Total, number: int) -> Floats:
        """At the aggregator. It moves the state's weights, and gives the round's tallies."""

    @property
    def tally_deviation(self) -> float:
        """Of the noise on each of those."""


@dataclass(frozen=True)
class SharedGradients:
    """People add up to the sum, so each party weighs as much as it has people, untold."""

    plan: TrainingPlan
    network: nn.Module
    noises: Noises
    people: float = 0.0  # in a usual sample, by the noised counts so far

    def informed(self, aggregation: Aggregation, earlier: Floats) -> Self:
        return replace(self, people=aggregation.tell(_usual_people(earlier), Count))

    @property
    def _signal(self) -> float | None:
        plan = self.plan
        return plan.signal(self.people, plan.grid(self.noises).deviation(plan.clients_a_round))

    def contribute(self, client: str, examples: Examples, weights: Vector, number: int) -> Vector:
        rate, clip = self.plan.spec.sample_rate, self.plan.clip(self._signal)
        set_weights(self.network, weights)
        return local.sampled_sum(self.network, examples, rate, clip)

    def apply(self, state: State, total: Total, number: int) -> Floats:
        gradient, tallies = local.parted(total.values, self.plan.clip(self._signal))
        people = _usual_people(np.vstack([state.tallies[:number], tallies]))
        # Where noise drowns the count, it must not blow the step up.
        gradient /= max(people, self.tally_deviation, 1)
        rate = self.plan.learning_rate(number, self._signal)
        self.plan.optimiser.step(state.weights, gradient, rate, state.memory)
        return tallies

    @property
    def tally_deviation(self) -> float:
        return _summed_deviation(self.plan, self.noises)


def _usual_people(tallies: Floats) -> float:
    taken = tallies[~np.isnan(tallies[:, 0])][-_ROUNDS_COUNTED:]
    return max(people_in(taken.mean(0)), 0.0) if len(taken) else 0.0


def _summed_deviation(plan: TrainingPlan, noises: Noises) -> float:
    return local.tallies_deviation(plan.grid(noises).deviation(plan.clients_a_round))


@dataclass(frozen=True)
class AveragedUpdates:
    """FedAvg, with FedProx at the clients and momentum at the aggregator (Hsu et al. 2019)."""

    plan: TrainingPlan
    network: nn.Module
    noises: Noises
    sizes: Mapping[str, float]  # declared, noised or disclosed

    def informed(self, aggregation: Aggregation, earlier: Floats) -> Self:
        return self

    @property
    def signal(self) -> float | None:
        """Of the clients' steps together. Each adds its own noise."""
        plan, drawn = self.plan, self.plan.clients_a_round
        people = fmean(self.sizes.values()) * drawn * plan.spec.sample_rate
        return plan.signal(people, self.noises.noise_multiplier * math.sqrt(drawn))

    def _weight(self, client: str) -> float:
        return self.sizes[client] / (max(self.sizes.values()) or 1)

    def descent(self, examples: Examples, weights: Vector, number: int) -> local.Descent:
        """The steps that a client takes from these weights, in the round of that number."""
        plan, rate = self.plan, self.plan.learning_rate(number, self.signal)
        return local.Descent(plan.local_steps, rate, plan.optimiser, plan.spec.proximal)

    def train(
        self, client: str, examples: Examples, weights: Vector, number: int
    ) -> tuple[Vector, Floats]:
        """The client's new weights, and its tallies for an average person."""
        plan, spec, descent = self.plan, self.plan.spec, self.descent(examples, weights, number)
        if plan.method is not Method.LOCAL_GRADIENTS:
            seed = (spec.seed, number, zlib.crc32(client.encode()))
            return local.train_exactly(
                self.network, weights, examples, descent, spec.batch_size, seed
            )
        return local.train_privately(
            self.network,
            weights,
            examples,
            descent,
            rate=spec.sample_rate,
            clip=plan.clip(self.signal),
            deviation=self.noises.noise_multiplier,
            people=self.sizes[client],
        )

    def contribute(self, client: str, examples: Examples, weights: Vector, number: int) -> Vector:
        trained, tallies = self.train(client, examples, weights, number)
        change, bound = np.nan_to_num(trained - weights, posinf=0, neginf=0), self.plan.update_bound
        if self.plan.method is Method.CLIPPED_UPDATES:
            change *= bound / max(float(np.linalg.norm(change.astype(np.float64))), bound)
            return local.joined(change, tallies, bound) * (self._weight(client) * (1 - 1e-5))
        np.clip(change, -bound, bound, out=change)
        return local.joined(change, tallies, bound) * self._weight(client)

    def share_of(self, values: Floats, total: Total) -> tuple[Vector, Floats]:
        """What these values, which are the total's or a client's, add to the average update."""
        weight = sum(map(self._weight, total.clients))
        return local.parted(values, self.plan.update_bound / (weight or 1))

    def apply(self, state: State, total: Total, number: int) -> Floats:
        spec, (change, tallies) = self.plan.spec, self.share_of(total.values, total)
        server = Optimiser(momentum=self.plan.server_momentum)
        server.step(state.weights, -change, spec.server_learning_rate, state.memory)
        return tallies

    @property
    def tally_deviation(self) -> float:
        plan, summed = self.plan, _summed_deviation(self.plan, self.noises)
        if plan.method is not Method.LOCAL_GRADIENTS:
            return summed
        each = self.noises.noise_multiplier / (plan.spec.sample_rate * max(self.sizes.values()))
        stepped = local.tallies_deviation(each) * math.sqrt(plan.clients_a_round / plan.local_steps)
        return math.hypot(stepped, summed)  # the sum adds only its rounding


def strategy_of(
    plan: TrainingPlan,
    network: nn.Module,
    noises: Noises,
    sizes: Mapping[str, float],
    averaging: type[AveragedUpdates] = AveragedUpdates,
) -> Strategy:
    if plan.method is Method.SHARED_GRADIENTS:
        return SharedGradients(plan, network, noises)
    return averaging(
        plan, network, noises, {each: sizes[each] for each in plan.aggregation.clients}
    )
