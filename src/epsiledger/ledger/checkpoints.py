"""Cuts signed with Ed25519, to keep elsewhere. The key is never in the ledger it vouches for."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import BaseModel, Field, ValidationError

from epsiledger.errors import SetupError
from epsiledger.keys import public_key_of
from epsiledger.ledger.cuts import Cut


class Checkpoint(BaseModel, frozen=True, extra="forbid"):
    format: Literal["epsiledger checkpoint 1"] = "epsiledger checkpoint 1"
    signed_at: Annotated[str, Field(pattern=r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$")]
    cut: Cut
    public_key: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
    signature: Annotated[str, Field(pattern=r"^([0-9a-f]{2})*$")] = ""

    @property
    def message(self) -> bytes:
        """What is signed: one value to a line."""
        values = self.format, self.signed_at, *self.cut.model_dump().values()
        return "".join(f"{value}\n" for value in values).encode()


def new_key() -> bytes:
    """As PEM, which OpenSSL reads and writes too."""
    return Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def load_key(pem: bytes) -> Ed25519PrivateKey:
    try:
        key = serialization.load_pem_private_key(pem, password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise SetupError(
            "The key is not an unencrypted Ed25519 key in PEM. `epsiledger audit keygen` makes one."
        )
    return key


def sign(cut: Cut, key: Ed25519PrivateKey, now: datetime) -> Checkpoint:
    signed_at = f"{now.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
    unsigned = Checkpoint(signed_at=signed_at, cut=cut, public_key=public_key_of(key))
    return unsigned.model_copy(update={"signature": key.sign(unsigned.message).hex()})


def read_checkpoint(text: bytes, pinned_key: str) -> Checkpoint:
    try:
        checkpoint = Checkpoint.model_validate_json(text)
    except ValidationError:
        raise SetupError("It is not a file that `epsiledger audit checkpoint` wrote.") from None
    if checkpoint.public_key != pinned_key.strip().lower():
        raise SetupError(f"It is signed by the key {checkpoint.public_key}, not by the one given.")
    try:
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(checkpoint.public_key))
        key.verify(bytes.fromhex(checkpoint.signature), checkpoint.message)
    except InvalidSignature:
        raise SetupError("It was altered after it was signed.") from None
    return checkpoint
