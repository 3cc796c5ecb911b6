"""The noise that a price buys for many Gaussian steps, all fixed before the first is taken.

Only then may privacy-loss distributions be composed: they are no filter for queries that are
chosen as they come. The ledger is charged the least μ whose curve, with a tail, covers the job's.
"""

import math
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import comb, log_ndtr, logsumexp, ndtr

from epsiledger.errors import QueryRefused
from epsiledger.mechanisms.composition import Budget
from epsiledger.mechanisms.costs import Price
from epsiledger.mechanisms.gaussian_dp import largest_mu
from epsiledger.mechanisms.noise import Floats, Mechanism, Noise
from epsiledger.mechanisms.pricing import choose_price, default_delta

MOST_STEPS = 100_000
# Composition by FFT errs by about 1e-16 for each step, so sampling earns nothing below this.
LEAST_SAMPLED_DELTA = 1e-10

_FFT_ERROR_A_STEP = 3e-16
_LEAST_SAMPLED_DEVIATION = 0.4  # below it, one step's losses spread too far for any grid
_LARGEST_SAMPLED_EPSILON = 100
_CHORDS, _POINTS_A_CHORD = 200, 20
_ROUNDS_UP = Context(prec=4, rounding=ROUND_CEILING)


@dataclass(frozen=True)
class Steps:
    """Each adds Gaussian noise to a sum, to which one person adds up to `places` vectors of norm 1.

    Each of those is in the sum with the chance `rate`. Below 1, the sample must be Poisson, drawn
    apart at each place, and hidden from whoever sees the sum.
    """

    count: int
    rate: float = 1.0
    places: int = 1

    def __post_init__(self) -> None:
        if not (self.count >= 1 and 0 < self.rate <= 1 and self.places >= 1):
            raise ValueError("steps need a positive count and places, and a rate in (0, 1]")


@dataclass(frozen=True)
class PricedSteps:
    price: Price
    deviation: float  # of each step's noise, which is DP-SGD's noise multiplier
    reserve: Noise  # for other releases of the job, such as a test score


def price_steps(
    budget: Budget,
    epsilon: float,
    delta: float | None,
    steps: Steps,
    reserved: float = 0.0,
    proposed: float = 0.0,
) -> PricedSteps:
    """`reserved` is the part of the price's μ² that is kept for `reserve`. A `proposed` deviation
    spares the search for the least one, if it proves to be enough."""
    if steps.count > MOST_STEPS:
        raise QueryRefused(
            f"This job has {steps.count:,} noisy steps, and at most {MOST_STEPS:,} can be priced.",
            "Take fewer steps, on larger samples.",
        )
    tail = max(default_delta(budget), min(LEAST_SAMPLED_DELTA, budget.delta / 100))
    whole = choose_price(budget, epsilon, tail if delta is None else delta, Mechanism.GAUSSIAN)
    return _priced(whole, tail, steps, reserved, proposed)


@lru_cache(maxsize=256)
def _priced(
    whole: Price, tail: float, steps: Steps, reserved: float, proposed: float
) -> PricedSteps:
    reserve = whole.noise.share(reserved) if reserved else Noise(Mechanism.GAUSSIAN, 0.0)
    unsampled = steps.places * math.sqrt(steps.count) * whole.noise.share(1 - reserved).scale
    plain = PricedSteps(whole, _rounded_up(unsampled), reserve)
    least = max(_LEAST_SAMPLED_DEVIATION * math.sqrt(steps.places), unsampled * steps.rate)
    if (
        steps.rate > 0.99
        or min(whole.delta, tail) < LEAST_SAMPLED_DELTA
        or not 1e-3 <= whole.epsilon <= _LARGEST_SAMPLED_EPSILON
        or unsampled <= least
    ):
        return plain

    @lru_cache
    def curve(deviation: float) -> Curve:
        return Curve(steps, deviation, reserve.strength)

    def excess(log_deviation: float) -> float:
        return curve(_rounded_up(math.exp(log_deviation))).epsilon(whole.delta) - whole.epsilon

    def priced_at(deviation: float) -> PricedSteps:
        covering = (curve(deviation).covering_mu(tail), tail)
        price = Price(Mechanism.GAUSSIAN, whole.epsilon, whole.delta, curve=covering)
        return PricedSteps(price, deviation, reserve)

    if least <= proposed <= unsampled and curve(proposed).epsilon(whole.delta) <= whole.epsilon:
        return priced_at(proposed)
    found, high = math.log(least), math.log(unsampled)
    if excess(high) > 0:
        return plain
    if excess(found) > 0:
        found = brentq(excess, found, high, xtol=1e-3, maxiter=16, disp=False)
        found = next(at for at in (found, found + 1e-3, found + 0.05, high) if excess(at) <= 0)
    return priced_at(_rounded_up(math.exp(found)))


class Curve:
    """An upper bound on δ(ε), for adding and for removing a person, of the steps together with
    one Gaussian release of strength `other_mu`."""

    def __init__(self, steps: Steps, deviation: float, other_mu: float = 0.0) -> None:
        # It takes a second to import, which only a gateway that prices such a job should spend.
        from dp_accounting.pld import privacy_loss_distribution as distributions

        drawn = np.arange(steps.places + 1)
        chances = comb(steps.places, drawn) * steps.rate**drawn * (1 - steps.rate) ** drawn[::-1]
        # Fine beside one step's typical loss, as far as the range of its losses allows.
        ends = np.array([[-10 * deviation], [steps.places + 10 * deviation]])
        losses = logsumexp(drawn * (ends - drawn / 2) / deviation**2, b=chances, axis=1)
        grid = max(
            steps.rate * steps.places / deviation / 15,
            float(np.ptp(losses)) / (5000 if steps.places == 1 else 600),
            other_mu / 5000,
        )
        step: Any
        if steps.places == 1:
            step = distributions.from_gaussian_mechanism(
                deviation, sampling_prob=steps.rate, value_discretization_interval=grid
            )
        else:  # the number of a person's places that are drawn is binomial (Ganesh 2024)
            step = distributions.from_mixture_gaussian_mechanism(
                deviation, drawn.tolist(), chances.tolist(), value_discretization_interval=grid
            )
        self._losses = step.self_compose(steps.count)
        if other_mu:
            other = distributions.from_gaussian_mechanism(
                1 / other_mu, value_discretization_interval=grid
            )
            self._losses = self._losses.compose(other)
        self._error = _FFT_ERROR_A_STEP * (steps.count + 1000)

    def epsilon(self, delta: float) -> float:
        found = self._losses.get_epsilon_for_delta(delta - self._error)
        return min(float(found), 1e9)

    def covering_mu(self, tail: float) -> float:
        """The least μ, rounded up, with δ(ε) ≤ tail + (1 − tail)·δ_μ(ε) for every ε ≥ 0."""
        last = max(self.epsilon(tail), 1e-9)  # from there on, the tail covers it alone
        # Both curves fall, so covering each point's δ at the next point covers all between them.
        needed = (self._deltas_below(last) - tail) / (1 - tail)
        at = np.linspace(0, last, len(needed) + 1)[1:]
        low, high = 0.0, largest_mu(last, 1 - 1e-12)
        while high - low > 1e-9 * high + 1e-15:
            mu = (low + high) / 2
            covered = ndtr(mu / 2 - at / mu) - np.exp(at + log_ndtr(-mu / 2 - at / mu))
            if (is_covered := covered >= needed).all():
                high = mu
            else:  # what this μ covers, every larger one does
                low, needed, at = mu, needed[~is_covered], at[~is_covered]
        return _rounded_up(high * (1 + 1e-6))

    def _deltas_below(self, last: float) -> Floats:
        """Bounds on δ at evenly spaced ε from 0. δ is convex in e^ε, so chords lie above it."""
        knots, width = np.linspace(0, last, _CHORDS + 1, retstep=True)
        # One at a time is quicker: for a list, the library loops over every loss in Python.
        deltas = np.array([self._losses.get_delta_for_epsilon(each) for each in knots])
        past = np.linspace(0, width, _POINTS_A_CHORD, endpoint=False)
        along = np.exp(past - width) * np.expm1(-past) / np.expm1(-width)
        return np.ravel(deltas[:-1, None] + np.diff(deltas)[:, None] * along) + self._error


def _rounded_up(number: float) -> float:
    """To four digits, which also keeps the last bits of an FFT out of a job's terms."""
    return float(_ROUNDS_UP.create_decimal(repr(number)))
