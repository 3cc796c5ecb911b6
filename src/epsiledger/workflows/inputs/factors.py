"""One column from each party, whose products are added up over people."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from epsiledger.mechanisms.costs import Price
from epsiledger.mechanisms.joint_noise import RingNoise
from epsiledger.workflows.inputs.answers import Answer
from epsiledger.workflows.inputs.vectors import FixedPoint, Lineup, rounding_notes
from epsiledger.workflows.parties.held import Held


@dataclass(frozen=True)
class Factors:
    """It is made from public things alone."""

    lineup: Lineup
    encodings: Mapping[str, FixedPoint]  # by party
    noise: RingNoise | None  # which each party adds

    @classmethod
    def of(
        cls, lineup: Lineup, encodings: Mapping[str, FixedPoint], price: Price | None
    ) -> "Factors":
        largest = _largest(encodings)
        noise = RingNoise.for_total(largest, price.noise, len(encodings)) if price else None
        return cls(lineup, encodings, noise)

    @property
    def named(self) -> str:
        lineup = self.lineup
        return " times ".join(f"{lineup.only_column(each)} at {each}" for each in lineup.sql)

    @property
    def ceiling(self) -> int:
        """Of the total, with all its noise."""
        of_noise = self.noise.most if self.noise else 0
        return _largest(self.encodings) * len(self.lineup.ids) + of_noise

    def read(self, party: str, data: Held) -> NDArray[np.int64]:
        vectors = self.lineup.read(party, data, not self.noise)
        values = vectors.values[self.lineup.only_column(party)]
        return self.encodings[party].encode(values, at_random=bool(self.noise)) * vectors.present

    def answer(self, name: str, total: int) -> Answer:
        unit = math.prod(each.unit for each in self.encodings.values())
        rounding = [
            note
            for party in self.lineup.sql
            for note in rounding_notes(
                party, {self.lineup.only_column(party): self.encodings[party]}
            )
        ]
        value, intervals = float(total * unit) if rounding else int(total * unit), None
        if self.noise:
            margin = (self.noise.margin + self._rounding_margin) * float(unit)
            intervals = [[[value - margin, value + margin]]]
        notes = (*self.lineup.notes, *rounding)
        return Answer([name], [[value]], intervals, notes, is_rounded=bool(rounding))

    @property
    def _rounding_margin(self) -> float:
        """Two deviations. A factor's is at most half a unit, times the other factors."""
        largest = _largest(self.encodings)
        others = (largest // each.largest for each in self.encodings.values() if each.is_rounded)
        return math.hypot(*others) * math.sqrt(len(self.lineup.ids))


def _largest(encodings: Mapping[str, FixedPoint]) -> int:
    return math.prod(each.largest for each in encodings.values())
