"""Sums over people of products of columns that different parties hold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from epsiledger.mechanisms.costs import Price
from epsiledger.mechanisms.joint_noise import RingNoise
from epsiledger.workflows.inputs.batches import spans
from epsiledger.workflows.inputs.vectors import EXACTLY_SHOWN, Lineup
from epsiledger.workflows.mpc.computation import Computation
from epsiledger.workflows.mpc.dealing import ASSUMPTION, DEALER_LEARNS
from epsiledger.workflows.mpc.rings import LARGEST, Words, as_words
from epsiledger.workflows.parties.party import Party
from epsiledger.workflows.terms import Terms

_IDS_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class Totals:
    values: list[int]
    margins: list[float]  # half of each 95% interval, or zeros


def room_for_a_person(lineup: Lineup) -> int:
    """The largest product, of which one for every id and the noise still fit in the ring."""
    return LARGEST // 2 // len(lineup.ids)


def batches(party: Party, lineup: Lineup) -> Iterator[slice]:
    """Places of ids, few enough at a time to keep memory flat."""
    size = len(lineup.ids)
    for span in spans(size, _IDS_AT_ONCE):
        party.progress("Multiplying", span.start, size)
        yield span


def release(mpc: Computation, totals: Words, noises: Sequence[RingNoise]) -> Totals:
    """Each holder adds its noise to its shares before they are opened."""
    if not noises:
        return Totals(mpc.reveal(totals).tolist(), [0.0] * len(totals))
    coarse = mpc.truncate(totals, [noise.shift for noise in noises])
    if not mpc.is_dealer:
        coarse = coarse + as_words(np.array([noise.draw() for noise in noises]))
    opened = zip(mpc.reveal(coarse).tolist(), noises, strict=True)
    return Totals([value << noise.shift for value, noise in opened], [n.margin for n in noises])


def product_terms(
    summary: str, totals: str, price: Price | None, lineup: Lineup, dealer: str, words: int
) -> Terms:
    """`totals` says what is opened, and `words` how many are sent for each id."""
    shown = f"{totals}, {'with noise' if price else 'exactly'}"
    learned = f"Only {shown}. It does not learn who is at another party."
    exposed = f"Every party with a dataset learns {shown}. {EXACTLY_SHOWN}"
    return Terms(
        summary=summary,
        price=price,
        released=f"The answer, which is worked out from {shown}.",
        learns=dict.fromkeys(lineup.sql, learned if price else exposed) | {dealer: DEALER_LEARNS},
        disclosures=() if price else (exposed,),
        assumptions=(ASSUMPTION.format(dealer),),
        bytes=8 * words * len(lineup.ids),
    )
