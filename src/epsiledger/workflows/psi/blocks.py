"""Arrays of 128-bit values, each a row of two words."""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher
from cryptography.hazmat.primitives.ciphers.algorithms import AES
from cryptography.hazmat.primitives.ciphers.modes import ECB
from numpy.typing import NDArray

from epsiledger.mechanisms.streams import Stream, new_key
from epsiledger.workflows.inputs.batches import spans

Words = NDArray[np.uint64]
Positions = NDArray[np.intp]

STATISTICAL_BITS = 40
_HASH_BATCH = 16_384


def random_words(*shape: int) -> Words:
    return Stream(new_key()).words(shape, np.uint64)


def random_order(count: int) -> Positions:
    return np.lexsort(random_words(2, count))


def as_blocks(parts: Iterable[bytes]) -> Words:
    return np.frombuffer(b"".join(parts), np.uint64).reshape(-1, 2)


def each_row(rows: NDArray[np.uint64] | NDArray[np.uint8]) -> list[bytes]:
    whole = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}")
    found: list[bytes] = whole.ravel().tolist()
    return found


def hashed(rows: NDArray[np.uint64] | NDArray[np.uint8], words: int) -> Words:
    """Up to eight words of each row's BLAKE2b."""
    found = np.empty((len(rows), words), np.uint64)
    for batch in spans(len(rows), _HASH_BATCH):
        digests = b"".join([blake2b(row).digest() for row in each_row(rows[batch])])
        found[batch] = np.frombuffer(digests, np.uint64).reshape(-1, 8)[:, :words]
    return found


def tag_bytes(comparisons: int) -> int:
    """With tags this long, the chance that any of so many pairs agree by luck is below 2^-40."""
    return max(8, -(-(STATISTICAL_BITS + comparisons.bit_length()) // 8))


def shortened(blocks: Words, size: int) -> NDArray[np.uint8]:
    return np.ascontiguousarray(blocks).view(np.uint8)[:, :size]


def widened(tags: NDArray[np.uint8]) -> Words:
    return np.pad(tags, ((0, 0), (0, 16 - tags.shape[1]))).view(np.uint64)


def in_order(blocks: Words) -> Words:
    """Sorting pseudo-random blocks hides where each came from, as a shuffle would."""
    return blocks.take(np.argsort(blocks[:, 0]), axis=0)


def find(wanted: Words, among: Words) -> Positions:
    """Where each pseudo-random block is, or -1."""
    order = np.argsort(among[:, 0])
    firsts = among[order, 0]
    found = np.full(len(wanted), -1, np.intp)
    waiting = np.argsort(wanted[:, 0])
    at = np.searchsorted(firsts, wanted[waiting, 0])
    while waiting.size:  # again only for blocks whose first words are equal
        goes_on = at < len(firsts)
        goes_on[goes_on] = firsts[at[goes_on]] == wanted[waiting[goes_on], 0]
        waiting, at = waiting[goes_on], at[goes_on]
        is_equal = among[order[at], 1] == wanted[waiting, 1]
        found[waiting[is_equal]] = order[at[is_equal]]
        waiting, at = waiting[~is_equal], at[~is_equal] + 1
    return found


def stretched(key: bytes, blocks: Words, times: int) -> Words:
    """A pseudo-random function from each block to several: AES under as many keys."""
    data = np.ascontiguousarray(blocks).tobytes()
    found = np.empty((len(blocks), times), "V16")
    for number in range(times):
        cipher = Cipher(AES(blake2b(bytes([number]), key=key, digest_size=16).digest()), ECB())
        found[:, number] = np.frombuffer(cipher.encryptor().update(data), "V16")
    return found.view(np.uint64)
