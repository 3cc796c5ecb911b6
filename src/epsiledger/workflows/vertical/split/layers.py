"""Stacks of dense layers, which keep what each person's gradient needs."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from pydantic import FiniteFloat
from torch import Tensor, nn

from epsiledger.mechanisms.bulk_noise import noised
from epsiledger.policy.columns import Model
from epsiledger.workflows.learning.gradients import clipping_factors, squared_norms
from epsiledger.workflows.learning.optimisers import Memory, Optimiser
from epsiledger.workflows.vertical.encodings import Inputs

_ADAM = Optimiser("adam", momentum=0.5)  # with more, features and discriminator circle each other


class SavedLayer(Model):
    weights: list[list[FiniteFloat]]
    biases: list[FiniteFloat]


class NetworkPart(Model):
    inputs: Inputs | None
    bottom: list[SavedLayer]
    top: Sequence[SavedLayer] = ()
    senders: list[str]


class Stack:
    """tanh follows each layer, which also bounds the cut, except a last one that is a score."""

    def __init__(self, widths: Sequence[int], ends_in_score: bool = False) -> None:
        self.layers = [nn.Linear(ins, outs) for ins, outs in pairwise(widths)]
        self._ends_in_score = ends_in_score
        self.passes: list[tuple[Tensor, Tensor]] = []  # each layer's latest input and output
        fresh = torch.Generator().manual_seed(int(np.random.default_rng().integers(2**63)))
        for layer in self.layers:
            nn.init.xavier_normal_(layer.weight, generator=fresh)
            nn.init.zeros_(layer.bias)

    def __call__(self, flow: Tensor) -> list[Tensor]:
        """The input, and then what each layer gives."""
        flows, self.passes = [flow], []
        for layer in self.layers:
            made = layer(flows[-1])
            self.passes.append((flows[-1].detach(), made))
            flows.append(made if self._ends_in_score and layer is self.layers[-1] else made.tanh())
        return flows

    def sharpen(self, slope: float, reach: float) -> None:
        """Make the first layer's units steps of about this slope, spread from −reach to reach."""
        weight, bias = self.layers[0].weight.data, self.layers[0].bias.data
        weight *= slope / weight.norm(dim=1, keepdim=True)
        bias += slope * torch.linspace(-reach, reach, len(bias))

    def linearised(self, slopes: Tensor) -> Tensor:
        """From slopes for the outputs to those for the inputs, were no unit saturated."""
        for layer in reversed(self.layers):
            slopes = slopes @ layer.weight.detach()
        return slopes

    def saved(self) -> list[SavedLayer]:
        return [SavedLayer(weights=e.weight.tolist(), biases=e.bias.tolist()) for e in self.layers]

    @classmethod
    def loaded(cls, saved: Sequence[SavedLayer], ends_in_score: bool = False) -> Self:
        stack = cls([], ends_in_score)
        for each in saved:
            weight, bias = torch.tensor(each.weights), torch.tensor(each.biases)
            stack.layers.append(layer := nn.Linear(weight.shape[1], len(weight)))
            layer.load_state_dict({"weight": weight, "bias": bias})
        return stack


class Stepper:
    """Adam on all of one party's layers. It ignores the scale, so no batch's size is needed."""

    def __init__(self, stacks: Sequence[Stack], clip: float, deviation: float) -> None:
        self._stacks, self._clip, self._deviation = stacks, clip, deviation
        self._memory: Memory = {}

    def step(self, loss: Tensor, rates: Sequence[float]) -> None:
        """`loss` adds up a term for each person of the stacks' latest pass. Each has its rate."""
        passes = [each for stack in self._stacks for each in stack.passes]
        fed = [each for each, _ in passes]
        slopes = torch.autograd.grad(loss, [made for _, made in passes])
        if self._deviation:
            traces = zip(fed, slopes, strict=True)
            squares = torch.stack([squared_norms(x[:, None], s[:, None]) for x, s in traces]).sum(0)
            factors = clipping_factors(squares, self._clip)[:, None]
            slopes = tuple((each * factors).nan_to_num(0, 0, 0) for each in slopes)
        sums = [part for x, s in zip(fed, slopes, strict=True) for part in (s.T @ x, s.sum(0))]
        gradient = torch.cat([each.ravel() for each in sums]).numpy()
        if self._deviation:
            gradient = noised(gradient, self._deviation * self._clip).astype(np.float32)
        change = np.zeros_like(gradient)
        _ADAM.step(change, gradient, 1.0, self._memory)
        changes = iter(torch.split(torch.from_numpy(change), [each.numel() for each in sums]))
        for stack, rate in zip(self._stacks, rates, strict=True):
            for layer in stack.layers:
                for weight in (layer.weight, layer.bias):
                    weight.data.add_(next(changes).view_as(weight), alpha=rate)
