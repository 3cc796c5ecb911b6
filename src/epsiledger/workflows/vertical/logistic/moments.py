"""The sums over people of the products of all their inputs, wherever those are held.

A person's joined row is x = (1, inputs) and a target t within ±`target_weight`. Each of the N
columns of x, counting the 1, has inputs of norm at most 1. What is opened is the upper triangle of
Σ x xᵀ, to which a person adds a squared norm of (‖x‖⁴ + Σ xⱼ⁴) / 2 ≤ (N² + N) / 2, and Σ t x, to
which they add at most N·`target_weight`². So the bound holds for the whole row, across all parties,
without any clipping. There is one release, and no sampling.

Two different parties each add the whole of the noise to each sum, the first before the second
sees it. So the sums stay private against any one party, which knows its own draws.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from epsiledger.errors import QueryRefused
from epsiledger.mechanisms.bulk_noise import Integers
from epsiledger.mechanisms.noise import Floats, Noise
from epsiledger.workflows.parties.peers import Peers
from epsiledger.workflows.vertical.encodings import Inputs
from epsiledger.workflows.vertical.logistic.products import Multiplier, Product, with_noise

MOST_INPUTS = 2000

_LEADING = 2  # the target and the 1, which come before the first party's inputs
_WIDEST_STEPS = 2**40


@dataclass(frozen=True, repr=False)
class Moments:
    people: float
    means: Floats
    scatter: Floats  # sums of products of the centred inputs
    rate: float  # the mean target, from 0 to 1
    leanings: Floats  # sums of the centred inputs times the target
    deviation: float  # of the noise in each sum of two inputs


@dataclass(frozen=True)
class Plan:
    """Public. The first party has the targets."""

    inputs: Mapping[str, Inputs]
    noise: Noise | None
    target_share: float  # of the noise's strength, roughly, that goes to the sums with the target

    def __post_init__(self) -> None:
        if (width := sum(each.width for each in self.inputs.values())) > MOST_INPUTS:
            raise QueryRefused(
                f"These columns make {width:,} inputs, and the model takes {MOST_INPUTS:,}.",
                "Select fewer columns, or ones with fewer values, or lower `bins`.",
            )
        if self.steps > _WIDEST_STEPS:
            raise QueryRefused("At this epsilon the noise would drown the model.", "Raise it.")

    @property
    def first(self) -> str:
        return next(iter(self.inputs))

    @property
    def unit(self) -> int:
        return self.inputs[self.first].unit

    @property
    def columns(self) -> int:
        return 1 + sum(len(each.columns) for each in self.inputs.values())

    @property
    def target_weight(self) -> int:
        odds = self.target_share / (1 - self.target_share)
        return math.ceil(math.sqrt(odds * (self.columns + 1) / 2)) if self.noise else 1

    @property
    def sensitivity(self) -> float:
        return math.sqrt(self.columns * ((self.columns + 1) / 2 + self.target_weight**2))

    @property
    def steps(self) -> float:
        """The deviation of one party's draw, in whole numbers."""
        return self.sensitivity * self.unit**2 * self.noise.scale if self.noise else 0.0

    @property
    def deviation(self) -> float:
        """Of both draws, in the inputs' units."""
        return math.sqrt(2) * self.steps / self.unit**2

    @property
    def widths(self) -> dict[str, int]:
        """Of the rows of each party that has any."""
        found = {party: each.width for party, each in self.inputs.items()}
        found[self.first] += _LEADING
        return {party: width for party, width in found.items() if width}

    def products(self) -> list[Product]:
        """Each party multiplies with those after it."""
        widths, largest = list(self.widths.items()), self.target_weight * self.unit**2
        return [
            Product(owner, width, dict(widths[at + 1 :]), largest, self.steps)
            for at, (owner, width) in enumerate(widths)
        ]

    def leading(self, targets: Floats, inputs: Integers) -> Integers:
        """The first party's rows. Targets are clamped to run from 0 to 1."""
        centred = (2 * np.clip(targets, 0, 1) - 1) * self.target_weight * self.unit
        ones = np.full(len(inputs), self.unit)
        return np.column_stack([centred.astype(np.int64), ones, inputs])

    def traffic(self, people: int, key_bits: int) -> int:
        ciphertexts = sum(
            each.packing(key_bits, people).plaintexts_for(each.owner_width)
            * (people * len(each.widths) + sum(each.widths.values()))
            for each in self.products()
        )
        return ciphertexts * key_bits // 4 + 8 * sum(self.widths.values()) ** 2


def open_moments(multiplier: Multiplier, plan: Plan, rows: Integers, reader: str) -> Moments | None:
    """Every party calls it, and the reader gets them."""
    peers, widths, strips = multiplier.peers, plan.widths, []
    for product in plan.products():
        owner, width = product.owner, product.owner_width
        crossed = multiplier.multiply(product, rows)
        square = own_square(peers, plan, owner, rows)
        if peers.me == owner:
            strip = np.hstack([square, *crossed.values()])
            if owner != reader:
                peers.send(reader, strip)
        elif peers.me == reader:
            shape = (width, width + sum(product.widths.values()))
            strip = peers.receive_array(owner, np.int64, shape)
        if peers.me == reader:
            strips.append(np.pad(strip, ((0, 0), (sum(widths.values()) - strip.shape[1], 0))))
    return moments_from(plan, np.vstack(strips)) if peers.me == reader else None


def own_square(peers: Peers, plan: Plan, owner: str, rows: Integers) -> Integers:
    """The owner gets the upper triangle of its own sums, with its noise and another party's."""
    square = np.zeros((plan.widths[owner],) * 2, np.int64)
    second = next(name for name in peers.names if name != owner)
    if peers.me == owner:
        sparse = csr_array(rows)
        square = (sparse.T @ sparse).toarray()
        if owner == plan.first:
            square[0, 0] = 0  # the targets' own square is not paid for
        square = with_noise(np.triu(square), plan.steps)
        if plan.noise:
            peers.send(second, square)
            square = peers.receive_array(second, np.int64, square.shape)
    elif peers.me == second and plan.noise:
        sent = peers.receive_array(owner, np.int64, square.shape)
        peers.send(owner, with_noise(sent, plan.steps))
    return square


def moments_from(plan: Plan, upper: Integers) -> Moments:
    sums = (np.triu(upper) + np.triu(upper, 1).T) / plan.unit**2
    people = max(sums[1, 1], plan.deviation, 1)
    means = sums[1, _LEADING:] / people
    targets = sums[0] / (2 * plan.target_weight)
    return Moments(
        people=people,
        means=means,
        scatter=sums[_LEADING:, _LEADING:] - people * np.outer(means, means),
        rate=float(np.clip(targets[1] / people + 0.5, 0.5 / (people + 1), 1 - 0.5 / (people + 1))),
        leanings=targets[_LEADING:] - targets[1] * means,
        deviation=plan.deviation,
    )
