"""The sum over people of the product of one column from each party."""

import math
from functools import reduce

import numpy as np
from pydantic import Field

from epsiledger.mechanisms.costs import Price
from epsiledger.workflows.inputs.factors import Factors
from epsiledger.workflows.inputs.statements import PartySql, sql_of_each
from epsiledger.workflows.inputs.vectors import FixedPoint, Lineup
from epsiledger.workflows.mpc import products
from epsiledger.workflows.mpc.computation import Computation
from epsiledger.workflows.mpc.dealing import dealer_of
from epsiledger.workflows.outcomes import Outcome
from epsiledger.workflows.parties.party import Party
from epsiledger.workflows.settings import Setting
from epsiledger.workflows.specs import Spec
from epsiledger.workflows.terms import Terms


class Job(Spec):
    """The sum over people of the product of one column from each party, by secret sharing."""

    sql: PartySql = Field(description="For each party, one bounded number for each person.")

    def terms(self, setting: Setting) -> Terms:
        dealer, price = dealer_of(self), self.usual_price(setting)
        factors, holders = self._factors(setting, price), len(self.holders)
        words = 2 * holders * (holders - 1) ** 2 + holders - 2
        summary = f"Add up {factors.named}, over {factors.lineup.whom}."
        return products.product_terms(summary, "the sum", price, factors.lineup, dealer, words)

    def rehearse(self, party: Party) -> None:
        self._factors(party.setting, party.terms.price).lineup.rehearse(party.name, party.held)

    def run(self, party: Party) -> Outcome | None:
        factors = self._factors(party.setting, party.terms.price)
        mpc = Computation(party.peers, dealer_of(self))
        own = np.zeros(0, np.int64) if mpc.is_dealer else factors.read(party.name, party.data)
        total = np.zeros(1, np.uint64)
        for batch in products.batches(party, factors.lineup):
            shape = (1, batch.stop - batch.start)
            *shares, last = (mpc.secret(holder, shape, own[batch]) for holder in mpc.holders)
            total += mpc.inner_products(reduce(mpc.multiply, shares), last)[0]
        (opened,) = products.release(mpc, total, [factors.noise] if factors.noise else []).values
        if party.name != self.holders[0]:
            return None
        return factors.answer("inner_product", opened).outcome()

    def _factors(self, setting: Setting, price: Price | None) -> Factors:
        lineup = Lineup(sql_of_each(self.sql, self.holders), setting)
        columns = {party: lineup.only_column(party) for party in self.holders}

        def need(party: str) -> float:
            is_whole = lineup.is_whole(party, columns[party])
            return max(map(abs, lineup.bounds(party, columns[party]))) if is_whole else math.inf

        # Small whole numbers go first, and leave the room that they do not need to the rest.
        room, encodings = products.room_for_a_person(lineup), dict[str, FixedPoint]()
        for party in sorted(columns, key=need):
            fair = max(int(room ** (1 / (len(columns) - len(encodings))) * (1 - 1e-12)), 1)
            encodings[party] = lineup.fixed_point(party, columns[party], fair, self.exact)
            room //= encodings[party].largest
        return Factors.of(lineup, encodings, price)
