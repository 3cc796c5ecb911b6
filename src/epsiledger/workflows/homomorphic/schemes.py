"""What a scheme does for a job, on integers and without error.

One party holds the key, and another computes. Of what comes back, the key holder can read the
result and nothing else. Each computation has a `send_`, a `return_` at the computer, and an `open_`
at the key holder. A `ceiling` is a public bound on the magnitude of the values and of the result.
"""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from epsiledger.workflows.inputs.batches import batches
from epsiledger.workflows.parties.party import Progress
from epsiledger.workflows.parties.peers import Garbage, Peers

Item = TypeVar("Item")
Term = tuple[str, int]  # who sends a vector, and its weight

# A mask this much longer than what it covers shows it with a chance of 2⁻⁴⁰.
MASKING_BITS = 40


@dataclass(frozen=True)
class Roles:
    peers: Peers
    key_holder: str
    computer: str
    progress: Progress

    def __post_init__(self) -> None:
        if self.key_holder == self.computer:
            raise ValueError("the party that computes must not hold the key")

    @property
    def holds_key(self) -> bool:
        return self.peers.me == self.key_holder

    @property
    def computes(self) -> bool:
        return self.peers.me == self.computer


class Scheme(ABC):
    """One party's end. Making it makes a new key, or waits for the key holder's."""

    def __init__(self, roles: Roles) -> None:
        self.roles, self._peers = roles, roles.peers

    @abstractmethod
    def send_vector(self, values: Sequence[int], ceiling: int) -> None:
        """From any party but the computer."""

    @abstractmethod
    def return_combination(
        self, terms: Sequence[Term], offsets: Sequence[int], ceiling: int
    ) -> None:
        """The offsets, plus each term's next vector times its weight."""

    @abstractmethod
    def open_combination(self, count: int, ceiling: int) -> list[int]: ...

    @abstractmethod
    def send_factors(self, values: Sequence[int]) -> None: ...

    @abstractmethod
    def return_dot(self, weights: Sequence[int], offset: int) -> None:
        """The offset, plus the sum of the key holder's factors times the weights."""

    def open_dot(self, ceiling: int) -> int:
        return self.open_combination(1, ceiling)[0]

    @abstractmethod
    def send_places(self, places: Sequence[int | None], width: int) -> None:
        """Each on a circle of that width. None counts nowhere."""

    @abstractmethod
    def return_tally(self, shifts: Sequence[int], width: int) -> list[int]:
        """Count, for each k, the places that are k past their shifts. The counts are the key
        holder's share less this one, and neither share tells anything of them."""

    @abstractmethod
    def open_tally(self, count: int, width: int) -> list[int]: ...

    def _sent_in_batches(self, items: Sequence[Item], size: int) -> Iterator[Sequence[Item]]:
        for done, batch in enumerate(batches(items, size)):
            self.roles.progress("Encrypting", done * size, len(items))
            yield batch
            self._peers.drain(self.roles.computer)
        self.roles.progress("Encrypting", len(items), len(items))

    def _within(self, values: list[int], ceiling: int) -> list[int]:
        if any(abs(value) > ceiling for value in values):
            raise Garbage(self.roles.computer, "encryptions of values within the agreed bounds")
        return values


def masks(count: int, largest: int) -> list[int]:
    """For values from 0 to `largest`."""
    bits = largest.bit_length() + MASKING_BITS
    return [secrets.randbits(bits) for _ in range(count)]


def masked_ceiling(largest: int) -> int:
    return (1 << largest.bit_length() + MASKING_BITS) + largest
