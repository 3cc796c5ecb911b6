"""Held-out people's counts by a linear model's score, with no score shown to anyone.

The solver gives each scorer a ruler, which follows from the moments alone. Each reads its own part
of a score off it, as a level, and `tallies` counts people by the sum of their levels.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field, FiniteFloat

from epsiledger.workflows.homomorphic.paillier.keys import KeyBits
from epsiledger.workflows.parties.party import Party
from epsiledger.workflows.vertical import tallies
from epsiledger.workflows.vertical.cohorts import Cohort, cells_at
from epsiledger.workflows.vertical.designs import Design
from epsiledger.workflows.vertical.logistic.scoring import LinearPart
from epsiledger.workflows.vertical.logistic.solving import Line, Solver
from epsiledger.workflows.vertical.metrics import Counts
from epsiledger.workflows.vertical.tallies import LEVELS, Levels

_BANDS_A_SIDE = 24  # of the mean score
_LEAST_DEVIATION = 1e-9


class Ruler(NamedTuple):
    middle: FiniteFloat
    step: Annotated[FiniteFloat, Field(gt=0)]
    reach: Annotated[int, Field(ge=0)]  # in steps, to either side


def rulers_for(solver: Solver, line: Line) -> dict[str, Ruler]:
    """A part has room for twice its own deviation and twice the whole score's. So even one that
    seldom moves can carry a person to the top."""
    means, deviations, whole = solver.spread(line)
    ends = np.cumsum(
        [0, *(2 * (each + max(whole, _LEAST_DEVIATION)) for each in deviations.values())]
    )
    step = float(ends[-1]) / (len(means) * LEVELS // 2)
    reaches = np.diff(np.rint(ends / step)).astype(int).tolist()
    return {
        party: Ruler(mean, step, reach)
        for (party, mean), reach in zip(means.items(), reaches, strict=True)
    }


@dataclass(frozen=True)
class Measuring:
    """Public. The first scorer is the solver."""

    design: Design
    scorers: list[str]
    deviation: float  # of the noise on a count that any one holder does not know, or 0
    key_bits: KeyBits

    def traffic(self, people: int) -> int:
        return tallies.traffic(self.design, people, len(self._bands), self.key_bits)

    def count(
        self, party: Party, cohort: Cohort, part: LinearPart | None, rulers: Mapping[str, Ruler]
    ) -> Counts | None:
        """Every holder calls it, and the label holder gets the counts. Only a scorer has a part,
        and only the solver has the rulers."""
        people = len(cohort.testing)
        levels = np.zeros(people, np.int64)
        if part:
            middle, step, reach = self._own_ruler(party, rulers)
            own = part.terms(cells_at(cohort.columns, cohort.columns, cohort.testing), people)
            levels = np.rint(np.clip((own - middle) / step, -reach, reach)).astype(np.int64) + reach
        return tallies.count_sums(
            party, self.design, cohort, levels, self._bands, self.deviation, self.key_bits
        )

    @property
    def _bands(self) -> Levels:
        reach = len(self.scorers) * LEVELS // 2
        side = min(reach, _BANDS_A_SIDE)
        return np.clip(np.arange(-reach, reach + 1), -side, side) + side

    def _own_ruler(self, party: Party, rulers: Mapping[str, Ruler]) -> Ruler:
        solver, *others = self.scorers
        if party.name != solver:
            return party.peers.receive(solver, Ruler)
        for other in others:
            party.peers.send(other, list(rulers[other]))
        return rulers[solver]
