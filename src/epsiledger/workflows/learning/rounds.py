"""The loop over rounds, which every party runs. A strategy says what is summed in them."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from epsiledger.mechanisms.noise import Floats
from epsiledger.workflows.aggregation.grids import Grid
from epsiledger.workflows.aggregation.rounds import Aggregation, Total
from epsiledger.workflows.aggregation.star import piece_spans
from epsiledger.workflows.learning.checkpoints import Spent, State
from epsiledger.workflows.learning.features import Vector
from epsiledger.workflows.parties.party import Party
from epsiledger.workflows.parties.peers import Garbage

Watch = Callable[[str, Floats], None]  # of each client's vector, where they are summed in the clear

_Number = Annotated[int, Field(strict=True, ge=0)]


def state_path(folder: Path) -> Path:
    return folder / "state.safetensors"


def first_unspent(aggregation: Aggregation, spent: Spent | None, done: int = 0) -> int:
    """At every party, the first round from `done` on that none of them has begun."""
    own = spent.next if spent else 0
    begun = aggregation.gather(own, _Number)
    first: int = aggregation.tell(max(own, done, *begun.values()), _Number)
    if first < own:
        raise Garbage(aggregation.plan.aggregator, "a round that is not yet spent")
    return first


class Rounds:
    """They go on from where the job's last attempt stopped.

    In a charged job, a round that any party had begun is over, even if its sum was lost. An exact
    job takes such a round again, and so ends as if it had never stopped.
    """

    def __init__(self, party: Party, aggregation: Aggregation, first: State) -> None:
        self._party, self.aggregation, self._path = party, aggregation, state_path(party.folder)
        is_saved = aggregation.is_aggregator and self._path.exists()
        self.state = State.load(self._path) if is_saved else first  # only the aggregator's moves
        self._spent = Spent(party.folder) if party.terms.price else None
        self._next = first_unspent(aggregation, self._spent, self.state.done)

    def until(self, end: int, step: str = "training") -> Iterator[int]:
        """The numbers of the rounds that are left. The state is saved when the caller ends each."""
        for number in range(self._next, end):
            yield number
            self._next = self.state.done = number + 1
            if self.aggregation.is_aggregator:
                self.state.save(self._path)
                self._party.progress(step, number + 1, end)

    def sum(
        self,
        contribute: Callable[[Vector], Vector | Floats],
        size: int,
        grid: Grid,
        among: list[str],
        watch: Watch | None = None,
    ) -> Total | None:
        """Hand out the weights, and sum at the aggregator what these clients make of them.

        It spends the round, so all that a round releases must go through this one call.
        """
        if self.aggregation.tell(self._next, _Number) != self._next:
            raise Garbage(self.aggregation.plan.aggregator, "the number of the next round")
        weights = self._hand_out(among)
        if self._spent:
            self._spent.begin(self._next)
        vector = contribute(weights) if self._party.name in among else None
        return self.aggregation.sum(vector, size, grid, among, watch)

    def _hand_out(self, among: list[str]) -> Vector:
        """Only to the round's clients, so that those who sit it out cost no traffic."""
        peers, aggregation, weights = self._party.peers, self.aggregation, self.state.weights
        aggregator = aggregation.plan.aggregator
        weights = weights if aggregation.is_aggregator else np.empty_like(weights)
        takers = [each for each in among if each in aggregation.live and each != aggregator]
        for span in piece_spans(len(weights), np.float32):
            if aggregation.is_aggregator:
                peers.broadcast(weights[span], takers)
            elif peers.me in among:
                weights[span] = peers.receive_array(aggregator, np.float32, weights[span].shape)
                if not np.isfinite(weights[span]).all():
                    raise Garbage(aggregator, "finite weights")
        return weights
