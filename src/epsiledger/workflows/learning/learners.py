"""One party's part in the rounds of one training."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from epsiledger.errors import JobFailed
from epsiledger.workflows.aggregation.rounds import Total
from epsiledger.workflows.learning.examples import Examples
from epsiledger.workflows.learning.features import Vector
from epsiledger.workflows.learning.methods import Strategy
from epsiledger.workflows.learning.plans import Noises, TrainingPlan
from epsiledger.workflows.learning.rounds import Rounds, Watch
from epsiledger.workflows.parties.party import Party


@dataclass(frozen=True)
class Learner:
    party: Party
    plan: TrainingPlan
    noises: Noises
    strategy: Strategy
    examples: Examples | None  # at a client
    rounds: Rounds

    def take_round(self, number: int, watch: Watch | None = None) -> Total | None:
        """At the aggregator it moves the state, and gives the sum that did so."""
        plan, state = self.plan, self.rounds.state
        strategy = self.strategy.informed(self.rounds.aggregation, state.tallies[:number])

        def contribute(weights: Vector) -> Vector:
            assert self.examples is not None
            return strategy.contribute(self.party.name, self.examples, weights, number)

        grid, among = plan.grid(self.noises), plan.schedule[number]
        if total := self.rounds.sum(contribute, plan.size, grid, among, watch):
            state.tallies[number] = strategy.apply(state, total, number)
            check_finite(state.weights)
        return total


# It gives what takes the round of each number. Training that prepares to forget has its own.
Course = Callable[[Learner], Callable[[int], object]]


def usual_course(learner: Learner) -> Callable[[int], object]:
    return learner.take_round


def check_finite(weights: Vector) -> None:
    """They come from released sums alone, so to fail tells of no row."""
    if not np.isfinite(weights).all():
        raise JobFailed("The model's weights have overflowed.", "Lower the learning rate.")
