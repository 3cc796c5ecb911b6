"""A job's last sum: how the final model does on the parties' rows, and how their labels spread.

The spread gives the score of a guess, which is the best answer that is the same for every row.
"""

import math

import numpy as np
from torch import nn

from epsiledger.mechanisms.noise import Floats
from epsiledger.workflows.learning.examples import Examples
from epsiledger.workflows.learning.features import Label
from epsiledger.workflows.learning.plans import LABEL_POINTS, TALLIES, Method, TrainingPlan
from epsiledger.workflows.learning.tallies import score_range, tally_of

# A person's vector has a norm of at most 1, and these parts of it.
FOR_TALLIES, FOR_COUNTS = math.sqrt(0.75), math.sqrt(0.25)

_LEAST_COUNT = 2  # deviations of its noise
_LEAST_COUNTED = 0.8  # of the people


def own_scores(plan: TrainingPlan, network: nn.Module, examples: Examples) -> Floats:
    """At a client, and not yet noised."""
    counts = _label_counts(examples, plan.design.label)
    summed = np.concatenate([FOR_TALLIES * tally_of(network, examples), FOR_COUNTS * counts])
    if plan.method is Method.CLIPPED_UPDATES:  # a whole party counts as one
        summed /= max(examples.people, 1)
    return summed * (1 - 1e-6)


def parted_scores(summed: Floats) -> tuple[Floats, Floats]:
    """The tallies, and the counts of labels."""
    return summed[:TALLIES] / FOR_TALLIES, summed[TALLIES:] / FOR_COUNTS


def _label_counts(examples: Examples, label: Label) -> Floats:
    """Each person adds 1 in all. A number's share goes to the two points around it."""
    rows = np.diff(examples.starts)
    shares = np.repeat(1 / rows, rows)
    if label.classes:
        return np.bincount(examples.targets, shares, label.outputs).astype(np.float64)
    places = (examples.targets.astype(np.float64) + 1) / 2 * (LABEL_POINTS - 1)
    below = np.minimum(places.astype(np.intp), LABEL_POINTS - 2)
    above = shares * (places - below)
    counts = np.bincount(below, shares - above, LABEL_POINTS) + np.bincount(
        below + 1, above, LABEL_POINTS
    )
    return counts.astype(np.float64)


def guessed_from_counts(
    counts: Floats, people: float, deviation: float, label: Label
) -> float | None:
    """The score of a guess, unless noise of this deviation on each count hides it."""
    if label.classes:
        return float(np.clip(counts.max() / people, 1 / label.outputs, 1))
    # Loose bounds leave most points empty, and their noise alone would outweigh the labels.
    counts = np.where(counts > _LEAST_COUNT * deviation, counts, 0)
    if counts.sum() < _LEAST_COUNTED * people:
        return None
    points = np.linspace(0, score_range(label), LABEL_POINTS)
    return float((np.abs(points[:, None] - points) @ counts).min() / counts.sum())


def guessed_from_rows(examples: Examples, label: Label) -> float:
    targets = examples.targets
    if label.classes:
        return float(np.bincount(targets).max() / len(targets))
    return float(np.abs(targets - np.median(targets)).mean()) / 2 * score_range(label)
