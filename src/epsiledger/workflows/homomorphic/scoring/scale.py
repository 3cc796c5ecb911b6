"""Rows and a model as integers, whose scores lie in a public range.

A feature runs from −2^bits to 2^bits across its bounds, and a score from 0 to `span`.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import ValidationError
from scipy.special import expit

from epsiledger.errors import JobFailed
from epsiledger.mechanisms.noise import Floats
from epsiledger.policy.columns import Model
from epsiledger.workflows.homomorphic.schemes import Scheme
from epsiledger.workflows.inputs.batches import batches
from epsiledger.workflows.parties.held import Rows

Link = Literal["linear", "logistic"]

_PEOPLE_AT_ONCE = 8192
_SLACK = Fraction(1, 10**12)  # of the range, for a model whose decimals just fill it


class ModelFile(Model):
    weights: dict[str, float]
    intercept: float = 0.0


@dataclass(frozen=True, repr=False)
class Weights:
    """Private to the model's owner."""

    of_features: list[int]
    intercept: int


@dataclass(frozen=True)
class Scale:
    features: Mapping[str, tuple[float, float]]
    low: float  # of a linear score, or of a logistic one's log-odds
    high: float
    link: Link
    bits: int
    span: int

    def score_at(self, fractions: ArrayLike) -> Floats:
        """That far through the range."""
        linear = self.low + np.asarray(fractions, np.float64) * (self.high - self.low)
        return np.asarray(expit(linear)) if self.link == "logistic" else linear

    def encode(self, rows: Rows) -> tuple[list[Any], NDArray[np.int64]]:
        """The people without a NULL, and a row for each feature with a column for each of them."""
        values = np.array([rows.columns[name] for name in self.features], np.float64)
        complete = ~np.isnan(values).any(axis=0)
        low, high = np.array(list(self.features.values())).T[:, :, None]
        reach = np.where(low < high, high / 2 - low / 2, np.inf)
        centred = (np.clip(values[:, complete], low, high) - (low / 2 + high / 2)) / reach
        people = [rows.people[row] for row in np.flatnonzero(complete)]
        return people, np.rint(np.clip(centred, -1, 1) * 2**self.bits).astype(np.int64)

    def weights(self, path: Path) -> Weights:
        """Its errors are shown to everyone, so they hold nothing of the model."""
        try:
            model = ModelFile.model_validate_json(path.read_bytes())
        except (OSError, ValidationError):
            raise JobFailed(
                "The model's file cannot be read.",
                'It must be JSON, as `{"weights": {"COLUMN": 0.5}, "intercept": -1}`.',
            ) from None
        if set(model.weights) != set(self.features):
            raise JobFailed(
                f"The model needs one weight for each of: {', '.join(self.features)}.",
                "Select just the model's columns in the SQL, and name them with AS.",
            )
        width = Fraction(self.high) - Fraction(self.low)
        centre, reaches = (Fraction(model.intercept) - Fraction(self.low)) / width, []
        for name, bounds in self.features.items():
            weight, (low, high) = Fraction(model.weights[name]) / width, map(Fraction, bounds)
            centre += weight * (low + high) / 2
            reaches.append(weight * (high - low) / 2)
        if sum(map(abs, reaches)) > min(centre, 1 - centre) + _SLACK:
            raise JobFailed(
                "Within the bounds of its columns, the model can score outside `score_bounds`.",
                "Widen `score_bounds`, or narrow the columns with LEAST and GREATEST.",
            )
        weights = [math.trunc(each * self.span / 2**self.bits) for each in reaches]
        return Weights(weights, round(centre * self.span))


def ask_for_scores(scheme: Scheme, features: NDArray[np.int64], ceiling: int) -> list[int]:
    """At the row holder: each person's score, plus the offset that the model's owner gives it."""
    scores: list[int] = []
    for batch in batches(range(count := features.shape[1]), _PEOPLE_AT_ONCE):
        scheme.roles.progress("Scoring", len(scores), count)
        for feature in features:
            scheme.send_vector(feature[batch].tolist(), ceiling)
        scores += scheme.open_combination(len(batch), ceiling)
    return scores


def give_scores(scheme: Scheme, weights: Weights, offsets: Sequence[int], ceiling: int) -> None:
    terms = [(scheme.roles.key_holder, weight) for weight in weights.of_features]
    for batch in batches(offsets, _PEOPLE_AT_ONCE):
        scheme.return_combination(terms, [weights.intercept + each for each in batch], ceiling)
