"""Sums over people of the products of one party's columns with another's.

The owner of a key packs each of its rows into a few ciphertexts. The other party adds them up,
weighted by each of its own columns, and adds its noise before the owner can decrypt.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from epsiledger.mechanisms.bulk_noise import Integers
from epsiledger.workflows.homomorphic.paillier import messages
from epsiledger.workflows.homomorphic.paillier.cores import across_cores
from epsiledger.workflows.homomorphic.paillier.keys import (
    ZERO,
    Ciphertext,
    KeyBits,
    PublicKey,
    SecretKey,
)
from epsiledger.workflows.homomorphic.paillier.packing import Packing
from epsiledger.workflows.homomorphic.paillier.sums import Addends
from epsiledger.workflows.parties.party import Party
from epsiledger.workflows.vertical.shares import whole_noise

_CIPHERTEXTS_AT_ONCE = 12_000
_COLUMNS_A_CHUNK = 8
_WIDEST_DRAW = 14  # deviations, which the sampler never reaches


@dataclass(frozen=True)
class Product:
    """What the parties to one pass agree on."""

    owner: str
    owner_width: int
    widths: Mapping[str, int]  # of the other parties
    largest: int  # magnitude of a product of two cells
    deviation: float = 0.0  # of the noise that each side adds to each sum

    def packing(self, key_bits: int, people: int) -> Packing:
        ceiling = self.largest * max(people, 1) + math.ceil(_WIDEST_DRAW * self.deviation)
        return Packing(key_bits, ceiling)


def with_noise(sums: Integers, deviation: float) -> Integers:
    return sums + whole_noise(sums.shape, deviation)


class Multiplier:
    """One party's keys, for any number of passes."""

    def __init__(self, party: Party, key_bits: KeyBits) -> None:
        self.peers, self._progress, self._key_bits = party.peers, party.progress, key_bits
        self._keys: dict[str, PublicKey] = {}

    @cached_property
    def _secret(self) -> SecretKey:
        return SecretKey(self._key_bits)

    def multiply(self, product: Product, rows: Integers) -> dict[str, Integers]:
        """Each party to it passes its own rows. The owner gets a matrix for each of the others,
        with a row for each of its own columns."""
        packing = product.packing(self._key_bits, len(rows))
        if self.peers.me == product.owner and product.widths:
            return self._encrypt(product, packing, rows)
        if self.peers.me in product.widths:
            self._add_up(product, packing, rows)
        return {}

    def _encrypt(self, product: Product, packing: Packing, rows: Integers) -> dict[str, Integers]:
        key, each = self._secret, packing.plaintexts_for(product.owner_width)
        messages.send_key(self.peers, key.public, product.widths)
        key.expect(len(rows) * each)
        for chunk in self._chunks(rows, each):
            plains = [plain for row in chunk.tolist() for plain in packing.pack(row)]
            self.peers.broadcast(messages.to_bytes(key.public, key.encrypt(plains)), product.widths)
            for other in product.widths:
                self.peers.drain(other)
        found = {}
        for other, width in product.widths.items():
            slots = each * packing.slots
            sums = messages.receive_packed(self.peers, other, key, packing, width * slots)
            matrix = np.array(sums, np.int64).reshape(width, slots)[:, : product.owner_width]
            found[other] = with_noise(matrix.T, product.deviation)
        return found

    def _add_up(self, product: Product, packing: Packing, rows: Integers) -> None:
        sent = messages.receive_key(self.peers, product.owner, self._key_bits)
        key = self._keys.setdefault(product.owner, sent)  # which keeps its tables
        each = packing.plaintexts_for(product.owner_width)
        totals = [ZERO] * (rows.shape[1] * each)
        for chunk in self._chunks(rows, each):
            got = messages.receive_ciphertexts(self.peers, product.owner, key, len(chunk) * each)
            totals = list(map(key.add, totals, _weighted_sums(key, got, chunk, each)))
        draws = whole_noise((rows.shape[1], product.owner_width), product.deviation).tolist()
        noisy = map(key.add_plain, totals, [plain for row in draws for plain in packing.pack(row)])
        messages.send_ciphertexts(self.peers, product.owner, key, key.rerandomise(list(noisy)))

    def _chunks(self, rows: Integers, each: int) -> Iterator[Integers]:
        size = -(-_CIPHERTEXTS_AT_ONCE // each)
        for start in range(0, len(rows), size):
            self._progress("Multiplying under encryption", 100 * start // len(rows), 100)
            yield rows[start : start + size]


def _weighted_sums(
    key: PublicKey, ciphertexts: Sequence[Ciphertext], weights: Integers, each: int
) -> list[Ciphertext]:
    """Most weights are zero, and cost nothing."""
    addends = Addends(key, ciphertexts)

    def work(columns: Sequence[int]) -> list[Ciphertext]:
        sums = []
        for column in columns:
            used = np.flatnonzero(weights[:, column])
            for place in range(each):
                sums += addends.weighted_sums(weights[used, column, None], used * each + place)
        return sums

    return across_cores(work, range(weights.shape[1]), _COLUMNS_A_CHUNK)
