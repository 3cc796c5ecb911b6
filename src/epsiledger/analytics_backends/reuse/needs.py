"""For one release: which stored pieces serve, and what must still be bought."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, product

import numpy as np

from epsiledger.analytics_backends import local
from epsiledger.analytics_backends.algebra.relations import Row
from epsiledger.analytics_backends.releases.measures import Kind, Measure
from epsiledger.analytics_backends.releases.notes import SELECTED
from epsiledger.analytics_backends.releases.pieces import About, Piece, storable
from epsiledger.analytics_backends.releases.purchases import Part, Purchase
from epsiledger.analytics_backends.releases.release import BOUND_WEIGHT, KEYS_WEIGHT, Release
from epsiledger.analytics_backends.reuse.views import Derivation, as_it_is, is_exact
from epsiledger.mechanisms.bounds import FIRST_LOOK, Histogram
from epsiledger.mechanisms.noise import Mechanism, Noise

# Keys and bounds that were learned with at most this many times more noise are kept.
_STILL_GOOD = 2
_ROUNDING = 1 - 1e-6
_MOST_DERIVATIONS = 6

Stored = tuple[About, Callable[[], Piece]]


@dataclass(frozen=True)
class Wish:
    """How precise an answer must be."""

    noise: Noise  # for everything that is asked
    epsilon: float
    tolerance: float = 0.0  # a share of the value, within which a less precise piece will do
    insists: bool = False  # on this epsilon: then only a piece that was bought at it may be less
    takes_any_mechanism: bool = False


@dataclass(frozen=True)
class Need:
    found: list[Piece]
    purchase: Purchase | None
    surplus: float  # how many times more precise than wished the found pieces are


class Needs:
    def __init__(
        self,
        release: Release,
        wish: Wish,
        stored: Sequence[Stored],
        earlier: Sequence[local.NoisyTable],
    ) -> None:
        """`wish.noise` is this release's part. `stored` has the same base, the best first."""
        self._release, self._wish, self._earlier = release, wish, earlier
        self._mechanism = wish.noise.mechanism
        self._stored = [
            (about, load)
            for about, load in stored
            if wish.takes_any_mechanism or about.mechanism is self._mechanism
        ]
        self._exact = [each for each in self._stored if is_exact(each[0], release)]

    def _strength(self, weight: float) -> float:
        return self._wish.noise.share(weight / self._release.weight).strength

    def work_out(self) -> Need:
        donor = self._key_donor()
        cells = donor.cells if donor else self._listed_cells()
        served = {tied: self._serving(tied, cells) for tied in self._release.tied}
        found = [piece for piece in served.values() if piece]
        if not served and donor:
            return Need([donor], None, 1.0)
        if served and len(found) == len(served) and all(p.cells == found[0].cells for p in found):
            return Need(found, None, min(p.about.strength for p in found) / self._strength(1))
        if cells is None or self._release.shape.moving:  # there is nothing to line up with
            served, found, donor = dict.fromkeys(served), [], None
        parts = tuple(self._part(tied) for tied, piece in served.items() if not piece)
        return Need(found, self._purchase(parts, donor), 1.0)

    def _purchase(self, parts: tuple[Part, ...], donor: Piece | None) -> Purchase:
        release, private = self._release, len(self._release.keys.private)
        if not private:
            return Purchase(release, self._mechanism, parts)
        if not donor:
            return Purchase(release, self._mechanism, parts, self._strength(KEYS_WEIGHT))
        return Purchase(
            release,
            self._mechanism,
            parts,
            known_keys=list(dict.fromkeys(cell[:private] for cell in donor.cells)),
            known_key_strength=donor.about.key_strength,
            key_notes=tuple(note for note in donor.notes if SELECTED in note),
        )

    def _has_good_keys(self, about: About) -> bool:
        if not self._release.keys.private:
            return True
        has_paid = about.epsilon >= self._wish.epsilon
        return has_paid or about.key_strength * _STILL_GOOD >= self._strength(KEYS_WEIGHT)

    def _key_donor(self) -> Piece | None:
        """The piece whose keys the answer keeps, where the plan alone does not fix them."""
        if not (self._release.keys.private or self._release.shape.moving):
            return None
        good = [each for each in self._exact if self._has_good_keys(each[0])]
        best = max(good, key=lambda each: each[0].key_strength, default=None)
        return best and as_it_is(best[1](), self._release)

    def _listed_cells(self) -> list[Row] | None:
        keys = self._release.keys
        if keys.private or (not self._stored and self._release.stages):
            return None
        rows = (storable(dimension.rows(self._earlier)) for dimension in keys.public)
        return [tuple(chain(*parts)) for parts in product(*rows)] if self._stored else []

    def _views(self, names: set[str], cells: list[Row] | None) -> Iterator[Piece]:
        for about, load in self._exact:
            if names <= about.measures and self._has_good_keys(about):
                piece = _in_order(as_it_is(load(), self._release), cells)
                yield from [piece] if piece else []
        others = (
            (Derivation(about, self._release), load)
            for about, load in sorted(self._stored, key=lambda each: len(each[0].keys))
            if names <= about.measures and not is_exact(about, self._release)
            if self._has_good_keys(about)
        )
        possible = (each for each in others if each[0].is_possible)
        for derivation, load in islice(possible, _MOST_DERIVATIONS):
            view = derivation.view(load(), cells)
            yield from [view] if view and names <= view.about.measures else []

    def _serving(self, tied: tuple[Measure, ...], cells: list[Row] | None) -> Piece | None:
        names, tolerable = set(map(self._release.name, tied)), []
        for view in self._views(names, cells):
            about = view.about
            if (
                about.mechanism is self._mechanism
                and about.strength >= self._strength(1) * _ROUNDING
            ):
                return view
            if not self._wish.insists or about.epsilon >= self._wish.epsilon:
                tolerable.append((_relative_width(view, names), view))
        width, best = min(tolerable, key=lambda each: each[0], default=(math.inf, None))
        return best if width <= self._wish.tolerance else None

    def _part(self, tied: tuple[Measure, ...]) -> Part:
        """An earlier draw counts towards the precision, so only the difference is bought."""
        release, wished = self._release, self._strength(1)
        names = set(map(release.name, tied))
        earlier = next(
            (
                as_it_is(load(), release)
                for about, load in self._exact
                if about.measures == names and about.mechanism is self._mechanism
                if about.strength < wished and tied[0].kind in (Kind.SUM, Kind.PEOPLE)
                if not release.shape.moving
            ),
            None,
        )
        had = earlier.about.strength if earlier else 0.0
        keeps_bounds = had * _STILL_GOOD >= wished > 0
        histograms = {m: known for m in tied if (known := self._histogram(m))}
        learned = {measure: each.strength for measure, each in histograms.items()}
        for_bound = self._strength(BOUND_WEIGHT)
        enough = self._strength(BOUND_WEIGHT * FIRST_LOOK)
        bound_strengths = {
            measure: _difference(for_bound, learned.get(measure, 0.0))
            for measure in tied
            if release.chooses_bound(measure) and not keeps_bounds
            if learned.get(measure, 0.0) * _STILL_GOOD <= enough
        }
        return Part(
            tied, _difference(wished, had), bound_strengths, histograms, earlier, keeps_bounds
        )

    def _histogram(self, measure: Measure) -> Histogram | None:
        """In L1, the norm of a sum of one sign does not depend on the keys."""
        release, name = self._release, self._release.name(measure)
        any_keys = (
            self._mechanism is Mechanism.LAPLACE
            and measure.kind is Kind.SUM
            and not all(measure.signs)
        )
        fitting = (
            load().measured[name].histogram
            for about, load in self._stored
            if name in about.measures and about.mechanism is self._mechanism
            if about.conditions == release.shape.conditions.keys()
            if any_keys or is_exact(about, release)
        )
        return next(fitting, None)


def _difference(wished: float, had: float) -> float:
    """The strength of a draw that, pooled with an earlier one, has the wished variance."""
    return wished * math.sqrt(1 - (had / wished) ** 2) if had else wished


def _in_order(piece: Piece, cells: list[Row] | None) -> Piece | None:
    if cells is None or piece.cells == cells:
        return piece
    places = {cell: at for at, cell in enumerate(piece.cells)}
    if places.keys() != set(cells):
        return None
    order = [places[cell] for cell in cells]
    measured = {
        name: each.model_copy(
            update={"columns": tuple([c[at] for at in order] for c in each.columns)}
        )
        for name, each in piece.measured.items()
    }
    return piece.model_copy(update={"cells": cells, "measured": measured})


def _relative_width(piece: Piece, names: set[str]) -> float:
    """Half the widest interval over its value. Those of an average's parts add."""
    is_listed = np.array([None not in cell for cell in piece.cells], bool)
    widths = np.zeros(len(piece.cells))
    for name in names:
        estimate = piece.measured[name].estimate
        with np.errstate(all="ignore"):
            widths += (estimate.high - estimate.low) / 2 / np.abs(estimate.values)
    return (
        float(np.nan_to_num(widths[is_listed], nan=np.inf).max()) if is_listed.any() else math.inf
    )
