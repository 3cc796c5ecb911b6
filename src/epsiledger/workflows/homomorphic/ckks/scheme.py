"""The jobs' computations under CKKS.

A ciphertext's error grows with the computer's weights, and the key holder can read it. So a result
gets a fresh encryption added, and is then rescaled by 91 bits, which rounds that error away (de
Castro, Juvekar and Vaikuntanathan 2021). It changes a rounding with a chance of about 2⁻⁸³ times
the weights' L2 norm, for each value. Every coefficient that is not a result gets a uniform mask.
"""

import secrets
from collections.abc import Iterable, Sequence
from typing import Any

from epsiledger.workflows.homomorphic.ckks import limits
from epsiledger.workflows.homomorphic.ckks.keys import Keys
from epsiledger.workflows.homomorphic.ckks.limits import DEGREE
from epsiledger.workflows.homomorphic.ckks.ring import saved
from epsiledger.workflows.homomorphic.schemes import (
    Roles,
    Scheme,
    Term,
    masked_ceiling,
    masks,
)
from epsiledger.workflows.inputs.batches import batches
from epsiledger.workflows.parties.peers import Garbage


class Ckks(Scheme):
    def __init__(self, roles: Roles) -> None:
        super().__init__(roles)
        self._keys = keys = Keys(self._peers, roles.key_holder)
        self._ring, self._evaluator = keys.ring, keys.evaluator

    def send_vector(self, values: Sequence[int], ceiling: int) -> None:
        _check_range(values, ceiling)
        for batch in batches(values, DEGREE):
            self._send(batch)

    def return_combination(
        self, terms: Sequence[Term], offsets: Sequence[int], ceiling: int
    ) -> None:
        _check_range(offsets, ceiling)
        totals = [self._masked(batch) for batch in batches(offsets, DEGREE)]
        for sender, weight in terms:
            for total in totals:
                self._add_product(total, sender, [weight])
        for total in totals:
            self._return(total)

    def open_combination(self, count: int, ceiling: int) -> list[int]:
        _check_range((), ceiling)
        values = []
        for batch in batches(range(count), DEGREE):
            result = self._ciphertext(self.roles.computer, is_result=True)
            values += self._keys.decrypt(result, len(batch))
        return self._within(values, ceiling)

    def send_factors(self, values: Sequence[int]) -> None:
        for batch in self._sent_in_batches(values, DEGREE):
            self._send(batch)

    def return_dot(self, weights: Sequence[int], offset: int) -> None:
        self._return_correlation(batches(weights, DEGREE), [offset])

    # A place is twice round the circle, with a 1 each time. A weight of 1 at its shift then moves
    # one whole turn to the first coefficients.

    def send_places(self, places: Sequence[int | None], width: int) -> None:
        for batch in self._sent_in_batches(places, DEGREE // (2 * width)):
            self._send([int(place == at % width) for place in batch for at in range(2 * width)])

    def return_tally(self, shifts: Sequence[int], width: int) -> list[int]:
        share = masks(width, len(shifts))
        weights = (
            [int(shift == at) for shift in batch for at in range(2 * width)]
            for batch in batches(shifts, DEGREE // (2 * width))
        )
        self._return_correlation(weights, share)
        return share

    def open_tally(self, count: int, width: int) -> list[int]:
        return self.open_combination(width, masked_ceiling(count))

    def _return_correlation(self, weights: Iterable[Sequence[int]], offsets: list[int]) -> None:
        """Result k is the sum of weight t times value t + k. In this ring X⁻ᵗ = −X^(DEGREE − t)."""
        total = self._masked(offsets)
        for first, *rest in weights:
            inverted = [first, *[0] * (DEGREE - 1 - len(rest)), *(-each for each in rest[::-1])]
            self._add_product(total, self.roles.key_holder, inverted)
        self._return(total)

    def _encrypted(self, values: Sequence[int]) -> Any:
        return self._keys.encrypt(values, self._ring.scale)

    def _masked(self, offsets: Sequence[int]) -> Any:
        rest = (secrets.randbelow(self._ring.kept_modulus) for _ in range(DEGREE - len(offsets)))
        return self._encrypted([*offsets, *rest])

    def _add_product(self, total: Any, sender: str, weights: Sequence[int]) -> None:
        term = self._ciphertext(sender, is_result=False)
        if any(weights):  # SEAL refuses to multiply by zero
            self._evaluator.multiply_plain_inplace(term, self._ring.encode(weights, 1))
            self._evaluator.add_inplace(total, term)

    def _send(self, values: Sequence[int]) -> None:
        self._peers.send(self.roles.computer, saved(self._encrypted(values), limits.FRESH_BYTES))

    def _return(self, total: Any) -> None:
        self._evaluator.rescale_to_inplace(total, self._ring.result_level)
        self._peers.send(self.roles.key_holder, saved(total, limits.RESULT_BYTES))

    def _ciphertext(self, sender: str, is_result: bool) -> Any:
        data = self._peers.receive(sender, bytes)
        try:
            return self._keys.read(data, is_result, None if is_result else self._ring.scale)
        except ValueError:
            raise Garbage(sender, "a CKKS ciphertext of the agreed form") from None


def _check_range(values: Sequence[int], ceiling: int) -> None:
    if not max(map(abs, values), default=0) <= ceiling <= limits.LARGEST:
        raise OverflowError("a value could outgrow the modulus")
