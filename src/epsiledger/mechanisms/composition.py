"""When a budget admits a history of releases.

Analysts choose each query and its price after seeing earlier answers, so each mode is a privacy
filter: basic (Rogers et al. 2016), advanced (Whitehouse et al. 2023) and Gaussian (Smith and
Thakurta 2022; Koskela et al. 2022).
"""

import math
from dataclasses import dataclass
from enum import StrEnum
from fractions import Fraction
from functools import cached_property

from epsiledger.mechanisms.costs import STRONGEST_EPSILON, UNITS, Cost, as_written, units_down
from epsiledger.mechanisms.gaussian_dp import ROUNDING_MARGIN, largest_mu, least_epsilon

_TAIL_SHARE = Fraction(1, 10)  # of a budget's delta, kept for key selection


class Mode(StrEnum):
    BASIC = "basic"
    ADVANCED = "advanced"
    GDP = "gdp"


@dataclass(frozen=True)
class Budget:
    epsilon: float
    delta: float
    mode: Mode

    def __post_init__(self) -> None:
        if self.delta == 0 and self.mode is not Mode.BASIC:
            raise ValueError("a budget with delta 0 needs `composition: basic`")

    @property
    def _main_delta(self) -> float:
        return self.delta * float(1 - _TAIL_SHARE)

    @cached_property
    def _filters(self) -> tuple[dict[str, int], ...]:
        """A history is admitted if it is within all the limits of any one of these."""
        epsilon, delta = as_written(self.epsilon), as_written(self.delta)
        if self.mode is Mode.BASIC:
            return ({"epsilon": units_down(epsilon), "delta": units_down(delta)},)
        tail = units_down(delta * _TAIL_SHARE)
        if self.mode is Mode.GDP:
            mu = largest_mu(min(self.epsilon, STRONGEST_EPSILON**2), self._main_delta)
            return ({"mu_squared": units_down(Fraction(mu) ** 2), "tail": tail},)
        # Solves √(2V·log) + V/2 = ε for V, in a form that does not cancel.
        log = -math.log(self._main_delta)
        root = self.epsilon / (math.sqrt(log + self.epsilon) + math.sqrt(log))
        variance = 2 * Fraction(root * (1 - ROUNDING_MARGIN)) ** 2
        return (
            {"epsilon": units_down(epsilon), "impure": 0, "tail": tail},
            {"variance": units_down(variance), "tail": tail},
        )

    def admits(self, spent: Cost) -> bool:
        return any(
            all(getattr(spent, currency) <= limit for currency, limit in limits.items())
            for limits in self._filters
        )

    def room_for(self, each: Cost, spent: Cost) -> int:
        """How many more releases of this cost fit."""
        counts = [0]
        for limits in self._filters:
            left = {name: limit - getattr(spent, name) for name, limit in limits.items()}
            if min(left.values()) >= 0:
                used = [name for name in limits if getattr(each, name)]
                counts.append(min(left[name] // getattr(each, name) for name in used))
        return max(counts)

    def share_taken_by(self, cost: Cost) -> float:
        """The part of the whole budget that this cost uses, in its scarcest currency."""
        shares = (
            max(Fraction(getattr(cost, name), limit or 1) for name, limit in limits.items())
            for limits in self._filters
            if not (cost.impure and "impure" in limits)
        )
        return float(min(*shares, Fraction(UNITS)))

    def repeated(self, times: int) -> tuple[float, float]:
        """The (ε, δ) of so many budgets like this one, all spent on one person."""
        epsilon = self.epsilon * times
        if self.mode is Mode.GDP and times > 1:
            mu = math.sqrt(_as_float(self._filters[0]["mu_squared"] * times))
            epsilon = min(epsilon, least_epsilon(mu, self._main_delta))
        return epsilon, self.delta * times

    def delta_room(self, spent: Cost) -> tuple[float, float]:
        """How much of the delta that releases draw on directly is used, and how much there is."""
        currency = "delta" if self.mode is Mode.BASIC else "tail"
        return getattr(spent, currency) / UNITS, self._filters[0][currency] / UNITS

    def epsilon_of(self, spent: Cost) -> float:
        """The least limit that would admit this history. It shows progress, and is no guarantee."""
        summed = _as_float(spent.epsilon)
        if self.mode is Mode.BASIC:
            return summed
        if self.mode is Mode.GDP:
            return least_epsilon(math.sqrt(_as_float(spent.mu_squared)), self._main_delta)
        variance = _as_float(spent.variance)
        composed = math.sqrt(-2 * variance * math.log(self._main_delta)) + variance / 2
        return composed if spent.impure else min(summed, composed)


def _as_float(counter: int) -> float:
    return min(counter, UNITS * 10**300) / UNITS
