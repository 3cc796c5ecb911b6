"""The vectorised sampler, against exact distributions. A sound one fails under once in 10^6."""

import math
import multiprocessing

import mpmath
import numpy as np
import pytest
from scipy import stats

from epsiledger.mechanisms import bulk_noise
from epsiledger.mechanisms.bulk_noise import (
    noised,
    poisson_sample,
    polar_pairs,
    rounded_at_random,
    rounded_gaussian,
)
from epsiledger.mechanisms.streams import Stream, new_key

UNLIKELY = 1e-8


def fits(draws, edges, below):
    """Whether the draws fall between the edges as often as the distribution function says."""
    counts = np.bincount(np.searchsorted(edges, draws), minlength=len(edges) + 1)
    expected = np.diff([0, *below(edges), 1]) * len(draws)
    return stats.chisquare(counts, expected).pvalue > UNLIKELY


def test_a_stream_is_aes_256_in_counter_mode():
    zero_block_under_zero_key = "dc95c078a2408989ad48a21492842087"
    assert Stream(bytes(32)).words(16, np.uint8).tobytes().hex() == zero_block_under_zero_key


def test_a_stream_is_the_same_however_it_is_cut_and_differs_by_label():
    key = new_key()
    whole, cut = Stream(key, 7).words(50_000, np.uint32), Stream(key, 7)
    parts = [cut.words(size, np.uint32) for size in (1, 0, 20_002, 29_997)]
    assert np.array_equal(whole, np.concatenate(parts))
    assert np.intersect1d(whole.view(np.uint64), Stream(key, 8).words(25_000, np.uint64)).size == 0


def gaussian(size, deviation=1.0):
    """The draws before any rounding."""
    return np.concatenate([[], *(block for _, block in bulk_noise._blocks(size, deviation))])


def test_draws_are_gaussian_and_a_slightly_narrow_sampler_would_be_caught():
    draws, edges = gaussian(4_000_001, 3.0), np.linspace(-12, 12, 81)
    assert fits(draws, edges, stats.norm(scale=3).cdf)
    assert not fits(draws * 0.99, edges, stats.norm(scale=3).cdf)


def test_no_draw_repeats_and_those_of_a_pair_are_independent():
    assert np.unique(gaussian(50_000)).size == 50_000
    x, y = polar_pairs(Stream(new_key()).words((2, 400_000), np.int64))
    assert stats.kstest(x**2 + y**2, stats.chi2(2).cdf).pvalue > UNLIKELY
    assert stats.kstest(np.arctan2(y, x), stats.uniform(-np.pi, 2 * np.pi).cdf).pvalue > UNLIKELY


@pytest.mark.parametrize(("depth", "far"), [(12, 6), (28, 9), (48, 11.7)])
def test_far_tails_have_their_exact_mass(depth, far):
    """Words within 2^-depth of the centre, which have a chance of 4^-depth, give all far draws."""
    words = Stream(new_key()).words((2, 400_000), np.int64) >> depth
    beyond = int(np.sum(np.abs(polar_pairs(words)[0]) > far))
    chance = 2 * stats.norm.sf(far) * math.pi / 4 * 4.0**depth
    assert beyond > 500
    assert stats.binomtest(beyond, 400_000, chance).pvalue > UNLIKELY


def test_draws_match_exact_arithmetic_out_to_thirteen_deviations():
    words = Stream(new_key()).words((2, 64), np.int64) >> np.arange(1, 65).clip(max=63)
    pairs = polar_pairs(words)
    with mpmath.workdps(50):
        for (a, b), drawn in zip(words.T.tolist(), pairs[0], strict=True):
            x, y = ((mpmath.mpf(word) + 0.5) / 2**63 for word in (a, b))
            square = x * x + y * y
            assert abs(drawn - x * mpmath.sqrt(-2 * mpmath.log(square) / square)) < 2**-47
    assert np.hypot(*pairs[:, -1]) > 13


@pytest.mark.parametrize("size", [0, 1, 2, 3, 12_867])
def test_any_number_can_be_drawn(size):
    draws = gaussian(size)
    assert draws.shape == (size,)
    assert np.all((np.abs(draws) > 1e-30) & (np.abs(draws) < 14))


@pytest.mark.parametrize(("centre", "deviation"), [(0, 0.6), (0.3, 3), (-(2.0**60), 3)])
def test_a_rounded_draw_has_the_continuous_mass_of_its_step(centre, deviation):
    draws = rounded_gaussian(np.full(300_000, centre), deviation) - int(centre)
    edges = np.arange(-int(3 * deviation) - 0.5, 3 * deviation)
    assert fits(draws, edges, stats.norm(centre % 1, deviation).cdf)


def test_noised_floats_lie_on_one_grid_whatever_they_were():
    for value in (0.0, 1 / 3, 1e-300):
        released = noised(np.full((500, 200), value), 1.5)
        assert released.shape == (500, 200)
        assert not np.any(released * 1024 % 1)
        assert fits(
            released.ravel(), (np.arange(-8, 9) * 512 + 0.5) / 1024, stats.norm(value, 1.5).cdf
        )


def test_a_noised_zero_does_not_show_the_sign_of_what_it_was():
    released = noised(np.full(200_000, -1e-9), 1.0)
    assert np.any(released == 0) and not np.signbit(released[released == 0]).any()


def test_random_rounding_is_right_on_average():
    rounded = rounded_at_random(np.full(100_000, -2.3))
    assert set(rounded) == {-3, -2}
    assert stats.binomtest(int(np.sum(rounded == -3)), 100_000, 0.3).pvalue > UNLIKELY


@pytest.mark.parametrize("deviation", [0, -1, math.inf, math.nan])
def test_noise_cannot_be_turned_off(deviation):
    for draw in (gaussian, rounded_gaussian, noised):
        with pytest.raises(ValueError, match="noise"):
            draw(1, deviation)


def test_what_is_not_a_number_is_not_noised():
    with pytest.raises(ValueError, match="finite"):
        noised([1.0, math.nan], 1.0)


def test_forked_processes_draw_apart():
    gaussian(4)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert not set(pool.apply(gaussian, (4,))) & set(gaussian(4))


def test_people_are_drawn_independently():
    samples = [poisson_sample(200, 0.1) for _ in range(5_000)]
    assert fits([len(each) for each in samples], np.arange(11.5, 30), stats.binom(200, 0.1).cdf)
    assert stats.chisquare(np.bincount(np.concatenate(samples), minlength=200)).pvalue > UNLIKELY
    assert poisson_sample(3, 1).tolist() == [0, 1, 2]
    assert poisson_sample(1000, 0).size == poisson_sample(0, 0.5).size == 0


def test_the_chance_of_being_drawn_rounds_down(monkeypatch):
    monkeypatch.setattr(
        bulk_noise.Stream, "words", lambda _, size, kind: np.arange(size, dtype=kind)
    )
    assert poisson_sample(10, 3.999 / 2**32).tolist() == [0, 1, 2]
