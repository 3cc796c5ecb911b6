"""For a whole plan: the stored pieces that it uses, and the purchases that complete it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

import numpy as np
from pydantic import BaseModel, ConfigDict

from epsiledger.analytics_backends.algebra.relations import Row
from epsiledger.analytics_backends.planner.plan import Plan
from epsiledger.analytics_backends.releases.pieces import Piece
from epsiledger.analytics_backends.releases.purchases import Purchase
from epsiledger.analytics_backends.releases.release import Release
from epsiledger.analytics_backends.releases.shapes import fingerprint
from epsiledger.analytics_backends.reuse.needs import ROUNDING, Need, Needs, Stored, Wish
from epsiledger.mechanisms.noise import Floats, Noise

_LARGEST = 1e99  # that a noisy value is given as, so that it is still a clean double
_MANY_CELLS = 27  # more claim no more, so that a lone total keeps a third of their share

Shelf = Callable[[str, str], Sequence[Stored]]  # from a family and a shape to the family's pieces


@dataclass(frozen=True)
class Noised:
    """All that an answer is worked out from. It is differentially private."""

    tables: list[list[Row]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    as_of: datetime | None = None


class Settled(BaseModel):
    """One release of a charge: its pieces, and how much of the price they took."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    pieces: list[Piece]
    strength: float = 0.0
    tail: float = 0.0


@dataclass
class Basket:
    plan: Plan
    wish: Wish
    settled: list[Settled]  # the first releases, if an earlier try under this charge got to them
    needs: list[Need] = field(default_factory=list)
    tables: list[list[Row]] = field(default_factory=list)  # empty for a release that is incomplete

    @property
    def purchases(self) -> list[Purchase]:
        return [need.purchase for need in self.needs if need.purchase]

    @property
    def strength_due(self) -> float:
        strengths = [each for purchase in self.purchases for each in purchase.strengths()]
        return self.wish.noise.total(strengths)

    @property
    def selections(self) -> int:
        return sum(bool(purchase.key_strength) for purchase in self.purchases)

    @property
    def surplus(self) -> float:
        return min((need.surplus for need in self.needs), default=1.0)

    @property
    def is_less_than_wished(self) -> bool:
        mechanisms = {piece.about.mechanism for need in self.needs for piece in need.found}
        return self.surplus < ROUNDING or bool(mechanisms - {self.wish.noise.mechanism})

    def family(self, release: Release) -> str:
        """A later stage means what it does only with the very pieces that it was read with."""
        used = [sorted(piece.id for piece in self.needs[at].found) for at in release.stages]
        return fingerprint(release.shape.base, used)

    def complete(self, number: int, bought: Sequence[Piece]) -> None:
        found = [*self.needs[number].found, *bought]
        self.needs[number] = Need(found, None, 1.0)
        self.tables[number] = _table(self.plan.releases[number], found)

    def noised(self) -> Noised:
        used = [at for at in range(len(self.needs)) if at in self.plan.used]
        notes = (
            note for at in used for note in _notes(self.plan.releases[at], self.needs[at].found)
        )
        times: list[datetime] = [piece.as_of for at in used for piece in self.needs[at].found]
        tables = [table if at in used else [] for at, table in enumerate(self.tables)]
        return Noised(tables, list(dict.fromkeys(notes)), min(times, default=None))


def noise_for(release: Release, plan: Plan, noise: Noise) -> Noise:
    """A release's part of the query's price."""
    return noise.share(_claim(release) / sum(map(_claim, plan.releases)))


def _claim(release: Release) -> float:
    """More cells have fewer people each, so the same noise does them more harm."""
    cells = _MANY_CELLS if release.keys.private else max(release.keys.public_cells, 1)
    return release.weight * math.cbrt(min(cells, _MANY_CELLS))


def fill_basket(plan: Plan, wish: Wish, shelf: Shelf, settled: Sequence[Settled] = ()) -> Basket:
    """Take all that is stored and will do. No private row is read."""
    basket = Basket(plan, wish, list(settled))
    for release, stage in zip(plan.releases, settled, strict=False):
        basket.needs.append(Need(stage.pieces, None, 1.0))
        basket.tables.append(_table(release, stage.pieces))
    for release in plan.releases[len(settled) :]:
        waits = any(basket.needs[at].purchase for at in release.stages)
        stored = () if waits else shelf(basket.family(release), release.outline)
        own = replace(wish, noise=noise_for(release, plan, wish.noise))
        need = Needs(release, own, stored, basket.tables).work_out()
        basket.needs.append(need)
        basket.tables.append([] if need.purchase else _table(release, need.found))
    return basket


def _table(release: Release, pieces: Sequence[Piece]) -> list[Row]:
    cells = pieces[0].cells
    aligned = [each for piece in pieces if (each := piece.in_order(cells))]
    columns = [
        _clean(np.array(column) * measure.unit)
        for measure in release.measures
        for column in release.measured(measure, aligned).columns
    ]
    return [(*cell, *values) for cell, *values in zip(cells, *columns, strict=True)]


def _clean(values: Floats) -> list[float | None]:
    clean = np.where(np.abs(values) < 1 / _LARGEST, 0.0, np.clip(values, -_LARGEST, _LARGEST))
    held = clean.astype(object)
    held[np.isnan(clean)] = None
    return list(held)


def _notes(release: Release, pieces: Sequence[Piece]) -> Iterator[str]:
    yield from (note for piece in pieces for note in piece.notes)
    notes = (release.measured(measure, pieces).note for measure in release.measures)
    yield from filter(None, notes)
