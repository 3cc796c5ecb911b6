"""Keys and ciphertexts between parties, in bytes whose length tells nothing."""

from collections.abc import Iterable, Sequence

from gmpy2 import gcd, mpz

from epsiledger.workflows.homomorphic.paillier.keys import Ciphertext, PublicKey, SecretKey
from epsiledger.workflows.homomorphic.paillier.packing import Packing
from epsiledger.workflows.parties.peers import Garbage, Peers


def to_bytes(key: PublicKey, ciphertexts: Iterable[Ciphertext]) -> bytes:
    return b"".join(each.to_bytes(key.ciphertext_bytes) for each in ciphertexts)


def from_bytes(key: PublicKey, data: bytes) -> list[Ciphertext]:
    """Raises ValueError unless each is a unit modulo n²."""
    width = key.ciphertext_bytes
    found = [mpz.from_bytes(data[start : start + width]) for start in range(0, len(data), width)]
    product = mpz(1)
    for each in found:
        product = product * (each % key.n) % key.n
    if len(data) % width or max(found, default=0) >= key.square or gcd(product, key.n) != 1:
        raise ValueError("not ciphertexts under this key")
    return found


def send_key(peers: Peers, key: PublicKey, to: Iterable[str] | None = None) -> None:
    """By default to all the others."""
    peers.broadcast([each.to_bytes(key.bits // 8) for each in (key.n, key.h)], to)


def receive_key(peers: Peers, sender: str, bits: int) -> PublicKey:
    n, h = (mpz.from_bytes(each) for each in peers.receive(sender, tuple[bytes, bytes]))
    try:
        if n.bit_length() == bits:
            return PublicKey(n, h)
    except ValueError:
        pass
    raise Garbage(sender, f"a Paillier key of {bits} bits")


def send_ciphertexts(
    peers: Peers, to: str, key: PublicKey, ciphertexts: Sequence[Ciphertext]
) -> None:
    """As they are: re-randomise first any that were computed."""
    peers.send(to, to_bytes(key, ciphertexts))


def receive_ciphertexts(
    peers: Peers, sender: str, key: PublicKey, count: int | None
) -> list[Ciphertext]:
    """None stands for any count."""
    data = peers.receive(sender, bytes)
    try:
        if count is None or len(data) == count * key.ciphertext_bytes:
            return from_bytes(key, data)
    except ValueError:
        pass
    raise Garbage(sender, "the agreed number of Paillier ciphertexts")


def receive_packed(
    peers: Peers,
    sender: str,
    key: SecretKey,
    packing: Packing,
    count: int,
) -> list[int]:
    """`count` values, decrypted and unpacked."""
    ciphertexts = receive_ciphertexts(peers, sender, key.public, packing.plaintexts_for(count))
    try:
        return packing.unpack(key.decrypt(ciphertexts), count)
    except (ValueError, OverflowError):
        raise Garbage(sender, "encryptions of values within the agreed bounds") from None
