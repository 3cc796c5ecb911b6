"""Many sums over the same ciphertexts: histograms, and products with a plain matrix."""

from collections.abc import Sequence

import numpy as np
from gmpy2 import mpz
from numpy.typing import ArrayLike, NDArray

from epsiledger.workflows.homomorphic.paillier.cores import across_cores
from epsiledger.workflows.homomorphic.paillier.keys import ZERO, Ciphertext, PublicKey
from epsiledger.workflows.homomorphic.paillier.powers import Split, joined, split

_ADDITIONS_A_CHUNK = 10_000
_LARGEST_WEIGHT = 2**62 - 1


class Addends:
    """Making it costs two additions for each ciphertext, and halves the cost of every later one.

    Its methods take a matrix with a row for each ciphertext, or for each of those that `rows`
    numbers, and give a result for each column. No result is re-randomised.
    """

    def __init__(self, key: PublicKey, ciphertexts: Sequence[Ciphertext]) -> None:
        self._key, self._splits = key, split(ciphertexts, key.n)

    def sums_by_bin(
        self,
        bins: ArrayLike,
        bin_count: int,
        rows: ArrayLike | None = None,
    ) -> list[list[Ciphertext]]:
        """For each column, the sum of the ciphertexts in each of its bins."""
        addends, matrix = self._lined_up(bins, rows)
        if matrix.size and not 0 <= matrix.min() <= matrix.max() < bin_count:
            raise ValueError("a bin is out of range")
        # One pass serves several columns if their bins' combinations are far fewer than the rows.
        together = min(
            range(1, 9), key=lambda size: len(addends) / size + 2 * (size > 1) * bin_count**size
        )

        def work(columns: Sequence[int]) -> list[list[Ciphertext]]:
            groups = (columns[at : at + together] for at in range(0, len(columns), together))
            return [
                sums
                for group in groups
                for sums in self._joint(addends, matrix[:, group], bin_count)
            ]

        chunk_size = together * _passes_a_chunk(len(addends))
        return across_cores(work, range(matrix.shape[1]), chunk_size)

    def weighted_sums(self, weights: ArrayLike, rows: ArrayLike | None = None) -> list[Ciphertext]:
        """For each column of signed integers, the sum of the ciphertexts times them."""
        addends, matrix = self._lined_up(weights, rows)
        if matrix.size and not -_LARGEST_WEIGHT <= matrix.min() <= matrix.max() <= _LARGEST_WEIGHT:
            raise OverflowError("a weight has more than 62 bits")
        key, [total] = self._key, self._binned(addends, np.zeros(len(addends), np.int64), 1)

        def one(column: NDArray[np.int64]) -> Ciphertext:
            least = column.min(initial=0)
            return key.add(self._weighted(addends, column - least), key.multiply(total, least))

        return across_cores(
            lambda columns: [one(matrix[:, column]) for column in columns],
            range(matrix.shape[1]),
            _passes_a_chunk(4 * len(addends)),
        )

    def _lined_up(
        self, values: ArrayLike, rows: ArrayLike | None
    ) -> tuple[list[Split], NDArray[np.int64]]:
        addends = self._splits
        if rows is not None:
            addends = [addends[row] for row in np.arange(len(addends))[np.asarray(rows)].tolist()]
        matrix = np.asarray(values).astype(np.int64, casting="safe", copy=False)
        if matrix.ndim != 2 or len(matrix) != len(addends):
            raise ValueError("the matrix needs a row for each ciphertext")
        return addends, matrix

    def _binned(self, addends: list[Split], bins: NDArray[np.integer], count: int) -> list[mpz]:
        n, square = self._key.n, self._key.square
        products, logs = [ZERO] * count, [mpz(0)] * count
        for (low, log), at in zip(addends, bins.tolist(), strict=True):
            products[at] = products[at] * low % square
            logs[at] += log
        return [joined(each, log, n, square) for each, log in zip(products, logs, strict=True)]

    def _joint(
        self, addends: list[Split], columns: NDArray[np.int64], bin_count: int
    ) -> list[list[Ciphertext]]:
        shape = (bin_count,) * columns.shape[1]
        codes, cells = np.unique(np.ravel_multi_index(tuple(columns.T), shape), return_inverse=True)
        cell_sums = self._binned(addends, cells, len(codes))
        histograms = []
        for bins in np.unravel_index(codes, shape):
            sums = [ZERO] * bin_count
            for at, each in zip(bins.tolist(), cell_sums, strict=True):
                sums[at] = self._key.add(sums[at], each)
            histograms.append(sums)
        return histograms

    def _weighted(self, addends: list[Split], weights: NDArray[np.int64]) -> Ciphertext:
        """Pippenger's method: a sum by bin for each digit of the weights."""
        key, bits = self._key, int(weights.max(initial=0)).bit_length()
        width = min(range(1, 17), key=lambda each: -(-bits // each) * (len(addends) + 6 * 2**each))
        result = ZERO
        for shift in reversed(range(0, bits, width)):
            result, above = key.multiply(result, 2**width), ZERO
            for each in self._binned(addends, weights >> shift & 2**width - 1, 2**width)[:0:-1]:
                above = key.add(above, each)
                result = key.add(result, above)
        return result


def _passes_a_chunk(additions: int) -> int:
    return 1 + _ADDITIONS_A_CHUNK // (additions + 100)
