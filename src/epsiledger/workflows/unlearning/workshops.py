"""What every method has to work with at one party."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from torch import nn

from epsiledger.workflows.aggregation.rounds import Aggregation
from epsiledger.workflows.learning.checkpoints import State
from epsiledger.workflows.learning.examples import Examples
from epsiledger.workflows.learning.features import Vector
from epsiledger.workflows.learning.learners import Course, Learner, usual_course
from epsiledger.workflows.learning.methods import AveragedUpdates, strategy_of
from epsiledger.workflows.learning.plans import Noises
from epsiledger.workflows.learning.rounds import Rounds, state_path
from epsiledger.workflows.parties.party import Party
from epsiledger.workflows.unlearning.history import History
from epsiledger.workflows.unlearning.plans import UnlearningPlan
from epsiledger.workflows.unlearning.preparations import PreparedPlan


@dataclass(frozen=True, repr=False)
class Workshop:
    """Weights that a method takes or gives mean something only at the aggregator."""

    party: Party
    plan: UnlearningPlan
    noises: Noises
    network: nn.Module
    first: Vector  # the weights from which training starts
    sizes: Mapping[str, float]  # of the clients that take part: declared, noised or disclosed
    remaining: Examples | None  # at a client
    erased: Examples | None
    folder: Path  # for what the new model keeps
    step: str = "forgetting"

    @property
    def is_aggregator(self) -> bool:
        return self.party.name == self.plan.aggregator

    @property
    def old_folder(self) -> Path:
        return self.party.folder_of(str(self.plan.spec.replaces))

    def old_weights(self) -> Vector:
        return State.load(state_path(self.old_folder)).weights if self.is_aggregator else self.first

    def old_history(self) -> History:
        return History(self.old_folder)

    def keeping(self, first_span: int = 0) -> Course:
        """The usual rounds, with their updates kept if the old model's were."""
        keeps, history = self.plan.training.keeps, History(self.folder)
        if keeps.type != "history":
            return usual_course
        return lambda own: partial(history.take_round, own, every=keeps.every, first=first_span)

    def train(
        self,
        plan: PreparedPlan,
        start: Vector,
        course: Course,
        averaging: type[AveragedUpdates] = AveragedUpdates,
    ) -> Vector:
        """Take the plan's rounds, while the parties that have no part in them wait."""
        with self._among(plan.aggregation.parties) as party:
            if party is None:
                return start
            strategy = strategy_of(plan, self.network, self.noises, self.sizes, averaging)
            aggregation = Aggregation(plan.aggregation, party.peers)
            rounds = Rounds(party, aggregation, State.first(start.copy(), plan.rounds))
            take_round = course(Learner(party, plan, self.noises, strategy, self.remaining, rounds))
            for number in rounds.until(plan.rounds, self.step):
                take_round(number)
            return rounds.state.weights

    @contextmanager
    def _among(self, active: Collection[str]) -> Iterator[Party | None]:
        """The others hear of each round, or they would take the aggregator to have stalled."""
        peers, aggregator = self.party.peers, self.plan.aggregator
        if peers.me not in active:
            while peers.receive(aggregator, bool):
                pass
            yield None
            return
        idle = [each for each in peers.others if each not in active and self.is_aggregator]

        def progress(step: str, done: int, of: int) -> None:
            peers.broadcast(True, idle)
            self.party.progress(step, done, of)

        yield replace(self.party, jobs_folder=self.party.folder, job=self.step, progress=progress)
        peers.broadcast(False, idle)
