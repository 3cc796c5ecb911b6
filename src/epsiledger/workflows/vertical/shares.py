"""Totals that exist only as shares, modulo 2^64, until every holder has added its noise."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from epsiledger.errors import QueryRefused
from epsiledger.mechanisms.bulk_noise import Integers, rounded_gaussian
from epsiledger.mechanisms.noise import Floats
from epsiledger.workflows.mpc.masks import ZeroShares
from epsiledger.workflows.parties.peers import Peers

Words = NDArray[np.uint64]

STEPS = 2**20  # in a unit
RING = 2**64

_LARGEST_SCORE = 2.0**30

# Between these, the steps are fine beside the noise, and no finer than floats can draw it.
_LEAST_DEVIATION, _WIDEST_DEVIATION = 2.0**-8, 2.0**20


def in_steps(values: ArrayLike) -> Words:
    """Towards zero, so that no bound is passed."""
    return (np.asarray(values, np.float64) * STEPS).astype(np.int64).view(np.uint64)


def in_ring(values: Sequence[int]) -> Words:
    return np.array([value % RING for value in values], np.uint64)


def whole_noise(shape: int | tuple[int, ...], deviation: float) -> Integers:
    """For sums of whole numbers. An exact job's deviation is 0, and gives zeros."""
    return rounded_gaussian(np.zeros(shape), deviation) if deviation else np.zeros(shape, np.int64)


def usable(deviation: float) -> float:
    if deviation > _WIDEST_DEVIATION:
        raise QueryRefused(
            "At this epsilon the noise would be over a million times any one person's part.",
            "Raise `epsilon`.",
        )
    return max(deviation, _LEAST_DEVIATION)


def summed_deviation(deviation: float, holders: int) -> float:
    """Of an opened total, where that of all the holders but one is `deviation`."""
    return deviation * math.sqrt(holders / (holders - 1))


class Opening:
    def __init__(self, peers: Peers, holders: Sequence[str]) -> None:
        self._peers, self._holders = peers, holders
        self._zeros = ZeroShares(peers, holders)

    def noised(self, share: Words, deviation: float) -> Words:
        """So that the noise which any one holder does not know has this deviation."""
        own = deviation * STEPS / math.sqrt(len(self._holders) - 1)
        return share + whole_noise(share.shape, own).view(np.uint64)

    def gather(self, receiver: str, share: Words) -> Words:
        """At the receiver, the sum of all the shares. Elsewhere, nothing of use."""
        total = share + self._zeros.draw(share.shape)
        if self._peers.me != receiver:
            self._peers.send(receiver, total)
            return total
        for holder in self._holders:
            if holder != receiver:
                total += self._peers.receive_array(holder, np.uint64, share.shape)
        return total


def from_steps(total: Words) -> Floats:
    return total.view(np.int64) / STEPS


def summed_scores(peers: Peers, scorers: Sequence[str], own: Floats) -> Floats:
    """The first gets the sum, and so sees only the others' total. They get nothing of use."""
    share = in_steps(np.clip(own, -_LARGEST_SCORE, _LARGEST_SCORE))
    return from_steps(Opening(peers, scorers).gather(scorers[0], share))
