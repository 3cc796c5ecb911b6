"""The covariance of each of one party's columns with each of another's, over the people of both.

A party's rows are a flag for being present, and its columns less the middles of their bounds. The
inner products of all of one's with all of the other's give the count, the sums and the products.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from itertools import product

import numpy as np
from pydantic import Field

from epsiledger.errors import QueryRefused, TooLarge
from epsiledger.mechanisms.costs import Price
from epsiledger.mechanisms.joint_noise import RingNoise
from epsiledger.workflows.inputs.answers import Answer
from epsiledger.workflows.inputs.statements import PartySql, sql_of_each
from epsiledger.workflows.inputs.vectors import FixedPoint, Lineup, rounding_notes
from epsiledger.workflows.mpc import products
from epsiledger.workflows.mpc.computation import Computation
from epsiledger.workflows.mpc.dealing import dealer_of
from epsiledger.workflows.outcomes import Outcome
from epsiledger.workflows.parties.party import Party
from epsiledger.workflows.settings import Setting
from epsiledger.workflows.specs import Spec
from epsiledger.workflows.terms import Terms

_MOST_COLUMNS = 16  # at one party
_TOO_FEW = "Too few people are at both parties to work out a covariance."


@dataclass(frozen=True)
class _Plan:
    lineup: Lineup
    encodings: dict[str, dict[str, FixedPoint]]  # by party, and then by column
    noises: list[RingNoise]


class Job(Spec):
    """The covariances of one party's columns with another's, by secret sharing."""

    sql: PartySql = Field(description="For each party, bounded numbers: one row for each person.")

    def terms(self, setting: Setting) -> Terms:
        dealer, price = dealer_of(self), self.usual_price(setting)
        if len(self.holders) != 2:
            raise QueryRefused("A covariance is between the columns of just two parties.")
        plan = self._plan(setting, price)
        sides = [f"{', '.join(names)} at {party}" for party, names in plan.encodings.items()]
        return products.product_terms(
            f"Work out the covariance of {' with '.join(sides)}, over {plan.lineup.whom}.",
            "the number of people at both, and their sums of each column and of each product",
            price,
            plan.lineup,
            dealer,
            words=2 * sum(1 + len(each) for each in plan.encodings.values()),
        )

    def rehearse(self, party: Party) -> None:
        self._plan(party.setting, party.terms.price).lineup.rehearse(party.name, party.held)

    def run(self, party: Party) -> Outcome | None:
        plan = self._plan(party.setting, party.terms.price)
        mpc = Computation(party.peers, dealer_of(self))
        vectors = None if mpc.is_dealer else plan.lineup.read(party.name, party.data, self.exact)
        heights = {holder: 1 + len(columns) for holder, columns in plan.encodings.items()}
        sums, own = np.zeros(tuple(heights.values()), np.uint64), None
        for batch in products.batches(party, plan.lineup):
            if vectors:
                present, columns = vectors.present[batch], plan.encodings[party.name].items()
                encoded = (each.encode(vectors.values[name][batch]) for name, each in columns)
                own = np.stack([present, *encoded]) * present
            size = batch.stop - batch.start
            x, y = (mpc.secret(holder, (height, size), own) for holder, height in heights.items())
            sums += mpc.inner_products(x, y)
        totals = products.release(mpc, sums.ravel(), plan.noises)
        return _answer(plan, totals).outcome() if party.name == self.holders[0] else None

    def _plan(self, setting: Setting, price: Price | None) -> _Plan:
        lineup = Lineup(sql_of_each(self.sql, self.holders), setting)
        if any(len(lineup.columns(party)) > _MOST_COLUMNS for party in self.holders):
            raise TooLarge(f"A party has over {_MOST_COLUMNS} columns.", "Select fewer.")
        most = math.isqrt(products.room_for_a_person(lineup))
        encodings = {
            party: {
                name: lineup.fixed_point(party, name, most, self.exact, centred=True)
                for name in lineup.columns(party)
            }
            for party in self.holders
        }
        sizes = ([1, *(each.largest for each in side.values())] for side in encodings.values())
        largest, noises = [a * b for a, b in product(*sizes)], []
        if price:
            part = price.noise.share(1 / len(largest))
            noises = [RingNoise.for_total(each, part, parties=2) for each in largest]
        return _Plan(lineup, encodings, noises)


def _answer(plan: _Plan, totals: products.Totals) -> Answer:
    (first, xs), (second, ys) = plan.encodings.items()
    rows, intervals = [], []
    for (i, (x_name, x)), (j, (y_name, y)) in product(
        enumerate(xs.items(), 1), enumerate(ys.items(), 1)
    ):
        places = [0, i * (len(ys) + 1), j, i * (len(ys) + 1) + j]
        sums, margins = [totals.values[at] for at in places], [totals.margins[at] for at in places]
        value, ends = _covariance(sums, margins, x, y)
        rows.append([x_name, y_name, value])
        intervals.append([None, None, ends])
    rounding = [*rounding_notes(first, xs), *rounding_notes(second, ys)]
    notes = [*plan.lineup.notes, *rounding]
    notes += [_TOO_FEW] * (rows[0][-1] is None)
    shown = slice(2 if len(rows) == 1 else 0, None)
    return Answer(
        [first, second, "covariance"][shown],
        [row[shown] for row in rows],
        [row[shown] for row in intervals] if plan.noises else None,
        tuple(notes),
        is_rounded=bool(rounding),
    )


def _covariance(
    sums: list[int], margins: list[float], x: FixedPoint, y: FixedPoint
) -> tuple[float | None, list[float] | None]:
    """The sample covariance, and its interval. Each total's margin is weighed by the most that the
    covariance can change with it, while the count and the means stay within their own intervals."""
    (count, sum_x, sum_y, sum_xy), (of_count, of_x, of_y, of_xy) = sums, margins
    fewest = count - Fraction(of_count)
    if fewest < 2 or count < 2 * of_count:
        return None, None
    value = Fraction(sum_xy * count - sum_x * sum_y, count * (count - 1))
    mean_x = min((abs(sum_x) + of_x) / fewest, x.largest)
    mean_y = min((abs(sum_y) + of_y) / fewest, y.largest)
    by_count = (abs(value) + mean_x * mean_y) * of_count
    margin = math.hypot(of_xy, mean_y * of_x, mean_x * of_y, by_count) / (fewest - 1)
    margin += (x.is_rounded * y.largest + y.is_rounded * x.largest) / 2  # each by half a unit
    most = Fraction((x.high - x.low) * (y.high - y.low), 4) * fewest / (fewest - 1)
    within = (min(max(value + Fraction(off), -most), most) for off in (0, -margin, margin))
    middle, *ends = (float(each * x.unit * y.unit) for each in within)
    return middle, ends
