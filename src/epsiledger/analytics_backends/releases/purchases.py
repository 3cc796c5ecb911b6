"""What is to be bought of one release, and with how much noise."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from epsiledger.analytics_backends.algebra.relations import Row
from epsiledger.analytics_backends.releases.measures import Measure
from epsiledger.analytics_backends.releases.pieces import Piece
from epsiledger.analytics_backends.releases.release import Release
from epsiledger.mechanisms.bounds import Histogram
from epsiledger.mechanisms.noise import Mechanism


@dataclass(frozen=True)
class Part:
    """Tied measures. Each number is the strength of one draw."""

    measures: tuple[Measure, ...]
    strength: float
    bound_strengths: Mapping[Measure, float]  # for those whose bound needs a draw
    histograms: Mapping[Measure, Histogram] = field(default_factory=dict)  # learned before
    earlier: Piece | None = None  # to be topped up
    keeps_bounds: bool = False  # those of `earlier`


@dataclass(frozen=True)
class Purchase:
    whole: Release
    mechanism: Mechanism
    parts: tuple[Part, ...]
    key_strength: float = 0.0  # 0 if no keys are to be selected
    known_keys: Sequence[Row] = ((),)  # the private ones, if they are not
    known_key_strength: float = 0.0
    key_notes: tuple[str, ...] = ()

    @cached_property
    def release(self) -> Release:
        """With only the measures that are bought."""
        tied = tuple(part.measures for part in self.parts)
        noisy = {measure: self.whole.noisy[measure] for group in tied for measure in group}
        return replace(self.whole, noisy=noisy, tied=tied)

    def strengths(self) -> Iterator[float]:
        """Of every draw that will be made."""
        yield self.key_strength
        for part in self.parts:
            yield from [part.strength] * len(part.measures)
            yield from part.bound_strengths.values()
