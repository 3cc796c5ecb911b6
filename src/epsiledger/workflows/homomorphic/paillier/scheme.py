"""The jobs' computations under Paillier."""

from collections.abc import Sequence

import numpy as np

from epsiledger.workflows.homomorphic.paillier import messages
from epsiledger.workflows.homomorphic.paillier.cores import across_cores
from epsiledger.workflows.homomorphic.paillier.keys import ZERO, Ciphertext, KeyBits, SecretKey
from epsiledger.workflows.homomorphic.paillier.packing import Packing
from epsiledger.workflows.homomorphic.paillier.sums import Addends
from epsiledger.workflows.homomorphic.schemes import (
    Roles,
    Scheme,
    Term,
    masked_ceiling,
    masks,
)
from epsiledger.workflows.inputs.batches import batches

_BATCH = 4096  # ciphertexts in a message, about
_POWERS_A_CHUNK = 200


class Paillier(Scheme):
    def __init__(self, roles: Roles, bits: KeyBits) -> None:
        super().__init__(roles)
        if roles.holds_key:
            self._secret = SecretKey(bits)
            self._key, self._encrypt = self._secret.public, self._secret.encrypt
            messages.send_key(self._peers, self._key)
        else:
            self._key = messages.receive_key(self._peers, roles.key_holder, bits)
            self._encrypt = self._key.encrypt

    def send_vector(self, values: Sequence[int], ceiling: int) -> None:
        self._send(Packing(self._key.bits, ceiling).pack(values))

    def return_combination(
        self, terms: Sequence[Term], offsets: Sequence[int], ceiling: int
    ) -> None:
        key, plains = self._key, Packing(self._key.bits, ceiling).pack(offsets)
        totals = [ZERO] * len(plains)
        for sender, weight in terms:
            weighted = self._times(self._receive(sender, len(plains)), weight)
            totals = list(map(key.add, totals, weighted))
        self._return(totals, plains)

    def open_combination(self, count: int, ceiling: int) -> list[int]:
        packing = Packing(self._key.bits, ceiling)
        return messages.receive_packed(
            self._peers, self.roles.computer, self._secret, packing, count
        )

    def send_factors(self, values: Sequence[int]) -> None:
        for batch in self._sent_in_batches(values, _BATCH):
            self._send(batch)

    def return_dot(self, weights: Sequence[int], offset: int) -> None:
        total = ZERO
        for batch in batches(weights, _BATCH):
            factors = Addends(self._key, self._receive(self.roles.key_holder, len(batch)))
            total = self._key.add(total, *factors.weighted_sums(np.reshape(batch, (-1, 1))))
        self._return([total], [offset])

    # A place is a row of slots with a 1 in it. The computer adds the rows that have one shift, and
    # masks each such sum. Both parties then shift in the clear: one the sums, and one the masks.

    def send_places(self, places: Sequence[int | None], width: int) -> None:
        packing = Packing(self._key.bits, masked_ceiling(len(places)))
        rows = {
            place: packing.pack(int(place == at) for at in range(width))
            for place in (None, *range(width))
        }
        for batch in self._sent_in_batches(places, _BATCH // len(rows[None])):
            self._send([plain for place in batch for plain in rows[place]])

    def return_tally(self, shifts: Sequence[int], width: int) -> list[int]:
        packing = Packing(self._key.bits, masked_ceiling(len(shifts)))
        length = packing.plaintexts_for(width)
        sums = [[ZERO] * length for _ in range(width)]
        for batch in batches(shifts, _BATCH // length):
            rows = batches(self._receive(self.roles.key_holder, len(batch) * length), length)
            for shift, row in zip(batch, rows, strict=True):
                sums[shift] = list(map(self._key.add, sums[shift], row))
        covers = [masks(width, len(shifts)) for _ in sums]
        for row, cover in zip(sums, covers, strict=True):
            self._return(row, packing.pack(cover))
        return _shifted_total(covers)

    def open_tally(self, count: int, width: int) -> list[int]:
        ceiling = masked_ceiling(count)
        return _shifted_total([self.open_combination(width, ceiling) for _ in range(width)])

    def _times(self, ciphertexts: list[Ciphertext], weight: int) -> list[Ciphertext]:
        if weight == 1:
            return ciphertexts
        return across_cores(
            lambda chunk: [self._key.multiply(each, weight) for each in chunk],
            ciphertexts,
            _POWERS_A_CHUNK,
        )

    def _send(self, plains: Sequence[int]) -> None:
        encrypted = self._encrypt(plains)
        messages.send_ciphertexts(self._peers, self.roles.computer, self._key, encrypted)

    def _receive(self, sender: str, count: int) -> list[Ciphertext]:
        return messages.receive_ciphertexts(self._peers, sender, self._key, count)

    def _return(self, ciphertexts: Sequence[Ciphertext], offsets: Sequence[int]) -> None:
        results = self._key.rerandomise(list(map(self._key.add_plain, ciphertexts, offsets)))
        messages.send_ciphertexts(self._peers, self.roles.key_holder, self._key, results)


def _shifted_total(rows: list[list[int]]) -> list[int]:
    shifted = (row[shift:] + row[:shift] for shift, row in enumerate(rows))
    return list(map(sum, zip(*shifted, strict=True)))
