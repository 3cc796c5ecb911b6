"""The two rings that values are shared in."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Words = NDArray[Any]
Shape = tuple[int, ...]

LARGEST = 2**62 - 1  # in size, of a value that is compared or truncated


@dataclass(frozen=True)
class Ring:
    word: type[np.unsignedinteger[Any]]
    add: np.ufunc
    subtract: np.ufunc
    multiply: np.ufunc


NUMBERS = Ring(np.uint64, np.add, np.subtract, np.multiply)  # integers modulo 2^64
BITS = Ring(np.uint8, np.bitwise_xor, np.bitwise_xor, np.bitwise_and)  # eight to a word


def as_words(integers: ArrayLike) -> Words:
    """In two's complement."""
    return np.asarray(integers).astype(np.int64, casting="safe").view(np.uint64)
