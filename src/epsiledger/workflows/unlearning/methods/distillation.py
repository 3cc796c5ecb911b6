"""Subtracting a client's kept updates, and distilling the old model (Wu et al. 2022).

The others' later updates leaned on those, so subtracting harms the model. The old model mends that
by teaching on public rows, which hold nothing that would call up what the client put in. No private
row is read, so nothing of this is charged.
"""

import numpy as np
import torch
from torch.nn import functional

from epsiledger.workflows.learning.features import Vector
from epsiledger.workflows.learning.local import Descent
from epsiledger.workflows.learning.networks import outputs_of, seeded, set_weights, trained
from epsiledger.workflows.learning.optimisers import Optimiser
from epsiledger.workflows.learning.plans import TALLIES
from epsiledger.workflows.learning.tuning import usual_rate
from epsiledger.workflows.unlearning.history import History
from epsiledger.workflows.unlearning.public_files import unlabelled_inputs
from epsiledger.workflows.unlearning.workshops import Workshop

_TEMPERATURE = 2.0
_BATCH = 64
_MOST_UNLABELLED = 10_000
_RATE = 0.6  # of the usual one


def subtract_and_distil(shop: Workshop) -> Vector:
    if not shop.is_aggregator:
        return shop.first
    plan, old = shop.plan, shop.old_weights()
    weights = old.copy()
    for number in range(plan.spans):
        span = shop.old_history().read(number)
        weights -= span.of(plan.request.leaving).total(len(old))
        History(shop.folder).write(number, span.of(plan.training.aggregation.clients))
    name = str(plan.request.unlabelled)
    inputs = unlabelled_inputs(shop.party, plan.training.design, name, _MOST_UNLABELLED)
    return _distilled(shop, weights, old, inputs)


def _distilled(shop: Workshop, student: Vector, teacher: Vector, inputs: Vector) -> Vector:
    network, training = shop.network, shop.plan.training
    set_weights(network, teacher)
    taught, lots = outputs_of(network, inputs), np.random.default_rng(training.spec.seed)

    def gradient() -> tuple[Vector, np.ndarray]:
        rows = lots.integers(len(inputs), size=_BATCH)
        found, wanted = network(torch.from_numpy(inputs[rows])), torch.from_numpy(taught[rows])
        if training.design.label.classes:
            softened = (wanted / _TEMPERATURE).softmax(1)
            loss = functional.cross_entropy(found / _TEMPERATURE, softened) * _TEMPERATURE**2
        else:
            loss = functional.mse_loss(found, wanted) / 2
        slopes = torch.autograd.grad(loss, trained(network), materialize_grads=True)
        return torch.cat([slope.reshape(-1) for slope in slopes]).numpy(), np.zeros(TALLIES)

    optimiser = Optimiser("sgd", 0.5)
    descent = Descent(
        shop.plan.own_steps, _RATE * usual_rate(training.design, optimiser), optimiser
    )
    with seeded(training.spec.seed):
        return descent.run(network, student, gradient)[0]
