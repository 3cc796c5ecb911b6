"""Many bounded integers in one plaintext."""

from collections.abc import Iterable, Sequence
from operator import index
from typing import SupportsIndex

from epsiledger.workflows.homomorphic.paillier.cores import across_cores
from epsiledger.workflows.homomorphic.paillier.keys import ZERO, Ciphertext, PublicKey


class Packing:
    """Signed slots, the first lowest. Plaintexts add, and multiply by a number, slot by slot.

    `largest` bounds the magnitude of a value that is packed. `growth` bounds what it is then
    multiplied by: the number of terms in a sum, or the sum of their weights' magnitudes. Both must
    be public, and `slots` may ask for fewer to a plaintext than would fit.
    """

    def __init__(
        self, key_bits: int, largest: int, growth: int = 1, slots: int | None = None
    ) -> None:
        if min(largest, growth) < 1:
            raise ValueError("the bounds of a slot must be positive")
        self.largest, self.ceiling = largest, largest * growth
        self.slot_bits = self.ceiling.bit_length() + 1
        room = (key_bits - 1) // self.slot_bits
        self.slots = room if slots is None else slots
        if not 1 <= self.slots <= room:
            raise OverflowError(f"a plaintext has room for {room} slots of {self.slot_bits} bits")
        self._shifts = range(0, self.slots * self.slot_bits, self.slot_bits)
        self._offset = sum(self.ceiling << shift for shift in self._shifts)

    def plaintexts_for(self, count: int) -> int:
        return -(-count // self.slots)

    def pack(self, values: Iterable[SupportsIndex]) -> list[int]:
        numbers = [index(value) for value in values]
        if any(abs(number) > self.largest for number in numbers):
            raise OverflowError("a value is too large for its slot")
        return [
            sum(map(int.__lshift__, numbers[start : start + self.slots], self._shifts))
            for start in range(0, len(numbers), self.slots)
        ]

    def unpack(self, plaintexts: Sequence[int], count: int) -> list[int]:
        """The first `count` slots. Raises OverflowError if any is seen to be past its bound."""
        mask, ceiling = 2**self.slot_bits - 1, self.ceiling
        raised = [plain + self._offset for plain in plaintexts]
        values = [(each >> shift & mask) - ceiling for each in raised for shift in self._shifts]
        if any(each >> self._shifts.stop for each in raised) or max(values, default=0) > ceiling:
            raise OverflowError("a slot has overflowed")
        if count > len(values):
            raise ValueError("too few plaintexts")
        return values[:count]

    def pack_ciphertexts(
        self, key: PublicKey, ciphertexts: Sequence[Ciphertext]
    ) -> list[Ciphertext]:
        """Fewer to re-randomise, send and decrypt. Each must hold one value within the bounds."""

        def work(chunk: Sequence[Ciphertext]) -> list[Ciphertext]:
            packed = ZERO
            for each in reversed(chunk):
                packed = key.add(key.multiply(packed, 2**self.slot_bits), each)
            return [packed]

        return across_cores(work, ciphertexts, self.slots)
