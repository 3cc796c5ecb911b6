"""Laplace and Gaussian noise, sampled by OpenDP from the system's secure source."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray
from opendp.domains import atom_domain, vector_domain
from opendp.measurements import make_gaussian, make_laplace
from opendp.metrics import l1_distance, l2_distance
from opendp.mod import Measurement, enable_features
from scipy.special import ndtri

enable_features("contrib")

Floats = NDArray[np.float64]

# OpenDP adds its noise exactly, on multiples of 2^-100, and only then rounds to a float.
_LATTICE_EXPONENT = -100
# Noise past this would overflow, and drowns any input; such a release ignores its input.
_WIDEST_SCALE = 1e100


class Mechanism(StrEnum):
    LAPLACE = "laplace"
    GAUSSIAN = "gaussian"

    @property
    def norm(self) -> int:
        """The p of the Lp norm in which this mechanism measures one person."""
        return 1 if self is Mechanism.LAPLACE else 2


@dataclass(frozen=True)
class Noise:
    """The right to noise one vector, which one person moves by at most 1 in the mechanism's norm.

    `strength` is ε for Laplace and μ for Gaussian. `tail` is the chance allowed for showing a key
    that only one person has.
    """

    mechanism: Mechanism
    strength: float
    tail: float = 0.0

    def __post_init__(self) -> None:
        if not 0 <= self.strength < math.inf:
            raise ValueError("noise needs a finite strength: a scale of zero protects nobody")

    def share(self, fraction: float) -> "Noise":
        """A part of this right. Parts split ε for Laplace and μ² for Gaussian, and round down."""
        if not 0 < fraction <= 1:
            raise ValueError("a share must be above 0 and at most 1")
        part = fraction ** (1 / self.mechanism.norm) * (1 - 1e-13)
        return replace(self, strength=self.strength * part)

    def total(self, strengths: Iterable[float]) -> float:
        """The strength that draws of these strengths use together."""
        is_linear = self.mechanism is Mechanism.LAPLACE
        return math.fsum(strengths) if is_linear else math.hypot(*strengths)

    def less(self, strength: float, tail: float) -> "Noise":
        """What is left of this right once that much has been used, rounded down."""
        if not strength:
            return self
        left = self.share(
            max(1 - (strength / self.strength) ** self.mechanism.norm - 1e-12, 1e-300)
        )
        return replace(left, tail=max(self.tail - tail, 0.0))

    @property
    def scale(self) -> float:
        if self.strength * _WIDEST_SCALE <= 1:
            return _WIDEST_SCALE
        return math.nextafter(1 / self.strength, math.inf)

    @property
    def deviation(self) -> float:
        return self.scale * (math.sqrt(2) if self.mechanism is Mechanism.LAPLACE else 1)

    def exceeded_with(self, chance: float) -> float:
        """The value that one draw exceeds with this chance, which is at most a half."""
        if self.mechanism is Mechanism.LAPLACE:
            return -self.scale * math.log(2 * chance)
        return -self.scale * float(ndtri(chance))

    @property
    def margin(self) -> float:
        """Half the width of a 95% interval."""
        return self.exceeded_with(0.025)

    def add(self, values: ArrayLike) -> Floats:
        exact = np.ascontiguousarray(values, dtype=np.float64)
        if not np.isfinite(exact).all():
            raise ValueError("only finite values can be noised")
        if not exact.size:
            return exact
        if self.scale >= _WIDEST_SCALE:
            exact = np.zeros_like(exact)
        return np.array(_sampler(self.mechanism, self.scale, exact.size)(exact), dtype=np.float64)


@lru_cache(maxsize=256)
def _sampler(mechanism: Mechanism, scale: float, size: int) -> Measurement:
    """It holds no random state: each call draws afresh."""
    domain = vector_domain(atom_domain(T=float, nan=False), size=size)
    if mechanism is Mechanism.LAPLACE:
        return make_laplace(domain, l1_distance(T=float), scale, k=_LATTICE_EXPONENT)
    return make_gaussian(domain, l2_distance(T=float), scale, k=_LATTICE_EXPONENT)
