"""Conversions between (ε, δ) and μ-Gaussian differential privacy (Dong, Roth and Su 2022).

μ-GDP is (ε, δ)-DP for δ = Φ(a) − e^ε Φ(a − μ), where a = μ/2 − ε/μ.
"""

import math
from collections.abc import Callable
from functools import lru_cache

from scipy.special import erfcx, erfinv, log_ndtr, ndtri_exp

# Far above the error of the floating-point formulas, so that every result errs on the safe side.
ROUNDING_MARGIN = 1e-11

_SMALL_MU = 1e-3


def _mills_ratio(t: float) -> float:
    """Φ(−t) / φ(t)."""
    return math.sqrt(math.pi / 2) * float(erfcx(t / math.sqrt(2)))


def log_delta(epsilon: float, mu: float) -> float:
    """ln δ(ε) of μ-GDP. Since e^ε φ(a − μ) = φ(a), e^ε is never computed."""
    t = epsilon / mu - mu / 2
    if t > 50:  # δ is below every float
        return -math.inf
    if t < -30:
        return 0.0
    ratio = _mills_ratio(t)
    if mu > _SMALL_MU:
        drop = ratio - _mills_ratio(t + mu)
    else:  # the difference would cancel, so integrate the slope by Simpson's rule
        slopes = [1 - u * _mills_ratio(u) for u in (t, t + mu / 2, t + mu)]
        drop = mu * (slopes[0] + 4 * slopes[1] + slopes[2]) / 6
    return float(log_ndtr(-t)) + math.log(drop) - math.log(ratio)


def _last_where(holds: Callable[[float], bool], low: float, high: float) -> float:
    """Bisect on a log scale for the end of the range in which `holds` is true."""
    for _ in range(64):
        middle = math.sqrt(low) * math.sqrt(high)
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low


@lru_cache(maxsize=4096)
def largest_mu(epsilon: float, delta: float) -> float:
    """The largest μ that is (ε, δ)-DP, rounded down."""
    allowed = math.log(delta)
    high = 2 * math.sqrt(epsilon) + 60
    mu = _last_where(lambda mu: log_delta(epsilon, mu) <= allowed, 1e-300, high)
    return mu * (1 - ROUNDING_MARGIN)


@lru_cache(maxsize=4096)
def least_epsilon(mu: float, delta: float) -> float:
    """The least ε for which μ-GDP is (ε, δ)-DP."""
    allowed = math.log(delta)
    if mu == 0 or log_delta(0.0, mu) <= allowed:
        return 0.0
    return _last_where(lambda epsilon: log_delta(epsilon, mu) > allowed, 1e-300, mu * (mu + 60))


def mu_of_pure(epsilon: float) -> float:
    """The least μ that covers every ε-DP mechanism, 2Φ⁻¹(e^ε / (1 + e^ε)), rounded up."""
    if epsilon < 1:
        mu = 2 * math.sqrt(2) * float(erfinv(math.tanh(epsilon / 2)))
    else:
        mu = -2 * float(ndtri_exp(-epsilon - math.log1p(math.exp(-epsilon))))
    return mu * (1 + ROUNDING_MARGIN)
