"""A design as a torch module. Its trained weights travel as one flat vector."""

import math
import pkgutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from epsiledger.errors import JobFailed
from epsiledger.workflows.learning.designs import POOLED_SIDE, Design
from epsiledger.workflows.learning.features import Vector

_WEIGHTS_FOR_THREADS = 1_000_000


class BuiltIn(nn.Sequential):
    """Only its dense layers and convolutions have weights, and no row affects another's output.

    A tanh follows each of them but the last.
    """

    @cached_property
    def weighted(self) -> list[nn.Linear | nn.Conv2d]:
        return [layer for layer in self if isinstance(layer, nn.Linear | nn.Conv2d)]

    @cached_property
    def trained(self) -> list[nn.Parameter]:
        return list(self.parameters())


def build_network(design: Design, seed: int = 0, modules: Mapping[str, str] = {}) -> nn.Module:
    """The same for the same seed. `modules` are those that the owner has installed."""
    if design.architecture.module:
        return _installed(design, seed, modules)
    layers: list[nn.Module] = []
    for fed, made, side in design.convolutions:
        layers += [nn.Conv2d(fed, made, side, stride=2, padding=side // 2), nn.Tanh()]
    layers += [nn.AdaptiveAvgPool2d(POOLED_SIDE), nn.Flatten()] if layers else [nn.Flatten()]
    for fed, made in pairwise(design.widths):
        # Bounded activations keep gradients small, so clipping loses less (Papernot et al. 2021).
        layers += [nn.Linear(fed, made), nn.Tanh()]
    network, generator = BuiltIn(*layers[:-1]), torch.Generator().manual_seed(seed)
    for weight in network.parameters():
        if weight.ndim == 1 or len(design.widths) == 2:
            nn.init.zeros_(weight)
        else:
            nn.init.normal_(weight, std=weight[0].numel() ** -0.5, generator=generator)
    return network


def _installed(design: Design, seed: int, modules: Mapping[str, str]) -> nn.Module:
    from opacus.validators import ModuleValidator

    name, shape = str(design.architecture.module), design.input_shape
    if name not in modules:
        raise JobFailed(
            f"No module named `{name}` is installed.",
            "Each owner can list it under `modules` in the party's file.",
        )
    try:
        make = pkgutil.resolve_name(modules[name])
    except (ImportError, AttributeError, ValueError):
        raise JobFailed(f"The module `{name}` cannot be imported as `{modules[name]}`.") from None
    with seeded(seed):
        network: nn.Module = make(shape, design.label.outputs)
    if faults := ModuleValidator.validate(network.train()):
        raise JobFailed(
            f"The module `{name}` cannot be trained person by person: {str(faults[0])[:300]}",
            "Opacus's ModuleValidator.fix can replace such layers.",
        )
    if (size := len(weights_of(network))) != design.weights:
        raise JobFailed(f"The module `{name}` trains {size} weights.", f"Give `weights: {size}`.")
    if outputs_of(network, np.zeros((2, *shape), np.float32)).shape != (2, design.label.outputs):
        raise JobFailed(f"The module `{name}` must give {design.label.outputs} outputs for a row.")
    return network


def limit_threads(design: Design, is_repeatable: bool = False) -> None:
    """Threads only slow a small model down, and their number can change a sum's last bits."""
    if is_repeatable or design.weights < _WEIGHTS_FOR_THREADS:
        torch.set_num_threads(1)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """For a module's own draws, such as its first weights and its dropout."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def trained(network: nn.Module) -> list[nn.Parameter]:
    if isinstance(network, BuiltIn):
        return network.trained
    return [weight for weight in network.parameters() if weight.requires_grad]


def weights_of(network: nn.Module) -> Vector:
    """A copy."""
    return torch.cat([weight.detach().reshape(-1) for weight in trained(network)]).numpy()


def set_weights(network: nn.Module, weights: Vector) -> None:
    used = 0
    for weight in trained(network):
        weight.detach().numpy()[...] = weights[used : used + weight.numel()].reshape(weight.shape)
        used += weight.numel()


def rows_at_once(network: nn.Module, inputs: Vector) -> int:
    """As many as keep a pass to some tens of megabytes."""
    width = math.prod(inputs.shape[1:])
    for layer in network.weighted if isinstance(network, BuiltIn) else network.modules():
        if isinstance(layer, nn.Linear):
            width = max(width, layer.out_features)
        elif isinstance(layer, nn.Conv2d):
            width = max(width, math.prod(inputs.shape[2:]) * layer.out_channels // 4)
    return max((1 << 20) // width, 16)


def outputs_of(network: nn.Module, inputs: Vector) -> Vector:
    """Logits for classes, or a number from about -1 to 1."""
    network.eval()
    with torch.no_grad():
        parts = torch.split(torch.from_numpy(inputs), rows_at_once(network, inputs))
        outputs = torch.cat([network(part) for part in parts])
    network.train()
    return outputs.numpy()


def losses_of(outputs: Tensor, targets: Tensor) -> Tensor:
    """For each row: cross-entropy, or half the squared error."""
    if targets.is_floating_point():
        return (outputs[:, 0] - targets).square() / 2
    return functional.cross_entropy(outputs, targets, reduction="none")
