"""The people whom all the holders have, in one order, split into training and testing."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

from epsiledger.analytics_backends.sources.fetched_columns import picked
from epsiledger.workflows.learning.features import positions
from epsiledger.workflows.parties.held import Rows
from epsiledger.workflows.parties.party import Party
from epsiledger.workflows.psi.alignment import align
from epsiledger.workflows.psi.blocks import Positions
from epsiledger.workflows.psi.ids import digests
from epsiledger.workflows.vertical.designs import Design

Cells = dict[str, Sequence[Any]]


@dataclass(frozen=True, repr=False)
class Cohort:
    """Private. Place i is the same person at every holder, and nobody has two places."""

    ids: list[str]
    columns: Cells  # this holder's features, as stored
    is_held_out: NDArray[np.bool_]
    labels: NDArray[np.int64]  # 0 or 1. Empty, except at the label holder.
    periods: NDArray[np.int64]  # 0 for earlier, 1 for later, -1 for unknown. Likewise.

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def training(self) -> Positions:
        return np.flatnonzero(~self.is_held_out)

    @property
    def testing(self) -> Positions:
        return np.flatnonzero(self.is_held_out)


def gather(party: Party, design: Design) -> Cohort:
    """Every holder calls it."""
    spec, has_labels = design.spec, party.name == design.label_holder
    rows = usable_rows(party, design)
    shared = align(party, design.holders, rows, ignore_case=spec.ignore_case)
    labels = periods = np.zeros(0, np.int64)
    if has_labels:
        labels = positions(design.label, rows.columns[spec.label])[shared.rows]
        periods = np.full(len(shared), -1)
        if design.period and spec.period:
            periods = positions(design.period, rows.columns[spec.period])[shared.rows]
    columns = cells_at(rows.columns, design.features[party.name], shared.rows)
    is_held_out = held_out(shared.ids, spec.split_key, spec.held_out)
    return Cohort(shared.ids, columns, is_held_out, labels, periods)


def held_out(ids: Sequence[str], split_key: str, share: float) -> NDArray[np.bool_]:
    """By each normalised id alone, so that nobody's presence moves anyone else."""
    return drawn(ids, b"held out", split_key, share)


def drawn(ids: Sequence[str], purpose: bytes, name: str, share: float) -> NDArray[np.bool_]:
    """The same people each time, for one purpose and name. It is no secret sample."""
    key = blake2b(name.encode("utf-8", "surrogatepass"), person=purpose).digest()
    return np.asarray(digests(ids, key)[:, 0] / 2**64 < share)


def cells_at(columns: Mapping[str, Sequence[Any]], names: Iterable[str], at: Positions) -> Cells:
    return {name: picked(columns[name], at) for name in names}


def usable_rows(party: Party, design: Design) -> Rows:
    """A row without a label is left out before a person's row is chosen, or they are matched."""
    rows = party.data.rows(design.sql[party.name])
    if party.name != design.label_holder:
        return rows
    at = np.flatnonzero(positions(design.label, rows.columns[design.spec.label]) >= 0)
    return Rows(rows.plan, tuple(picked(rows.people, at)), cells_at(rows.columns, rows.columns, at))
