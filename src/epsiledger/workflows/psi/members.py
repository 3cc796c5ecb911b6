"""Tell two or more parties which blocks all of them have."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from epsiledger.mechanisms.streams import new_key
from epsiledger.workflows.mpc.masks import Key
from epsiledger.workflows.parties.party import Progress
from epsiledger.workflows.parties.peers import Garbage, Peers
from epsiledger.workflows.psi import ecdh, kkrt
from epsiledger.workflows.psi.blocks import Positions, Words, find, random_words
from epsiledger.workflows.psi.links import Link

Method = Literal["kkrt", "ecdh"]

_SEEK = {"kkrt": kkrt.seek, "ecdh": ecdh.seek}
_SERVE = {"kkrt": kkrt.serve, "ecdh": ecdh.serve}
_TRAFFIC = {"kkrt": kkrt.traffic, "ecdh": ecdh.traffic}


def agreed_key(peers: Peers, holders: Sequence[str]) -> bytes:
    first, *others = holders
    key: bytes = new_key() if peers.me == first else peers.receive(first, Key)
    if peers.me == first:
        peers.broadcast(key, others)
    return key


def members(
    peers: Peers, holders: Sequence[str], mine: Words, method: Method, progress: Progress
) -> Positions:
    """Where the shared blocks are among these distinct ones, in the same order at every holder.

    One holder leads. It matches what is left of its set with each of the others in turn, and then
    tells them what remains. Of two, the smaller set leads, as that takes less traffic.
    """
    first, *others = holders
    partners = others if peers.me == first else [first]
    links = [Link(peers, partner, progress) for partner in partners]
    sizes = [link.swap_sizes(len(mine)) for link in links]
    leads = peers.me == first
    if len(holders) == 2 and len(mine) != sizes[0]:
        leads = len(mine) < sizes[0]
    if not leads:
        _SERVE[method](links[0], mine, sizes[0])
        return _follow(links[0], mine)
    left = np.arange(len(mine))
    for link, size in zip(links, sizes, strict=True):
        # Padded, or the next holder would learn the size of the overlap so far.
        sought = np.concatenate([mine.take(left, axis=0), random_words(len(mine) - len(left), 2)])
        left = left[_SEEK[method](link, sought, size)[: len(left)]]
    left = left[np.argsort(mine[left, 0])]
    peers.broadcast(mine[left], partners)
    return left


def _follow(link: Link, mine: Words) -> Positions:
    places = find(link.peers.receive_array(link.other, np.uint64, (None, 2)), mine)
    if (places < 0).any() or (np.bincount(places) > 1).any():
        raise Garbage(link.other, "a list of the shared ids")
    return places


def traffic(holders: int, size: int, method: Method) -> int:
    """In bytes, if every holder has so many ids and all are shared."""
    return (holders - 1) * (_TRAFFIC[method](size, size) + 16 * size)
