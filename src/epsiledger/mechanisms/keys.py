"""Select group keys privately, by weighted set union (Gopi et al. 2020).

A person who has k keys gives each the weight k^(-1/p), so their weights have an Lp norm of 1 and
the noise covers every key that others have too. The threshold makes the chance that any of the
keys that they alone have is shown at most the tail.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from epsiledger.mechanisms.gaussian_dp import ROUNDING_MARGIN
from epsiledger.mechanisms.noise import Mechanism, Noise

WEIGHT_UNITS = 2**20  # weights are rounded down to whole units, so that their sums are exact
MOST_KEYS_A_PERSON = 10_000


def threshold(noise: Noise, most_keys: int) -> float:
    """The noisy weight that a key must pass, when nobody gives weight to more than `most_keys`."""
    if not 0 < noise.tail < 1:
        raise ValueError("key selection needs a tail")
    keys = np.arange(1, most_keys + 1)
    chance = -np.expm1(np.log1p(-noise.tail) / keys)
    if noise.mechanism is Mechanism.LAPLACE:
        needed = 1 / keys - noise.scale * np.log(2 * np.minimum(chance, 0.5))
    else:
        needed = 1 / np.sqrt(keys) - noise.scale * ndtri(chance)
    return float(needed.max()) * (1 + ROUNDING_MARGIN)


def select_keys(weights: Sequence[int], noise: Noise, most_keys: int) -> NDArray[np.intp]:
    """The positions of the keys that may be shown, by falling noisy weight."""
    noisy = noise.add(np.array(weights, dtype=np.float64) / WEIGHT_UNITS)
    order = np.argsort(-noisy)
    return order[noisy[order] > threshold(noise, most_keys)]
