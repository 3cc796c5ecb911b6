"""Gaussian noise and Poisson samples by the million, for gradients and sums in a ring.

Each call draws from a stream with a new key from the system. No state outlives a call, so a fork
or a thread cannot repeat a draw, and nothing can be seeded.

The low bits of a float plus floating-point noise can tell which float it was (Mironov 2012; Jin et
al. 2022). So release only what `rounded_gaussian` or `noised` return: whole steps of a public grid.
The sampler's own grain does not depend on the input. With a deviation of 2^11 steps it is about a
millionth of a step at 9 deviations, and still well under one at 11, beyond which lies a chance of
4e-28. So no step in that range is out of reach. This is not the exact arithmetic of `noise.py`, and
its time is not constant.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

# The Flower wrapper ships this file and that one, so neither may import any more of epsiledger.
from .streams import Stream, new_key

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

# A deviation of this many steps makes a grid fine enough: rounding adds 1e-7 of the variance.
AMPLE_STEPS = 2**10

_PAIRS_AT_ONCE = 1 << 15  # so that the work stays in the processor's cache
_WIDEST_STEPS = 2.0**40  # past this, floats are too sparse to give each step its chance
_LARGEST_CENTRE = 2.0**62


def _blocks(size: int, deviation: float) -> Iterator[tuple[slice, Floats]]:
    """Independent draws around zero, which are not safe to release added to floats."""
    if not 0 < deviation < math.inf:
        raise ValueError("noise needs a positive, finite deviation")
    stream, done = Stream(new_key()), 0
    while done < size:
        tried = min((size - done) * 2 // 3 + 16, _PAIRS_AT_ONCE)  # π/4 of them are kept
        block = polar_pairs(stream.words((2, tried), np.int64)).ravel()[: size - done]
        block *= deviation
        yield slice(done, done + block.size), block
        done += block.size


def polar_pairs(words: Integers) -> Floats:
    """Marsaglia's polar method: two standard draws from each column that is in the unit disc.

    Far draws come from points near the centre, where floats keep all 64 bits of both words. So the
    tails reach 13 deviations, beyond which lies a chance of 1e-38.
    """
    points = words.astype(np.float64)
    points += 0.5  # symmetric, and never the centre itself
    squares = np.square(points[0])
    squares += np.square(points[1])
    inside = np.flatnonzero(squares < 2.0**126)
    points, squares = points.take(inside, axis=1), squares.take(inside)
    stretch = np.log(squares * 2.0**-126)
    stretch *= -2
    stretch /= squares
    points *= np.sqrt(stretch, out=stretch)
    return points


def rounded_gaussian(centres: ArrayLike, deviation: float) -> Integers:
    """Each centre plus continuous Gaussian noise, and then rounded to a whole number.

    Rounding comes after the noise, so it costs no privacy and the centres need not be whole.
    """
    if deviation > _WIDEST_STEPS:
        raise ValueError("noise of over 2^40 steps needs a coarser grid")
    exact = np.asarray(centres, np.float64).ravel()
    rounded = np.empty(exact.size, np.int64)
    for place, block in _blocks(exact.size, deviation):
        rounded[place] = _rounded_sum(exact[place], block)
    return rounded.reshape(np.shape(centres))


def noised(values: ArrayLike, deviation: float) -> Floats:
    """The Gaussian mechanism on floats, safe to release."""
    step = 2.0 ** (math.frexp(deviation / AMPLE_STEPS)[1] - 1)  # a power of two divides exactly
    reach, exact = _LARGEST_CENTRE * step, np.ravel(values)
    if np.isnan(exact).any():
        raise ValueError("only finite values, or those that clamp to one, can be noised")
    released = np.empty(exact.size)
    for place, block in _blocks(exact.size, deviation / step):
        centres = exact[place].astype(np.float64)
        np.clip(centres, -reach, reach, out=centres)
        centres /= step
        # The sum of two whole floats depends on their exact sum alone, but for the sign of a zero.
        steps, drawn = _whole_parts(centres, block)
        steps += drawn
        steps += 0.0
        np.multiply(steps, step, out=released[place])
    return released.reshape(np.shape(values))


def rounded_at_random(centres: Floats) -> Integers:
    """Up or down, so as to be right on average. It hides nothing."""
    words = Stream(new_key()).words(centres.shape, np.int32)
    return _rounded_sum(centres, words.astype(np.float64) * 2.0**-32)


def _rounded_sum(centres: Floats, draws: Floats) -> Integers:
    if not np.abs(centres).max(initial=0) <= _LARGEST_CENTRE:
        raise ValueError("only finite values within 2^62 can be rounded")
    whole, drawn = _whole_parts(centres, draws)
    return whole.astype(np.int64) + drawn.astype(np.int64)


def _whole_parts(centres: Floats, draws: Floats) -> tuple[Floats, Floats]:
    """Two that add up to the rounded sum. A draw meets the fraction alone, so that a large centre
    takes none of its precision."""
    whole = np.rint(centres)
    draws += centres - whole
    return whole, np.rint(draws, out=draws)


def poisson_sample(people: int, chance: float) -> NDArray[np.intp]:
    """The numbers, in order, of the people who are drawn, each independently.

    The chance rounds down to a multiple of 2^-32, so nobody is drawn more often than was priced.
    Who is drawn, and how many, must stay secret.
    """
    if not 0 <= chance <= 1:
        raise ValueError("a chance must be from 0 to 1")
    words = Stream(new_key()).words(people, np.uint32)
    return np.flatnonzero(words < math.floor(chance * 2**32))
