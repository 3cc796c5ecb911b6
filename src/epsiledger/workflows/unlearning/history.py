"""Each client's updates, as the aggregator keeps them: one file for each span of rounds."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from epsiledger.mechanisms.noise import Floats
from epsiledger.workflows.learning.features import Vector
from epsiledger.workflows.learning.learners import Learner
from epsiledger.workflows.learning.methods import AveragedUpdates
from epsiledger.workflows.parties.disks import write_durably

_ROUNDS, _UPDATE, _PART = "rounds", "update.", "part."


@dataclass(repr=False)
class Span:
    """The updates add up to how far the model moved in these rounds."""

    rounds: list[int] = field(default_factory=list)
    updates: dict[str, Vector] = field(default_factory=dict)
    parts: dict[str, float] = field(default_factory=dict)  # of the averages: 1 in all for a round

    def add(self, other: "Span") -> None:
        self.rounds += other.rounds
        for client, update in other.updates.items():
            self.updates[client] = self.updates.get(client, np.float32(0)) + update
            self.parts[client] = self.parts.get(client, 0) + other.parts[client]

    def of(self, clients: Collection[str]) -> "Span":
        updates = {client: own for client, own in self.updates.items() if client in clients}
        return Span(self.rounds, updates, {client: self.parts[client] for client in updates})

    def times(self, factors: Vector) -> "Span":
        return Span(self.rounds, {c: own * factors for c, own in self.updates.items()}, self.parts)

    def filled(self) -> "Span":
        """As if these had been the only clients."""
        factor = len(self.rounds) / (sum(self.parts.values()) or 1)
        parts = {client: part * factor for client, part in self.parts.items()}
        return Span(self.rounds, self.times(np.full(1, factor, np.float32)).updates, parts)

    def total(self, size: int) -> Vector:
        return sum(self.updates.values(), np.zeros(size, np.float32))


class History:
    def __init__(self, job_folder: Path) -> None:
        self.folder = job_folder / "history"

    def _path(self, number: int) -> Path:
        return self.folder / f"{number}.safetensors"

    def read(self, number: int) -> Span:
        """It is empty if a crash cost all its rounds."""
        if not self._path(number).exists():
            return Span()
        arrays = load_file(self._path(number))
        clients = sorted(name.removeprefix(_UPDATE) for name in arrays if name.startswith(_UPDATE))
        updates = {client: arrays[_UPDATE + client] for client in clients}
        parts = {client: float(arrays[_PART + client][0]) for client in clients}
        return Span(arrays[_ROUNDS].tolist(), updates, parts)

    def write(self, number: int, span: Span) -> None:
        arrays = {_ROUNDS: np.array(span.rounds, np.int64)}
        for client, update in span.updates.items():
            arrays |= {_UPDATE + client: update, _PART + client: np.array([span.parts[client]])}
        self.folder.mkdir(parents=True, exist_ok=True)
        write_durably(self._path(number), lambda draft: save_file(arrays, draft))

    def take_round(self, learner: Learner, number: int, *, every: int, first: int = 0) -> None:
        """And keep it, in the spans from `first` on."""
        if latest := watched_round(learner, number):
            span = self.read(first + number // every)
            if number not in span.rounds:  # after a crash, an exact job takes a round again
                span.add(latest)
                self.write(first + number // every, span)


def watched_round(learner: Learner, number: int) -> Span | None:
    """Take a round whose updates travel in the clear. The aggregator gets them."""
    seen: dict[str, Floats] = {}
    if not (total := learner.take_round(number, seen.__setitem__)):
        return None
    strategy, rate = learner.strategy, np.float32(learner.plan.spec.server_learning_rate)
    assert isinstance(strategy, AveragedUpdates)
    size = sum(strategy.sizes[client] for client in seen) or 1
    return Span(
        [number],
        {client: rate * strategy.share_of(own, total)[0] for client, own in seen.items()},
        {client: strategy.sizes[client] / size for client in seen},
    )
