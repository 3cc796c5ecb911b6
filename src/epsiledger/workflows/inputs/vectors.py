"""One row of numbers for each person, lined up across parties by a public range of ids.

Every party's vectors have a place for every id that the policy allows, so their length and order
say nothing of who is where. A person who is absent has zeros, and a flag that says so.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from epsiledger.analytics_backends.algebra.expressions import PERSON, Type
from epsiledger.analytics_backends.planner.own_rows import RowsPlan
from epsiledger.errors import JobFailed, QueryRefused, TooLarge
from epsiledger.mechanisms.bulk_noise import rounded_at_random
from epsiledger.mechanisms.costs import as_written
from epsiledger.workflows.inputs.layouts import power_of_ten_from
from epsiledger.workflows.parties.held import Held
from epsiledger.workflows.settings import Setting

MOST_IDS = 10_000_000
ONE_ROW = "Where a table's `max_rows` is 1, only one row of each person counts."
EXACTLY_SHOWN = (
    "With few people, or with inputs that single one out, that can show a person's value. If a "
    "party has an id outside its `bounds`, the job stops, and says which party."
)

_FEWEST_STEPS = 1000  # that there must be room for, in a column that is rounded
_MOST_UNITS = 2**48  # of a value that is rounded: a float's last digits are not the decimal's


@dataclass(frozen=True)
class FixedPoint:
    """A column's values as whole multiples of `unit`, from `low` to `high` of them."""

    unit: Fraction
    low: int
    high: int
    is_rounded: bool  # or every value that the column can have is such a multiple
    centre: Fraction = Fraction(0)  # the value that 0 stands for

    @property
    def largest(self) -> int:
        return max(abs(self.low), abs(self.high), 1)

    def encode(self, values: NDArray[np.float64], at_random: bool = False) -> NDArray[np.int64]:
        """Rounded to the nearest unit, many like values all err one way. At random, none does."""
        units = (values - float(self.centre)) / float(self.unit)
        units = np.clip(units, -(2.0**62), 2.0**62)
        whole = rounded_at_random(units) if at_random and self.is_rounded else np.rint(units)
        # Clipped as integers too, since a float cannot hold every large one.
        return np.clip(whole.astype(np.int64), self.low, self.high)


@dataclass(frozen=True, repr=False)
class Vectors:
    """Private. The first place is that of the lowest id."""

    present: NDArray[np.bool_]  # the person has a row here, with no NULL in it
    values: Mapping[str, NDArray[np.float64]]  # clamped to their bounds


class Lineup:
    """It is made from public things alone, and refuses what cannot be lined up."""

    def __init__(self, sql: Mapping[str, str], setting: Setting, most_ids: int = MOST_IDS) -> None:
        self.sql = dict(sql)
        self.plans = {party: setting.rows_plan(party, each) for party, each in sql.items()}
        if len({setting.dataset_of(party).population for party in sql}) > 1:
            raise QueryRefused(
                "The parties' datasets are of different populations, so an id does not mean the "
                "same person at each.",
                "The policy can put them in one population.",
            )
        if setting.overlap(sql) < len(sql):
            raise QueryRefused(
                "The policy says that nobody is in two of these datasets, so there is nobody to "
                "line up."
            )
        self._id_bounds = {party: _id_bounds(party, self.plans[party], setting) for party in sql}
        ends = self._id_bounds.values()
        self.ids = range(max(low for low, _ in ends), min(high for _, high in ends) + 1)
        if not self.ids:
            raise QueryRefused("The `bounds` of the parties' person columns have no id in common.")
        if self.ids.stop - self.ids.start > most_ids:
            raise TooLarge(
                f"The `bounds` of the person columns allow over {most_ids:,} ids.",
                "Narrow them, or number the people from 1.",
            )
        for party, plan in self.plans.items():
            for column in plan.columns:
                plan.bounds(column)
            if plan.rows_a_person > 1:
                raise QueryRefused(
                    f"The SQL of `{party}` can give one person several rows.",
                    "Aggregate with GROUP BY on the person column, or give the table "
                    "`max_rows: 1` in the policy.",
                )

    @property
    def notes(self) -> tuple[str, ...]:
        return (
            f"People with an id from {self.ids[0]:,} to {self.ids[-1]:,} count, if they have a row "
            "without a NULL at every party. A value outside its bounds counts as the nearer one.",
            ONE_ROW,
        )

    @property
    def whom(self) -> str:
        return f"the people whom they all have, with ids from {self.ids[0]:,} to {self.ids[-1]:,}"

    def columns(self, party: str) -> list[str]:
        return list(self.plans[party].columns)

    def only_column(self, party: str) -> str:
        column, *others = self.columns(party)
        if others:
            raise QueryRefused(
                f"The SQL of `{party}` must select just one column.",
                "Leave out the person column: the job lines people up by itself.",
            )
        return column

    def bounds(self, party: str, column: str) -> tuple[float, float]:
        return self.plans[party].bounds(column)

    def is_whole(self, party: str, column: str) -> bool:
        return self.plans[party].columns[column].type in (Type.INTEGER, Type.BOOLEAN)

    def fixed_point(
        self, party: str, column: str, largest: int, is_exact: bool, centred: bool = False
    ) -> FixedPoint:
        """In the finest power of ten that keeps every value within `largest` units of zero, or of
        the middle of its bounds, so that decimals are exact. A whole number's unit is never under
        1, unless its middle is a half. It refuses too few units, and to round whole numbers in an
        exact job."""
        low, high = map(as_written, self.bounds(party, column))
        centre = (low + high) / 2 if centred else Fraction(0)
        is_whole, reach = self.is_whole(party, column), max(centre - low, high - centre)
        exact_unit = Fraction(1, centre.denominator)
        if is_whole and reach <= exact_unit * largest and max(-low, high) < 2**53:
            unit = exact_unit
        else:
            least = max(reach / min(largest, _MOST_UNITS), 1 if is_whole else 1e-100)
            unit, is_whole = Fraction(power_of_ten_from(float(least))), False
            centre = round(centre / unit) * unit
            if largest < _FEWEST_STEPS or (is_exact and self.is_whole(party, column)):
                raise QueryRefused(
                    f"For the sums to fit, `{column}` at `{party}` would be rounded to a multiple "
                    f"of {float(unit):g}.",
                    "Narrow the bounds of the columns or of the ids, or use fewer columns.",
                )
        first, last = math.floor((low - centre) / unit), math.ceil((high - centre) / unit)
        ends = (min(max(end, -largest), largest) for end in (first, last))
        return FixedPoint(unit, next(ends), next(ends), not is_whole, centre)

    def rehearse(self, party: str, data: Held | None) -> None:
        if data and party in self.sql:
            data.rows_plan(self.sql[party])

    def read(self, party: str, data: Held, is_exact: bool) -> Vectors:
        """Only an exact job can stop for a stray id, as that shows something of the rows."""
        rows = data.rows(self.sql[party])
        numbers = {
            column: np.clip(np.array(values, np.float64), *self.bounds(party, column))
            for column, values in rows.columns.items()
        }
        ids, (first, last) = np.array(rows.people, np.int64), self._id_bounds[party]
        if is_exact and ((ids < first) | (ids > last)).any():
            raise JobFailed(
                f"The party {party} has ids outside {first:,} to {last:,}, which would not count.",
                "Widen the person column's `bounds` in the policy, or leave them out with WHERE.",
            )
        counts = (ids >= self.ids[0]) & (ids <= self.ids[-1])
        for values in numbers.values():
            counts &= ~np.isnan(values)
        places = ids[counts] - self.ids[0]
        present = np.zeros(len(self.ids), np.bool_)
        present[places] = True
        vectors = {column: np.zeros(len(self.ids)) for column in numbers}
        for column, values in numbers.items():
            vectors[column][places] = values[counts]
        return Vectors(present, vectors)


def rounding_notes(party: str, encodings: Mapping[str, FixedPoint]) -> list[str]:
    return [
        f"Each value of {column} at {party} is rounded to a multiple of {float(each.unit):g}."
        for column, each in encodings.items()
        if each.is_rounded
    ]


def _id_bounds(party: str, plan: RowsPlan, setting: Setting) -> tuple[int, int]:
    catalog = setting.catalog_of(party)
    domains = [
        column.domain
        for table in plan.reads
        for column in catalog[table].columns.values()
        if column.identifies == PERSON and column.type is Type.INTEGER and column.domain.is_bounded
    ]
    if not (domains and plan.has_ids and plan.person.type is Type.INTEGER):
        raise QueryRefused(
            f"The people of `{party}` have no public range of ids to line them up by.",
            "List the person column in the policy, as `{type: integer, bounds: [FIRST, LAST]}`.",
        )
    return min(each.low for each in domains), max(each.high for each in domains)
