"""Counts of the training people in each feature's bins, by label and by period.

The label holder encrypts each person's flags, and a partner adds them up by its bins. Both add
noise before anyone sees the counts. The label holder counts its own features by itself.
"""

import math
from dataclasses import dataclass

import numpy as np

from epsiledger.mechanisms.bulk_noise import noised
from epsiledger.mechanisms.noise import Floats
from epsiledger.workflows.homomorphic.paillier import messages
from epsiledger.workflows.homomorphic.paillier.keys import KeyBits, SecretKey
from epsiledger.workflows.homomorphic.paillier.packing import Packing
from epsiledger.workflows.parties.peers import Garbage, Peers
from epsiledger.workflows.vertical import encrypted, metrics
from epsiledger.workflows.vertical.binning import MOST_BINS, Binned, Bins, binned
from epsiledger.workflows.vertical.cohorts import Cohort
from epsiledger.workflows.vertical.designs import Design
from epsiledger.workflows.vertical.shares import STEPS, whole_noise

_FLAGS = 4  # the label 0 and 1, and the earlier and later period
_SLOT_LIMIT = 2**54  # in steps: 2^33 people, or thousands of the widest deviations


@dataclass(frozen=True)
class Evidence:
    """Of one feature."""

    bins: Bins
    by_label: Floats
    by_period: Floats
    deviation: float

    @property
    def weights(self) -> list[float | None]:
        """ln(share of the positives / share of the negatives). None for a bin that seems empty."""
        if self.information_value is None:
            return [None] * self.bins.width
        is_filled = metrics.is_filled(self.by_label, self.deviation)
        negatives, positives = metrics.smoothed_shares(self.by_label[:, is_filled], self.deviation)
        found = iter(np.log(positives / negatives).tolist())
        return [next(found) if each else None for each in is_filled]

    @property
    def information_value(self) -> float | None:
        return self._divergence(self.by_label)

    @property
    def stability_index(self) -> float | None:
        return self._divergence(self.by_period)

    def _divergence(self, table: Floats) -> float | None:
        """None where one of the two groups cannot be told from empty."""
        if not metrics.fewest(table, self.deviation):
            return None
        return metrics.divergence(table, self.deviation)


class Counting:
    """One holder's end. Without a `deviation`, the counts are exact."""

    def __init__(
        self, peers: Peers, design: Design, cohort: Cohort, deviation: float, key_bits: KeyBits
    ) -> None:
        self._peers, self._design, self._cohort = peers, design, cohort
        self._deviation, self._key_bits = deviation, key_bits
        self._flags = Packing(key_bits, _SLOT_LIMIT, slots=_FLAGS)
        self._bins = Packing(key_bits, 2 ** (_FLAGS * self._flags.slot_bits - 1) - 1)

    def at_label_holder(self, bins: dict[str, Bins]) -> dict[str, dict[str, Evidence]]:
        peers, design, cohort = self._peers, self._design, self._cohort
        groups = np.column_stack([cohort.labels, cohort.periods])[cohort.training]
        flags = (groups[:, :, None] == (0, 1)).reshape(-1, _FLAGS).astype(np.int64)
        key = SecretKey(self._key_bits)
        messages.send_key(peers, key.public)
        encrypted.send_addends(
            peers, design.partners, key, self._flags.pack((flags * STEPS).ravel().tolist())
        )
        found: dict[str, dict[str, Evidence]] = {peers.me: {}}
        for (name, own), column in zip(bins.items(), self._matrix(bins).T, strict=True):
            table = np.array([np.bincount(column, each, own.width) for each in flags.T], float)
            found[peers.me][name] = self._evidence(own, table, noises=1)
        return found | {partner: self._of(partner, key) for partner in design.partners}

    def at_partner(self, bins: dict[str, Bins]) -> None:
        peers, holder, matrix = self._peers, self._design.label_holder, self._matrix(bins)
        key = messages.receive_key(peers, holder, self._key_bits)
        addends = encrypted.receive_addends(peers, holder, key, len(matrix))
        widths = [each.width for each in bins.values()]
        rows = addends.sums_by_bin(matrix, max(widths, default=1))
        sums = [each for row, width in zip(rows, widths, strict=True) for each in row[:width]]
        noise = self._flags.pack(whole_noise(len(sums) * _FLAGS, self._deviation * STEPS).tolist())
        packed = self._bins.pack_ciphertexts(key, list(map(key.add_plain, sums, noise)))
        peers.send(holder, [each.cuts for each in bins.values()])
        messages.send_ciphertexts(peers, holder, key, key.rerandomise(packed))

    def _matrix(self, bins: dict[str, Bins]) -> Binned:
        return binned(bins, self._cohort.columns, len(self._cohort))[self._cohort.training]

    def _of(self, partner: str, key: SecretKey) -> dict[str, Evidence]:
        columns, found = self._design.features[partner], {}
        cuts = self._peers.receive(partner, list[tuple[float, ...]])
        try:
            bins = [Bins(column=c, cuts=at) for c, at in zip(columns.values(), cuts, strict=True)]
            if any(each.width > MOST_BINS + 1 for each in bins):
                raise ValueError("too many bins")
            count = sum(each.width for each in bins)
            sums = messages.receive_packed(self._peers, partner, key, self._bins, count)
            table = np.reshape(self._flags.unpack(sums, count * _FLAGS), (-1, _FLAGS)).T / STEPS
        except (ValueError, OverflowError):
            raise Garbage(partner, "the cut points and counts of its features") from None
        for name, own in zip(columns, bins, strict=True):
            found[name] = self._evidence(own, table[:, : own.width], noises=2)
            table = table[:, own.width :]
        return found

    def _evidence(self, bins: Bins, table: Floats, noises: int) -> Evidence:
        """The label holder adds its noise here, which makes so many `noises` in all."""
        if self._deviation:
            table = noised(table, self._deviation)
        return Evidence(bins, table[:2], table[2:], self._deviation * math.sqrt(noises))
