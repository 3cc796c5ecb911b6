"""The noisy size and sum of two parties' intersection, whose members nobody learns.

The `weigher` has the values, if any, and the `counter` is the other. One person moves each
party's number of ids by at most 1, the intersection's size by 1 and its sum by `most_steps`,
even with rows at both. Everything that a party sees of the other is random, or one of these:

- How many ids the other has, plus the other's padding. All messages' sizes follow from the two
  padded numbers, so the gateway sees both, and both are paid for.
- The size and the sum, plus noise from each party. Either party's noise is all that the price
  asks, so it does not help to know one's own.
- Where the spec has no `clip`, the one that the weigher chose from a noisy histogram of its own.
- By ECDH, the counter sees the size plus the weigher's noise first, as a number of matches. That
  noise is the same draw as in the result, which the counter could have worked out anyway.
"""

from dataclasses import dataclass

import numpy as np

from epsiledger.mechanisms.noise import Noise
from epsiledger.mechanisms.padding import Padding, whole_draw
from epsiledger.workflows.parties.party import Progress
from epsiledger.workflows.parties.peers import Peers
from epsiledger.workflows.psi import blinded_totals, circuit_totals
from epsiledger.workflows.psi.blocks import Words, random_words, stretched
from epsiledger.workflows.psi.ids import digests
from epsiledger.workflows.psi.links import Link
from epsiledger.workflows.psi.members import agreed_key

_FOR_EACH_SET, _FOR_SIZE_BESIDE_SUM, _FOR_CLIP = 0.05, 0.15, 0.1


@dataclass(frozen=True)
class Shares:
    """How a price is spent."""

    each_set: Padding
    size: Padding
    sum: Noise | None
    clip: Noise | None = None  # for choosing it

    @classmethod
    def of(cls, paid: Noise, has_sum: bool, chooses_clip: bool = False) -> "Shares":
        def padding(fraction: float) -> Padding:  # each party draws two
            return Padding(Noise(paid.mechanism, paid.share(fraction).strength, paid.tail / 4))

        left = 1 - 2 * _FOR_EACH_SET
        if not has_sum:
            return cls(padding(_FOR_EACH_SET), padding(left), None)
        for_sum = paid.share(left - _FOR_SIZE_BESIDE_SUM - _FOR_CLIP * chooses_clip)
        for_clip = paid.share(_FOR_CLIP) if chooses_clip else None
        return cls(padding(_FOR_EACH_SET), padding(_FOR_SIZE_BESIDE_SUM), for_sum, for_clip)

    @property
    def most_dummies(self) -> int:
        return 2 * (self.each_set.reach + self.size.reach)


@dataclass(frozen=True)
class Totals:
    """One run, as all its parties agree on it."""

    counter: str
    weigher: str
    dealer: str | None  # with one it uses KKRT, and without one ECDH
    most_steps: int | None  # None if there is no sum
    shares: Shares | None  # None if it is exact

    def run(
        self, peers: Peers, ids: list[str], values: Words | None, progress: Progress
    ) -> tuple[int, int]:
        """At the counter and at the weigher: the size, and the sum in steps."""
        weighs = peers.me == self.weigher
        link = Link(peers, self.counter if weighs else self.weigher, progress)
        key = agreed_key(peers, (self.counter, self.weigher))
        shares = self.shares
        reach, drawn = (shares.size.reach, shares.size.dummies()) if shares else (0, 0)
        parts = [digests(ids, key), random_words(shares.each_set.dummies() if shares else 0, 2)]
        if not self.dealer:
            parts += _dummies(key, 2 * reach, drawn if weighs else 2 * reach)
        mine = np.concatenate(parts)
        if values is not None:
            values = np.pad(values, (0, len(mine) - len(values)))
        size, total = self._shared(link, mine, values, link.swap_sizes(len(mine)))
        if self.dealer or not weighs:  # or the dummies that matched have added it
            size += drawn
        if shares and shares.sum and self.most_steps:
            total += whole_draw(shares.sum, self.most_steps)
        own = np.array([(size - reach) % 2**64, total % 2**64], np.uint64)
        link.send(own)
        size, total = (own + link.receive(np.uint64, 2)).view(np.int64).tolist()
        return size, total

    def _shared(
        self, link: Link, mine: Words, values: Words | None, theirs: int
    ) -> tuple[int, int]:
        weighs, has_values = link.other == self.counter, self.most_steps is not None
        if self.dealer and weighs:
            return circuit_totals.weigh(link, self.dealer, mine, values, theirs)
        if self.dealer:
            return circuit_totals.count(link, self.dealer, mine, theirs, has_values)
        if weighs:
            return blinded_totals.weigh(link, mine, values, theirs)
        return blinded_totals.count(link, mine, theirs, has_values)

    def traffic(self, ids: int) -> int:
        """In bytes, if each party has so many."""
        padded = ids + (self.shares.most_dummies // 2 if self.shares else 0)
        traffic = circuit_totals.traffic if self.dealer else blinded_totals.traffic
        return traffic(padded, padded, self.most_steps is not None)


def _dummies(key: bytes, count: int, matching: int) -> list[Words]:
    """The first so many of a list that both parties know, and the rest random."""
    numbers = np.arange(matching, dtype=np.uint64).repeat(2).reshape(-1, 2)
    return [stretched(key, numbers, 1), random_words(count - matching, 2)]
