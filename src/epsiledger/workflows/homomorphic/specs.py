"""What the specs of all encrypted jobs have."""

from importlib.util import find_spec
from typing import Literal, Self

from pydantic import Field, model_validator

from epsiledger.errors import JobFailed, QueryRefused
from epsiledger.workflows.homomorphic.ckks import limits as ckks
from epsiledger.workflows.homomorphic.paillier.keys import KeyBits
from epsiledger.workflows.homomorphic.paillier.packing import Packing
from epsiledger.workflows.homomorphic.paillier.scheme import Paillier
from epsiledger.workflows.homomorphic.schemes import Roles, Scheme
from epsiledger.workflows.parties.party import Party
from epsiledger.workflows.specs import Spec


class EncryptedSpec(Spec):
    scheme: Literal["paillier", "ckks"] = "paillier"
    key_bits: KeyBits = Field(default=2048, description="Of a Paillier key.")

    @model_validator(mode="after")
    def _check_key_bits(self) -> Self:
        if self.scheme == "ckks" and self.key_bits != 2048:
            raise ValueError("`key_bits` is for `scheme: paillier`; CKKS has one size of key")
        return self

    @property
    def under(self) -> str:
        return "under CKKS" if self.scheme == "ckks" else f"under {self.key_bits}-bit Paillier"

    def party_named(self, setting: str, name: str) -> str:
        if name not in self.parties:
            raise QueryRefused(
                f"`{setting}` names no party of this job.", f"It has: {', '.join(self.parties)}."
            )
        return name

    def check_range(self, ceiling: int) -> None:
        """Either scheme would give a wrong value past its modulus, and no sign of it."""
        largest = ckks.LARGEST if self.scheme == "ckks" else 2 ** (self.key_bits - 2) - 1
        if ceiling > largest:
            raise QueryRefused(
                f"By the policy's bounds the sums could need {ceiling.bit_length()} bits, and "
                f"there is room for {largest.bit_length() - 1} {self.under}.",
                "Use `scheme: paillier`, or a lower `epsilon`.",
            )

    def vector_bytes(self, count: int, ceiling: int | None, is_result: bool = False) -> int:
        """Without a ceiling, Paillier packs nothing."""
        if self.scheme == "ckks":
            return -(-count // ckks.DEGREE) * (ckks.RESULT_BYTES if is_result else ckks.FRESH_BYTES)
        if ceiling:
            count = Packing(self.key_bits, ceiling).plaintexts_for(count)
        return count * self.key_bits // 4

    @property
    def key_bytes(self) -> int:
        return ckks.KEY_BYTES if self.scheme == "ckks" else self.key_bits // 4

    def rehearse(self, party: Party) -> None:
        if self.scheme == "ckks" and not find_spec("tenseal"):
            raise JobFailed(
                f"The party {party.name} cannot use CKKS.",
                "There, run `pip install 'epsiledger[ckks]'`. Or use Paillier.",
            )

    def join(self, party: Party, key_holder: str, computer: str) -> Scheme:
        roles = Roles(party.peers, key_holder, computer, party.progress)
        if self.scheme == "paillier":
            return Paillier(roles, self.key_bits)
        from epsiledger.workflows.homomorphic.ckks.scheme import Ckks

        return Ckks(roles)
