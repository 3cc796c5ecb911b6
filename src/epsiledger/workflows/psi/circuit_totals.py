"""Shares of an intersection's size and sum by KKRT, with a dealer (after Chandran et al. 2022).

The weigher learns each bin's function of its block there. The counter picks a random tag for each
bin, and sends a table that hides the tag under that function of each of its own blocks, in one of
three places that the function picks. So the weigher reads three candidates for each bin. One is
the tag if the block is shared, but all look random to it. Tags and candidates are then compared
on secret shares.
"""

from collections.abc import Iterable

import numpy as np

from epsiledger.workflows.inputs.batches import spans
from epsiledger.workflows.mpc.computation import Computation
from epsiledger.workflows.mpc.equality import one_is_zero
from epsiledger.workflows.parties.peers import Peers
from epsiledger.workflows.psi import cuckoo, kkrt, oprf
from epsiledger.workflows.psi.blocks import Positions, Words, random_words
from epsiledger.workflows.psi.cuckoo import CHOICES
from epsiledger.workflows.psi.links import Link, Size

_WORDS = 2 * CHOICES  # of a function's output: three places, and a mask for each
_BATCH = 65_536
_STEP = "Comparing secret shares"
_BYTES_TO_COMPARE, _BYTES_TO_WEIGH = 129, 32  # for a bin


def count(link: Link, dealer: str, mine: Words, theirs: int, has_values: bool) -> tuple[int, int]:
    tags = random_words(cuckoo.bin_count(theirs))
    link.send(_hints(tags, *kkrt.answer_by_bin(link, mine, theirs, _WORDS)))
    values = np.zeros_like(tags) if has_values else None
    words = np.broadcast_to(tags, (CHOICES, len(tags)))
    return _add_up(link.peers, dealer, words, values, link.batches(_STEP, len(tags), _BATCH))


def weigh(
    link: Link, dealer: str, mine: Words, values: Words | None, theirs: int
) -> tuple[int, int]:
    link.peers.send(dealer, len(mine))
    places, outputs = kkrt.ask_by_bin(link, mine, _WORDS)
    table = link.receive(np.uint64, cuckoo.bin_count(CHOICES * theirs))
    candidates = table[cuckoo.choices_from(outputs, len(table))] ^ outputs[:, CHOICES:]
    by_bin = None
    if values is not None:
        by_bin = np.zeros(len(outputs), np.uint64)
        by_bin[places] = values
    steps = link.batches(_STEP, len(outputs), _BATCH)
    return _add_up(link.peers, dealer, candidates.T, by_bin, steps)


def deal(peers: Peers, weigher: str, has_values: bool) -> None:
    bins = cuckoo.bin_count(peers.receive(weigher, Size))
    blanks = np.broadcast_to(np.uint64(0), (CHOICES, bins))
    _add_up(peers, peers.me, blanks, blanks[0] if has_values else None, spans(bins, _BATCH))


def traffic(counter: int, weigher: int, has_values: bool) -> int:
    a_bin = oprf.BYTES_A_SLOT + _BYTES_TO_COMPARE + has_values * _BYTES_TO_WEIGH
    hints = 8 * cuckoo.bin_count(CHOICES * counter)
    return oprf.SETUP_BYTES + cuckoo.bin_count(weigher) * a_bin + hints


def _hints(tags: Words, bins: Positions, outputs: Words) -> Words:
    table = random_words(cuckoo.bin_count(len(bins)))
    places = cuckoo.placed(cuckoo.choices_from(outputs, len(table)), len(table))
    choices = places // (len(table) // CHOICES)
    table[places] = tags[bins] ^ outputs[np.arange(len(bins)), CHOICES + choices]
    return table


def _add_up(
    peers: Peers, dealer: str, words: Words, values: Words | None, steps: Iterable[slice]
) -> tuple[int, int]:
    """A tag and a candidate are already shares, by XOR, of a word that is zero for a match."""
    mpc, size, total = Computation(peers, dealer), 0, 0
    for step in steps:
        matches = one_is_zero(mpc, words[:, step])
        size += int(matches.sum())
        if values is not None:
            total += int(mpc.inner_products(matches[None], values[None, step])[0, 0])
    return size, total
