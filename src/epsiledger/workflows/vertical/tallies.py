"""Counts of held-out people by a score that is a sum of parts, which nobody gets to see."""

import numpy as np
from numpy.typing import NDArray

from epsiledger.mechanisms.noise import Floats
from epsiledger.workflows.homomorphic.paillier.keys import KeyBits
from epsiledger.workflows.homomorphic.paillier.packing import Packing
from epsiledger.workflows.homomorphic.paillier.scheme import Paillier
from epsiledger.workflows.homomorphic.schemes import Roles, masked_ceiling
from epsiledger.workflows.mpc.masks import stream_for, stream_from
from epsiledger.workflows.parties.party import Party
from epsiledger.workflows.vertical.cohorts import Cohort
from epsiledger.workflows.vertical.designs import Design
from epsiledger.workflows.vertical.metrics import Counts
from epsiledger.workflows.vertical.shares import (
    STEPS,
    Opening,
    from_steps,
    in_ring,
    summed_deviation,
)

Levels = NDArray[np.int64]

LEVELS = 36  # that a party's part of a score is rounded to, on average over the parties


def count_sums(
    party: Party,
    design: Design,
    cohort: Cohort,
    levels: Levels,
    bins: Levels,
    deviation: float,
    key_bits: KeyBits,
) -> Counts | None:
    """At the label holder. Each holder has a level from 0 for each of `cohort.testing`, and the
    public `bins` has the bin of each sum that the levels can have. A `deviation` of 0 is exact."""
    peers, (first, computer, *_) = party.peers, design.holders
    span, people = len(bins), len(levels)
    width = 2 * span  # a circle with a stretch for each of two groups
    scheme = Paillier(Roles(peers, first, computer, party.progress), key_bits)
    opening = Opening(peers, design.holders)
    levels = _between_two(party, design, levels, width)

    def counted(groups: Levels) -> Floats:
        share = [0] * width
        if party.name == first:
            known = groups[cohort.testing]
            places = ((known * span + levels) % width).tolist()
            scheme.send_places(
                [at if group >= 0 else None for at, group in zip(places, known, strict=True)], width
            )
            share = scheme.open_tally(people, width)
        elif party.name == computer:
            share = [-each for each in scheme.return_tally((-levels % width).tolist(), width)]
        table = np.zeros((2, bins.max() + 1), np.uint64)
        np.add.at(table.T, bins, in_ring([each * STEPS for each in share]).reshape(2, span).T)
        return from_steps(opening.gather(first, opening.noised(table, deviation)))

    by_label = counted(cohort.labels)
    by_period = counted(cohort.periods) if design.period else None
    if party.name != first:
        return None
    return Counts(by_label, by_period, summed_deviation(deviation, len(design.holders)))


def traffic(design: Design, people: int, span: int, key_bits: KeyBits) -> int:
    """In bytes, for so many shared people, and so many sums that their levels can have."""
    tested, width = round(people * design.spec.held_out), 2 * span
    a_row = Packing(key_bits, masked_ceiling(tested)).plaintexts_for(width) * key_bits // 4
    return (tested + width) * a_row * (1 + bool(design.period))


def _between_two(party: Party, design: Design, levels: Levels, width: int) -> Levels:
    """Any further holder splits its levels, at random, between the first two."""
    peers, (first, second, *rest) = party.peers, design.holders
    for other in rest:
        if party.name == other:
            masks = stream_for(peers, first).words(len(levels), np.uint64) % width
            peers.send(second, (levels - masks.astype(np.int64)) % width)
        elif party.name == first:
            masks = stream_from(peers, other).words(len(levels), np.uint64) % width
            levels = levels + masks.astype(np.int64)
        elif party.name == second:
            levels = levels + peers.receive_array(other, np.int64, [len(levels)]) % width
    return levels
