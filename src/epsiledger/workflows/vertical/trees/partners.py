"""A partner's histograms of gradients that it cannot read, from both ends."""

from collections.abc import Sequence
from itertools import compress
from typing import Annotated

import numpy as np
from pydantic import Field

from epsiledger.policy.columns import Column
from epsiledger.workflows.homomorphic.paillier import messages
from epsiledger.workflows.homomorphic.paillier.keys import ZERO, Ciphertext, PublicKey, SecretKey
from epsiledger.workflows.homomorphic.paillier.packing import Packing
from epsiledger.workflows.homomorphic.paillier.sums import Addends
from epsiledger.workflows.parties.peers import Garbage, Peers
from epsiledger.workflows.psi.blocks import Positions
from epsiledger.workflows.vertical import encrypted
from epsiledger.workflows.vertical.binning import MOST_BINS, Binned, is_ordered
from epsiledger.workflows.vertical.encrypted import Flags
from epsiledger.workflows.vertical.trees.columns import (
    GRADIENT_STEPS,
    Columns,
    Nodes,
    Pairs,
    node_count,
)
from epsiledger.workflows.vertical.trees.nodes import Split

Widths = list[Annotated[int, Field(ge=2, le=MOST_BINS + 1)]]


def _halves(key_bits: int) -> Packing:
    """A gradient is at the foot of a plaintext's lower half, and its hessian at that of the upper.
    Packing the sums of many bins takes a squaring for each bit of a shift, and so moves both."""
    return Packing(key_bits, 2 ** (key_bits // 2 - 2) - 1, slots=2)


def _bins_in_a_half(key_bits: int, sampled: int) -> Packing:
    return Packing(_halves(key_bits).slot_bits, GRADIENT_STEPS, max(sampled, 1))


def send_gradients(
    peers: Peers, to: Sequence[str], key: SecretKey, people: int, sample: Positions, pairs: Pairs
) -> None:
    if to:
        encrypted.send_flags(peers, to, np.isin(np.arange(people), sample))
        plains = _halves(key.public.bits).pack(pairs.ravel().tolist())
        encrypted.send_addends(peers, to, key, plains)


class PartnerColumns(Columns):
    """At the label holder."""

    def __init__(
        self, peers: Peers, partner: str, key: SecretKey, columns: Sequence[Column], people: int
    ) -> None:
        widths = peers.receive(partner, Widths)
        if len(widths) != len(columns):
            raise Garbage(partner, "a number of bins for each of its features")
        super().__init__(widths, list(map(is_ordered, columns)))
        self._peers, self._partner, self._key, self._people = peers, partner, key, people

    def ask(self, nodes: Nodes) -> None:
        self._peers.send(self._partner, nodes)

    def histograms(self, sample: Positions, pairs: Pairs, nodes: Nodes) -> list[Pairs]:
        count, width, bits = node_count(nodes), sum(self.widths), self._key.public.bits
        packing, cells = _bins_in_a_half(bits, len(sample)), count * width
        is_filled = encrypted.receive_flags(self._peers, self._partner, cells)
        halves = messages.receive_packed(
            self._peers, self._partner, self._key, _halves(bits), 2 * packing.plaintexts_for(cells)
        )
        try:
            found = np.array([packing.unpack(halves[at::2], cells) for at in (0, 1)], np.int64)
        except OverflowError:
            raise Garbage(self._partner, "sums of the gradients") from None
        histograms = np.zeros((count, width, 2), np.int64)
        histograms[is_filled.reshape(count, width)] = found.T[: is_filled.sum()]
        by_feature = np.add.reduceat(histograms, np.cumsum([0, *self.widths[:-1]]), axis=1)
        for node, totals in enumerate(by_feature):
            if (totals != pairs[nodes == node].sum(axis=0)).any():
                raise Garbage(self._partner, "sums of the gradients")
        return list(histograms)

    def sides(self, splits: Sequence[Split]) -> list[Flags]:
        self._peers.send(self._partner, [split.model_dump(mode="json") for split in splits])
        return [encrypted.receive_flags(self._peers, self._partner, self._people) for _ in splits]


class Partner:
    """`splits` are those of its own that the label holder has chosen."""

    def __init__(
        self, peers: Peers, label_holder: str, key: PublicKey, matrix: Binned, widths: list[int]
    ) -> None:
        self._peers, self._holder, self._key = peers, label_holder, key
        self._matrix, self._widths = matrix, widths
        self.splits: set[Split] = set()
        peers.send(label_holder, widths)

    def serve_tree(self, depth: int) -> None:
        peers, holder = self._peers, self._holder
        sampled = self._matrix[encrypted.receive_flags(peers, holder, len(self._matrix))]
        addends = encrypted.receive_addends(peers, holder, self._key, len(sampled))
        packing = _bins_in_a_half(self._key.bits, len(sampled))
        for level in range(depth):
            nodes = peers.receive_array(holder, np.int16, [len(sampled)])
            if node_count(nodes) > 2**level:
                raise Garbage(holder, "the nodes of a level")
            self._send_sums(self._sums(addends, sampled, nodes), packing)
            self._answer(peers.receive(holder, list[Split]), 2**level)

    def _send_sums(self, sums: list[Ciphertext], packing: Packing) -> None:
        """Only the filled bins are packed, as a deep node has few. The label holder would see which
        they are from their sums, and the padding keeps their number from the gateway."""
        is_filled, key = np.array([each != ZERO for each in sums], np.bool_), self._key
        packed = packing.pack_ciphertexts(key, list(compress(sums, is_filled)))
        packed += [ZERO] * (packing.plaintexts_for(len(sums)) - len(packed))
        encrypted.send_flags(self._peers, [self._holder], is_filled)
        messages.send_ciphertexts(self._peers, self._holder, key, key.rerandomise(packed))

    def _sums(self, addends: Addends, sampled: Binned, nodes: Nodes) -> list[Ciphertext]:
        """One pass over the people serves all the nodes of a level."""
        rows, count, widest = np.flatnonzero(nodes >= 0), node_count(nodes), max(self._widths)
        if not count:
            return []
        cells = nodes[rows, None].astype(np.int64) * widest + sampled[rows]
        sums = addends.sums_by_bin(cells, count * widest, rows)
        return [
            each
            for start in range(0, count * widest, widest)
            for feature, width in zip(sums, self._widths, strict=True)
            for each in feature[start : start + width]
        ]

    def _answer(self, splits: list[Split], most: int) -> None:
        if len(splits) > most or any(
            split.party != self._peers.me or split.feature >= len(self._widths) for split in splits
        ):
            raise Garbage(self._holder, "a split for each node")
        for split in splits:
            encrypted.send_flags(self._peers, [self._holder], split.goes_left(self._matrix))
        self.splits.update(splits)
