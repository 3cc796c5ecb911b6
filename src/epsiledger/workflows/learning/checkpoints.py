"""What a party keeps on disk, so that a job goes on after a crash and releases nothing twice."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from epsiledger.mechanisms.noise import Floats
from epsiledger.workflows.learning.features import Vector
from epsiledger.workflows.learning.optimisers import Memory
from epsiledger.workflows.learning.plans import TALLIES
from epsiledger.workflows.parties.disks import sync, write_durably

_ARRAYS = ("weights", "tallies", "public_tallies", "label_counts")
_MEMORY = "memory."


@dataclass(repr=False)
class State:
    """The aggregator's. It is all computed from what has been released."""

    weights: Vector
    # A row for each round, and a last for the final scores. NaN where there has been none.
    tallies: Floats
    public_tallies: Floats
    label_counts: Floats = field(default_factory=lambda: np.zeros(1))  # with the final scores
    memory: Memory = field(default_factory=dict)
    done: int = 0  # the number of the next round

    @classmethod
    def first(cls, weights: Vector, rounds: int) -> "State":
        return cls(weights, *np.full((2, rounds + 1, TALLIES), np.nan))

    def save(self, path: Path) -> None:
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        arrays |= {_MEMORY + name: each for name, each in self.memory.items()}
        write_durably(
            path, lambda draft: save_file(arrays | {"done": np.array([self.done])}, draft)
        )

    @classmethod
    def load(cls, path: Path) -> "State":
        arrays = load_file(path)
        memory = {name.removeprefix(_MEMORY): arrays[name] for name in arrays if _MEMORY in name}
        return cls(
            **{name: arrays[name] for name in _ARRAYS}, memory=memory, done=int(arrays["done"][0])
        )


class Spent:
    """The rounds that a party has begun. Each is paid for once, so it is never begun again.

    Replaying a round with the same noise would not do: rows or clients may have changed since.
    """

    def __init__(self, job_folder: Path) -> None:
        self._folder = job_folder / "spent"
        self._folder.mkdir(exist_ok=True)
        sync(job_folder)
        sync(job_folder.parent)

    @property
    def next(self) -> int:
        return 1 + max((int(each.name) for each in self._folder.iterdir()), default=-1)

    def begin(self, number: int) -> None:
        """It fails if the round was begun before, even by a process that is still running."""
        (self._folder / str(number)).touch(exist_ok=False)
        sync(self._folder)
