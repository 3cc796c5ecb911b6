"""Masks that cancel out across the parties, from a key for each pair of them."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from epsiledger.mechanisms.streams import KEY_BYTES, Stream, new_key
from epsiledger.workflows.parties.peers import Peers

Key = Annotated[bytes, Field(strict=True, min_length=KEY_BYTES, max_length=KEY_BYTES)]


def stream_for(peers: Peers, other: str) -> Stream:
    """One that the other party gets from `stream_from`."""
    key = new_key()
    peers.send(other, key)
    return Stream(key)


def stream_from(peers: Peers, other: str) -> Stream:
    return Stream(peers.receive(other, Key))


def paired_streams(peers: Peers, holders: Sequence[str]) -> tuple[list[Stream], list[Stream]]:
    """Those whose words this party adds, and those that it subtracts. Each is added by one party
    and subtracted by one other, so a masked value is uniform unless all the others collude."""
    place = holders.index(peers.me)
    added = [stream_for(peers, later) for later in holders[place + 1 :]]
    return added, [stream_from(peers, earlier) for earlier in holders[:place]]


class ZeroShares:
    """Random words at each holder, whose sum is zero modulo 2^64. All must draw alike."""

    def __init__(self, peers: Peers, holders: Sequence[str]) -> None:
        is_holder = peers.me in holders
        self._added, self._subtracted = paired_streams(peers, holders) if is_holder else ([], [])

    def draw(self, shape: tuple[int, ...]) -> NDArray[np.uint64]:
        shares = np.zeros(shape, np.uint64)
        for stream in self._added:
            shares += stream.words(shape, np.uint64)
        for stream in self._subtracted:
            shares -= stream.words(shape, np.uint64)
        return shares
