"""Where the unlisted values, which a stored piece keeps under NULL, could belong in a roll-up."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date

import numpy as np

from epsiledger.analytics_backends.algebra.expressions import Call, Expr, columns_in, walk
from epsiledger.analytics_backends.algebra.relations import Row
from epsiledger.analytics_backends.inference.facts import Facts
from epsiledger.analytics_backends.releases.pieces import storable
from epsiledger.mechanisms.noise import Floats

_BUCKETING = ("date_trunc", "to_date", "to_timestamp", "as")


class Strays:
    def __init__(
        self, loose: Mapping[int, frozenset[int]], mapped: Sequence[Row], cells: Sequence[Row]
    ) -> None:
        """A stored cell in `loose` could belong to any of `cells` that differs from where it is
        `mapped` only in its loose places."""
        self._groups: dict[frozenset[int], dict[Row, list[int]]] = {}
        self._cells = cells
        for at, places in loose.items():
            groups = self._groups.setdefault(places, defaultdict(list))
            groups[_without(mapped[at], places)].append(at)

    def reach(self, amounts: Floats) -> Floats:
        """For each cell, the total over the stored cells that could belong to it."""
        reached = np.zeros(len(self._cells))
        for places, groups in self._groups.items():
            totals = {rest: amounts[members].sum() for rest, members in groups.items()}
            reached += [totals.get(_without(cell, places), 0.0) for cell in self._cells]
        return reached


def is_listed_alone(cells: Sequence[Row], place: int) -> bool:
    """Of keys that are listed together, all are NULL where any one has an unlisted value."""
    places = frozenset([place])
    beside_null = sum(cell[place] is None for cell in cells)
    return beside_null == len({_without(cell, places) for cell in cells})


def lets_only_listed_through(facts: Facts, key: Expr, listed: set[object]) -> bool:
    certain = facts.certain_domain(key)
    if certain.nullable or not (certain.is_bounded or certain.is_empty):
        return False
    if certain.values is not None:
        return set(storable([tuple(certain.values)])[0]) <= listed
    if type(certain.low) is int:
        few = certain.high - certain.low < len(listed)
        return few and set(range(certain.low, certain.high + 1)) <= listed
    has_ends = set(storable([(certain.low, certain.high)])[0]) <= listed
    return has_ends and isinstance(certain.low, date) and _has_no_gaps(facts, facts.in_full(key))


def _has_no_gaps(facts: Facts, key: Expr) -> bool:
    """Every bucket of a time between two bounds is listed."""
    is_bucket = all(part.function in _BUCKETING for part in walk(key) if isinstance(part, Call))
    return is_bucket and all(facts.domain(column).values is None for column in columns_in(key))


def _without(cell: Row, places: frozenset[int]) -> Row:
    return tuple(value for at, value in enumerate(cell) if at not in places)
