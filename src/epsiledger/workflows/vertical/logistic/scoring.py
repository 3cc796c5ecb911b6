"""Each party's part of a linear model, and the sum of the parts' scores."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from pydantic import FiniteFloat, model_validator
from scipy.special import expit

from epsiledger.mechanisms.noise import Floats
from epsiledger.policy.columns import Model
from epsiledger.texts import listed
from epsiledger.workflows.parties.peers import Garbage, Peers
from epsiledger.workflows.vertical.cohorts import Cells
from epsiledger.workflows.vertical.encodings import Inputs
from epsiledger.workflows.vertical.logistic.solving import Line, places
from epsiledger.workflows.vertical.shares import summed_scores


class LinearPart(Model):
    inputs: Inputs
    weights: list[FiniteFloat]
    bias: FiniteFloat = 0.0

    @model_validator(mode="after")
    def _check_width(self) -> Self:
        if len(self.weights) != self.inputs.width:
            raise ValueError("there must be a weight for each input")
        return self

    def terms(self, columns: Cells, people: int) -> Floats:
        """Of each person's score, without the bias."""
        return np.asarray(np.einsum("ij,j", self.inputs.real(columns, people), self.weights))


def receive_floats(peers: Peers, sender: str, shape: Sequence[int]) -> Floats:
    values = peers.receive_array(sender, np.float64, shape)
    if not np.isfinite(values).all():
        raise Garbage(sender, "finite numbers")
    return values


def hand_out(peers: Peers, inputs: Mapping[str, Inputs], weights: Floats) -> Floats:
    """Sends each of the others its own, and returns this party's."""
    own = places(inputs)
    for other in own.keys() - {peers.me}:
        peers.send(other, weights[own[other]])
    return weights[own[peers.me]]


def own_part(
    peers: Peers, inputs: Mapping[str, Inputs], solver: str, line: Line | None
) -> LinearPart:
    """The solver passes the whole line, and keeps its bias."""
    own = inputs[peers.me]
    if line is None:
        return LinearPart(inputs=own, weights=receive_floats(peers, solver, [own.width]).tolist())
    weights = hand_out(peers, inputs, line.weights)
    return LinearPart(inputs=own, weights=weights.tolist(), bias=line.bias)


def joint_chances(
    peers: Peers, scorers: Sequence[str], part: LinearPart, columns: Cells, people: int
) -> Floats | None:
    total = summed_scores(peers, scorers, part.terms(columns, people) + part.bias)
    return expit(total) if peers.me == scorers[0] else None


def shown_scores(scorers: Sequence[str], whom: str) -> tuple[str, ...]:
    first, *others = scorers
    if not others:
        return ()
    return (
        f"For {whom}, {first} learns the part of the score that comes from {listed(others)}, "
        "as one number without noise. It knows the weights, so that can show the person's values.",
    )
