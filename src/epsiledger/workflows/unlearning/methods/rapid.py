"""Retraining from scratch in fewer rounds, by Newton steps (Liu et al. 2022).

The Hessian is taken to be the diagonal of the empirical Fisher matrix, which is the mean of
people's squared gradients. Each client keeps a running average of its own.
"""

from dataclasses import dataclass, field

import numpy as np
import torch

from epsiledger.mechanisms.bulk_noise import noised, poisson_sample
from epsiledger.workflows.learning.examples import Examples, People
from epsiledger.workflows.learning.features import Vector
from epsiledger.workflows.learning.gradients import clipping_factors, squared_norms, traces_of
from epsiledger.workflows.learning.local import Descent
from epsiledger.workflows.learning.methods import AveragedUpdates
from epsiledger.workflows.learning.networks import BuiltIn, rows_at_once, set_weights
from epsiledger.workflows.learning.optimisers import Memory, Optimiser
from epsiledger.workflows.learning.tuning import usual_rate
from epsiledger.workflows.unlearning.workshops import Workshop

_SAMPLE = 256  # people, in an exact job
_DECAY = 0.5  # of the running average, in each round
_DAMPING = 0.1  # of the typical curvature
_FORMED_AT_ONCE = 1 << 24


def retrain_rapidly(shop: Workshop) -> Vector:
    assert shop.plan.working is not None
    return shop.train(shop.plan.working, shop.first, shop.keeping(), NewtonUpdates)


def squared_gradients(network: BuiltIn, examples: Examples, people: People, clip: float) -> Vector:
    """Their sum. Each is clipped first and in units of `clip`, so its square has a norm below 1."""
    parts = [torch.zeros_like(weight).view(len(weight), -1) for weight in network.trained]
    at_once = rows_at_once(network, examples.inputs)
    for batch in examples.batches(people, at_once):
        traces = traces_of(network, batch)[2]
        norms = torch.stack([squared_norms(*trace) for trace in traces]).sum(0)
        factors = clipping_factors(norms, clip)[:, None, None] / clip
        for (fed, slope), weight, bias in zip(traces, parts[::2], parts[1::2], strict=True):
            fed, slope = fed.nan_to_num(0, 0, 0), slope.nan_to_num(0, 0, 0) * factors
            bias += slope.sum(1).square().sum(0)[:, None]
            if fed.shape[1] == 1:
                weight += slope[:, 0].square().T @ fed[:, 0].square()
                continue
            formed = max(_FORMED_AT_ONCE // weight.numel(), 1)
            for slopes, feds in zip(
                torch.split(slope, formed), torch.split(fed, formed), strict=True
            ):
                weight += (slopes.mT @ feds).square().sum(0)
    return torch.cat([part.ravel() for part in parts]).numpy()


@dataclass(frozen=True, kw_only=True)
class Newton(Optimiser):
    scales: Vector

    def step(self, weights: Vector, gradient: Vector, rate: float, memory: Memory) -> None:
        super().step(weights, gradient * self.scales, rate, memory)


@dataclass(frozen=True)
class NewtonUpdates(AveragedUpdates):
    _running: Memory = field(default_factory=dict)

    @property
    def signal(self) -> None:
        """Its steps are not Adam's, so their length would change with the clip."""

    def descent(self, examples: Examples, weights: Vector, number: int) -> Descent:
        plan, latest = self.plan, self._fisher(examples, weights, number)
        fisher = self._running["fisher"] = _DECAY * self._running.get("fisher", latest) + latest
        # Training's own rate suits the curvature along which most of the gradient lies. Flatter
        # directions get longer steps, but not those that noise may only have made look flat.
        flattest = 3 * self.noises.noise_multiplier + 1e-12
        floored = np.maximum(fisher.astype(np.float64), flattest)
        typical = floored @ floored / floored.sum()
        scales = (1 + _DAMPING) * typical / (floored + _DAMPING * typical)
        rule, rate = plan.optimiser, plan.learning_rate(number)
        if rule.rule != "sgd":
            rule = Optimiser("sgd", 0.5)
            rate *= usual_rate(plan.design, rule) / plan.learning_rate(0)
        newton = Newton(momentum=rule.momentum, scales=scales.astype(np.float32))
        return Descent(plan.local_steps, rate, newton, plan.spec.proximal)

    def _fisher(self, examples: Examples, weights: Vector, number: int) -> Vector:
        """In a private job it is one more step of DP-SGD, with the same sampling and noise."""
        spec, network = self.plan.spec, self.network
        assert isinstance(network, BuiltIn)
        set_weights(network, weights)
        if spec.exact:
            people = np.random.default_rng((spec.seed, number)).permutation(examples.people)
            return squared_gradients(network, examples, people[:_SAMPLE], 1e3) * np.float32(1e6)
        people = poisson_sample(examples.people, spec.sample_rate)
        summed = squared_gradients(network, examples, people, self.plan.clip())
        return noised(summed, self.noises.noise_multiplier).astype(np.float32)
