"""A ciphertext for each person, and lists of people, between parties."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from epsiledger.workflows.homomorphic.paillier import messages
from epsiledger.workflows.homomorphic.paillier.keys import Ciphertext, PublicKey, SecretKey
from epsiledger.workflows.homomorphic.paillier.sums import Addends
from epsiledger.workflows.inputs.batches import batches
from epsiledger.workflows.parties.peers import Peers

Flags = NDArray[np.bool_]

_BATCH = 1 << 15  # ciphertexts in a message


def send_addends(peers: Peers, to: Sequence[str], key: SecretKey, plains: Sequence[int]) -> None:
    for batch in batches(plains, _BATCH):
        peers.broadcast(messages.to_bytes(key.public, key.encrypt(batch)), to)


def receive_addends(peers: Peers, sender: str, key: PublicKey, count: int) -> Addends:
    found: list[Ciphertext] = []
    for batch in batches(range(count), _BATCH):
        found += messages.receive_ciphertexts(peers, sender, key, len(batch))
    return Addends(key, found)


def send_flags(peers: Peers, to: Sequence[str], flags: Flags) -> None:
    peers.broadcast(np.packbits(flags), to)


def receive_flags(peers: Peers, sender: str, count: int) -> Flags:
    packed = peers.receive_array(sender, np.uint8, [-(-count // 8)])
    return np.unpackbits(packed, count=count).view(np.bool_)
