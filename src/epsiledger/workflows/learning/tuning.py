"""The clip and the learning rate, where a spec gives none.

In DP-SGD on a table both follow the signal: a sample's people over the norm of a step's noise. It
comes from declared or noised counts, and whatever the clip, a person adds a norm of at most 1 to
what is noised. So following it costs no privacy.
"""

import math

from epsiledger.workflows.learning.designs import Design
from epsiledger.workflows.learning.features import Encoding
from epsiledger.workflows.learning.optimisers import Optimiser


def usual_clip(design: Design, signal: float | None) -> float:
    """Of a person's gradient. Clipping hard cuts noise, but makes chances too extreme and pulls
    numbers towards the median. So it eases as the signal grows, until hardly anyone is clipped."""
    if not isinstance(design.inputs, Encoding):
        return 1.0
    row_norm = math.sqrt(len(design.inputs.columns) + 1)  # with the bias
    if signal is None:
        return row_norm if design.label.classes else 1.0
    # A number's errors are a small part of its bounds, and its gradients are as small.
    part = max(signal**0.5 / 7, 0.25) if design.label.classes else max(signal / 600, 0.03)
    return row_norm * min(part, 2)


def usual_rate(design: Design, optimiser: Optimiser, signal: float | None = None) -> float:
    """A step that moves a model's outputs about equally, however many inputs it has."""
    kind, is_deep, energy = design.architecture.type, len(design.widths) > 2, _energy(design)
    if optimiser.rule == "adam":
        rate = 0.02 if kind in ("cnn", "module") else (0.15 if is_deep else 0.5) / math.sqrt(energy)
        if signal is not None:  # under heavy noise, long steps only wander
            rate *= min(max(math.sqrt(signal / 2), 0.5), 1.5 if design.label.classes else 1)
        return rate if design.label.classes else rate / 6
    rate = 0.3 if kind == "cnn" else min(20 / energy, 0.5)
    rate = rate if design.label.classes else min(rate / 5, 1 / energy)
    if kind in ("linear", "logistic") and isinstance(design.inputs, Encoding):
        rate *= 2.5  # the encoding bounds its curvature, so it cannot diverge
    return (1 - optimiser.momentum) * rate


def _energy(design: Design) -> float:
    """About the most that one input's squared norm can be."""
    if isinstance(design.inputs, Encoding):
        return 2.0 * len(design.inputs.columns)
    return math.prod(design.input_shape) * (0.15 if design.inputs.features == "pixels" else 1)
