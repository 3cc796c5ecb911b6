"""What a split network is told, and the noise that its price buys.

Everyone knows who is in each batch, so sampling earns nothing. In each epoch a person is in one
batch, drawn apart from everyone else's, and moves three kinds of thing:

- the label holder's sum of gradients, discriminator and all, by at most the clip;
- each partner's sum, likewise;
- their own gradient at the cut, over all partners together, by at most 1.

Each gets Gaussian noise every time, and the three share the price's μ². That is one clip of the
whole gradient, with a fixed room for each part, so that no norm has to cross the cut.

A party works out its own part's gradient, so no noise on that could hide anything from it. What
counts is what it is sent. A partner is sent only the noised gradients of the cut, which makes the
others' rows private against it, whatever it knows of its own noise. The label holder is sent the
activations, which are a disclosure; the partners' noise keeps their weights from adding to that.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Self

from pydantic import Field, model_validator
from scipy.special import ndtr, ndtri

from epsiledger.errors import QueryRefused
from epsiledger.mechanisms.costs import Price
from epsiledger.mechanisms.noise import Noise
from epsiledger.policy.columns import Model
from epsiledger.workflows.vertical.designs import Design
from epsiledger.workflows.vertical.encodings import Inputs, Knots, inputs_of
from epsiledger.workflows.vertical.models import JointModel

MOST_WEIGHTS = 2_000_000  # at one party
PRIVATE_WEIGHT, EXACT_WEIGHT = 0.5, 1.5  # under a clip, the adversary takes the label's room

_CUT_SHARE, _PARTNERS_SHARE = 0.2, 0.1

Width = Annotated[int, Field(ge=1, le=1024)]


class Stability(Model):
    layer: Annotated[int, Field(ge=0)] | None = Field(
        default=None,
        description="What the discriminator sees: 0 is the cut, then come the layers of `top`, "
        "and then the score, which is the default.",
    )
    weight: Annotated[float, Field(gt=0, le=100)] | None = Field(
        default=None,
        description=f"Of the reversed gradient, against the label's. By default {PRIVATE_WEIGHT}, "
        f"or {EXACT_WEIGHT} in an exact job.",
    )


class SplitModel(JointModel):
    bins: Knots = 6
    bottom: Annotated[tuple[Width, ...], Field(min_length=1, max_length=8)] = Field(
        default=(32,), description="Each party's layers. The last is its width at the cut."
    )
    top: Annotated[tuple[Width, ...], Field(max_length=8)] = (16,)
    epochs: Annotated[int, Field(ge=1, le=1000)] = 12
    batches: Annotated[int, Field(ge=1, le=10_000)] = Field(default=24, description="An epoch.")
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 0.02
    label_leak: Annotated[float, Field(ge=0.501, le=1)] = Field(
        default=0.6,
        description="The highest AUC with which all of a person's gradients at the cut can tell "
        "their label. At 1, an exact job's have no noise.",
    )
    stability: Stability | None = Field(default=None, description="It needs a `period`.")

    @model_validator(mode="after")
    def _check_stability(self) -> Self:
        if self.stability and not self.period:
            raise ValueError("`stability` needs a `period` for its discriminator to tell")
        if self.stability and (self.stability.layer or 0) > len(self.top) + 1:
            raise ValueError(f"`stability.layer` must be from 0 to {len(self.top) + 1}, the score")
        return self


@dataclass(frozen=True)
class Plan:
    """Public. A deviation is for one use, in units of the clip, and 0 stands for no noise."""

    spec: SplitModel
    design: Design
    inputs: dict[str, Inputs]  # of the parties that have any
    noise: Noise | None
    cut_deviation: float
    deviations: dict[str, float]  # by party

    @property
    def senders(self) -> list[str]:
        """The partners that have a bottom."""
        return [each for each in self.design.partners if each in self.inputs]

    @property
    def cut_width(self) -> int:
        return self.spec.bottom[-1]

    @property
    def label_leak(self) -> float:
        """A change of label moves a gradient by 1, or by up to 2 where it is clipped."""
        if not self.cut_deviation:
            return 1.0
        moved = (2 if self.noise else 1) * math.sqrt(self.spec.epochs) / self.cut_deviation
        return float(ndtr(moved / math.sqrt(2)))

    def bottom_of(self, party: str) -> list[int]:
        return [self.inputs[party].width, *self.spec.bottom] if party in self.inputs else []

    @property
    def top(self) -> list[int]:
        return [self.cut_width * len(self.inputs), *self.spec.top, 1]


def plan_network(spec: SplitModel, design: Design, price: Price | None) -> Plan:
    inputs = {party: own for party, own in inputs_of(design, spec.bins).items() if own.columns}
    noise, times = price.noise if price else None, math.sqrt(spec.epochs)
    # Two Gaussians that are μ apart are told apart with an AUC of Φ(μ / √2).
    allowed = math.sqrt(2) * float(ndtri(spec.label_leak))
    cut, deviations = times / allowed, dict.fromkeys(design.holders, 0.0)
    if noise:
        cut = max(2 * cut, times * noise.share(_CUT_SHARE).scale)
        partner = noise.share(_PARTNERS_SHARE / len(design.partners))
        rest = 1 - _PARTNERS_SHARE - (times * noise.scale / cut) ** 2
        deviations = dict.fromkeys(design.partners, times * partner.scale)
        deviations[design.label_holder] = times * noise.share(rest).scale
    plan = Plan(spec, design, inputs, noise, cut, deviations)
    for party in design.holders:
        stacks = [plan.bottom_of(party), plan.top if party == design.label_holder else []]
        weights = sum((a + 1) * b for each in stacks for a, b in pairwise(each))
        if weights > MOST_WEIGHTS:
            raise QueryRefused(
                f"The part of {party} would have {weights:,} weights, and may have "
                f"{MOST_WEIGHTS:,}.",
                "Narrow `bottom` and `top`, lower `bins`, or select fewer columns.",
            )
    return plan
