import math

import numpy as np
import pytest
from dp_accounting.pld import privacy_loss_distribution as distributions
from scipy.stats import binom

from epsiledger.errors import QueryRefused
from epsiledger.mechanisms.composition import Budget, Mode
from epsiledger.mechanisms.fixed_steps import Curve, Steps, price_steps
from epsiledger.mechanisms.gaussian_dp import largest_mu, log_delta

BUDGET = Budget(10, 1e-5, Mode.GDP)


def test_the_published_example_costs_what_it_should():
    curve = Curve(Steps(10_000, 0.01), 4)
    assert curve.epsilon(1e-5) == pytest.approx(0.947, abs=1e-3)
    assert 0.2553 <= curve.covering_mu(1e-9) < 0.256
    priced = price_steps(BUDGET, 0.9473, 1e-5, Steps(10_000, 0.01))
    assert priced.deviation == pytest.approx(4, rel=3e-3)
    assert priced.price.curve == (pytest.approx(0.2553, rel=3e-3), 1e-9)


@pytest.mark.parametrize(
    ("epsilon", "steps", "reserved"),
    [(1, Steps(100, 0.1), 0), (8, Steps(20, 0.02), 0.05), (2, Steps(30, 0.3, places=3), 0.02)],
)
def test_the_charge_covers_a_finer_account_of_the_job_and_little_more(epsilon, steps, reserved):
    priced = price_steps(BUDGET, epsilon, 1e-6, steps, reserved)
    drawn = list(range(steps.places + 1))
    chances = list(binom.pmf(drawn, steps.places, steps.rate))
    grid = {"value_discretization_interval": 1e-4 if steps.places == 1 else 2e-3}
    if steps.places == 1:
        step = distributions.from_gaussian_mechanism(
            priced.deviation, sampling_prob=steps.rate, **grid
        )
    else:
        step = distributions.from_mixture_gaussian_mechanism(
            priced.deviation, drawn, chances, **grid
        )
    losses = step.self_compose(steps.count)
    if reserved:
        losses = losses.compose(distributions.from_gaussian_mechanism(priced.reserve.scale, **grid))
    assert 0.98 * epsilon < losses.get_epsilon_for_delta(1e-6) <= epsilon * 1.0001
    mu, tail = priced.price.curve
    epsilons = np.linspace(0, 3 * epsilon, 777)

    def is_covered_by(mu):
        covered = [tail + (1 - tail) * math.exp(log_delta(each, mu)) for each in epsilons]
        return (losses.get_delta_for_epsilon(epsilons) <= covered).all()

    assert is_covered_by(mu) and not is_covered_by(0.98 * mu)


@pytest.mark.parametrize(
    ("epsilon", "delta", "rate"), [(1, 1e-6, 1), (1, 1e-14, 0.1), (5000, 1e-6, 0.1)]
)
def test_where_sampling_cannot_be_priced_it_earns_nothing(epsilon, delta, rate):
    priced = price_steps(BUDGET, epsilon, delta, Steps(25, rate, places=2), reserved=0.1)
    used = math.hypot(2 * math.sqrt(25) / priced.deviation, priced.reserve.strength)
    assert priced.price.curve is None
    assert 0.999 * largest_mu(epsilon, delta) < used <= largest_mu(epsilon, delta)


def test_a_proposed_deviation_is_taken_only_if_it_is_enough():
    def priced(proposed):
        return price_steps(BUDGET, 1, 1e-6, Steps(100, 0.1), 0.04, proposed)

    least = priced(0.0)
    for proposed in (least.deviation, 0.99 * least.deviation, -1.0, math.nan, math.inf):
        assert priced(proposed) == least
    more = priced(2 * least.deviation)
    assert more.deviation == 2 * least.deviation and more.price.curve[0] < least.price.curve[0]


def test_what_cannot_be_priced_is_refused():
    with pytest.raises(QueryRefused, match="positive delta"):
        price_steps(Budget(1, 0, Mode.BASIC), 1, None, Steps(10, 0.1))
    with pytest.raises(QueryRefused, match="at most 100,000"):
        price_steps(BUDGET, 1, None, Steps(100_001, 0.1))
