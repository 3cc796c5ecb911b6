"""Costs and composition, against 50-digit arithmetic and the shared vectors."""

import json
import math
from fractions import Fraction

import mpmath
import pytest
from hypothesis import given
from hypothesis import strategies as st

from epsiledger.errors import QueryRefused
from epsiledger.mechanisms.composition import Budget, Mode
from epsiledger.mechanisms.costs import UNITS, Cost, Price
from epsiledger.mechanisms.gaussian_dp import largest_mu, least_epsilon, mu_of_pure
from epsiledger.mechanisms.keys import threshold
from epsiledger.mechanisms.noise import Mechanism, Noise
from epsiledger.mechanisms.pricing import choose_price

LAPLACE, GAUSSIAN = Mechanism
mpmath.mp.dps = 60

epsilons = st.floats(-6, 6).map(lambda power: 10**power)
deltas = st.floats(-30, -1).map(lambda power: 10**power)


def exact_delta(epsilon, mu):
    epsilon, mu = mpmath.mpf(epsilon), mpmath.mpf(mu)
    return mpmath.ncdf(mu / 2 - epsilon / mu) - mpmath.exp(epsilon) * mpmath.ncdf(
        -mu / 2 - epsilon / mu
    )


def times(cost, count):
    return Cost(*(counter * count for counter in cost))


@pytest.fixture(scope="module")
def vectors(shared):
    return json.loads((shared / "accounting" / "vectors.json").read_text())


def test_conversions_equal_the_vectors(vectors):
    for case in vectors["gdp_mu"]:
        assert largest_mu(case["epsilon"], case["delta"]) == pytest.approx(case["mu"], rel=1e-10)
    for case in vectors["pure_mu"]:
        assert mu_of_pure(case["epsilon"]) == pytest.approx(case["mu"], rel=1e-10)
    for case in vectors["key_threshold"]:
        found = threshold(Noise(GAUSSIAN, case["mu"], case["tail"]), case["max_groups"])
        assert found == pytest.approx(case["threshold"], rel=1e-10)


@pytest.mark.parametrize("mode", Mode)
def test_capacities_equal_the_vectors(vectors, mode):
    for case in vectors["capacity"]:
        budget = Budget(case["budget_epsilon"], case["budget_delta"], mode)
        price = Price(Mechanism(case["mechanism"]), case["epsilon"], case["delta"])
        assert budget.room_for(price.cost, Cost()) == case[mode]
        assert budget.admits(times(price.cost, case[mode]))
        assert not budget.admits(times(price.cost, case[mode] + 1))
        if "noise_std" in case:
            assert price.noise.deviation == pytest.approx(case["noise_std"], rel=1e-10)


@given(epsilons, deltas)
def test_mu_is_the_largest_that_is_safe(epsilon, delta):
    mu = largest_mu(epsilon, delta)
    assert exact_delta(epsilon, mu) <= delta < exact_delta(epsilon, mu * (1 + 1e-9))
    assert least_epsilon(mu, delta) == pytest.approx(epsilon, rel=1e-6, abs=1e-9)


@given(st.floats(-8, 2).map(lambda power: 10**power))
def test_the_mu_of_a_pure_release_rounds_up(epsilon):
    exact = 2 * mpmath.sqrt(2) * mpmath.erfinv(mpmath.tanh(mpmath.mpf(epsilon) / 2))
    assert exact <= mu_of_pure(epsilon) <= exact * (1 + 1e-9)


@pytest.mark.parametrize("mode", [Mode.BASIC, Mode.ADVANCED])
@pytest.mark.parametrize(("limit", "each", "count"), [(1, 0.1, 10), (0.3, 0.1, 3), (2.1, 0.7, 3)])
def test_decimal_prices_are_exact(mode, limit, each, count):
    assert Budget(limit, 1e-6, mode).room_for(Price(LAPLACE, each, 0).cost, Cost()) == count


@given(st.sampled_from(Mechanism), epsilons, deltas)
def test_costs_are_integers_rounded_up(mechanism, epsilon, delta):
    price = Price(mechanism, epsilon, delta)
    assert all(type(counter) is int for counter in price.cost)
    assert price.cost.epsilon >= Fraction(repr(epsilon)) * UNITS
    if mechanism is GAUSSIAN:
        assert price.cost.mu_squared >= UNITS / Fraction(price.noise.scale) ** 2


@given(st.lists(st.floats(0.01, 0.5), min_size=1, max_size=300), st.floats(0.5, 5))
def test_gdp_stops_where_an_independent_accountant_does(prices, limit):
    """Gaussian releases compose exactly, so it may be neither lax nor wasteful."""
    budget, spent, mu_squared = Budget(limit, 1e-6, Mode.GDP), Cost(), 0
    for epsilon in prices:
        price = Price(GAUSSIAN, epsilon, 1e-10)
        spent, mu_squared = spent.plus(price.cost), mu_squared + mpmath.mpf(price.noise.scale) ** -2
    assert budget.admits(spent) == (exact_delta(limit, mpmath.sqrt(mu_squared)) <= 0.9e-6)


def test_advanced_admits_either_a_pure_total_or_a_small_variance():
    budget, pure = Budget(1, 1e-6, Mode.ADVANCED), Price(LAPLACE, 0.9, 0).cost
    assert budget.admits(pure)
    assert not budget.admits(pure.plus(Price(GAUSSIAN, 0.001, 1e-10).cost))


def test_gdp_has_no_either():
    assert not Budget(1, 1e-6, Mode.GDP).admits(Price(LAPLACE, 0.9, 0).cost)


@pytest.mark.parametrize("mode", [Mode.ADVANCED, Mode.GDP])
@pytest.mark.parametrize(("mechanism", "count"), [(LAPLACE, 10), (GAUSSIAN, 20)])
def test_tails_may_take_a_tenth_of_delta(mode, mechanism, count):
    price = Price(mechanism, 0.001, 1e-8, selects_keys=True)
    assert Budget(100, 1e-6, mode).room_for(price.cost, Cost()) == count


def test_selecting_keys_takes_mu_from_half_of_delta():
    noise = Price(GAUSSIAN, 1, 1e-6, selects_keys=True).noise
    assert (noise.strength, noise.tail) == (largest_mu(1, 5e-7), 5e-7)


def test_parts_split_epsilon_for_laplace_and_mu_squared_for_gaussian():
    assert Noise(LAPLACE, 1).share(0.25).scale == pytest.approx(4)
    assert Noise(GAUSSIAN, 1).share(0.25).scale == pytest.approx(2)


@pytest.mark.parametrize("mode", Mode)
@pytest.mark.parametrize("mechanism", Mechanism)
@pytest.mark.parametrize("epsilon", [5e-324, 1e-300, 1e-9, 5000, 1e5, 1e300])
def test_any_positive_epsilon_is_accepted(mode, mechanism, epsilon):
    price, budget = Price(mechanism, epsilon, 1e-10, True), Budget(1e5, 0.01, mode)
    assert price.cost.epsilon > 0 and 0 < price.noise.scale < math.inf
    assert all(map(math.isfinite, price.noise.share(0.1).add([1.0, 2.0])))
    assert math.isfinite(budget.epsilon_of(price.cost) + budget.share_taken_by(price.cost))
    assert budget.admits(price.cost) == (budget.room_for(price.cost, Cost()) > 0)
    assert budget.admits(price.cost) or epsilon >= 1e5


def test_auto_takes_the_mechanism_with_less_error_in_the_mode():
    assert choose_price(Budget(3, 1e-6, Mode.GDP), 0.1) == Price(GAUSSIAN, 0.1, 1e-10)
    basic = Budget(3, 1e-6, Mode.BASIC)
    assert choose_price(basic, 0.1) == Price(LAPLACE, 0.1, 0)
    assert choose_price(basic, 0.1, laplace_penalty=10).mechanism is GAUSSIAN


def test_a_budget_without_delta_is_basic_and_takes_only_laplace_and_public_keys():
    with pytest.raises(ValueError, match="basic"):
        Budget(1, 0, Mode.GDP)
    budget = Budget(1, 0, Mode.BASIC)
    assert choose_price(budget, 0.1, laplace_penalty=100) == Price(LAPLACE, 0.1, 0)
    with pytest.raises(QueryRefused, match="Gaussian noise needs"):
        choose_price(budget, 0.1, mechanism=GAUSSIAN)
    with pytest.raises(QueryRefused, match="Selecting group keys"):
        choose_price(budget, 0.1, selects_keys=True)
