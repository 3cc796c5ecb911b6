"""What the jobs for an intersection's size and for its sum have in common."""

import math
from abc import abstractmethod
from dataclasses import replace
from typing import Annotated, Self

from pydantic import Field, FiniteFloat, model_validator

from epsiledger.errors import QueryRefused
from epsiledger.mechanisms.costs import Price
from epsiledger.mechanisms.joint_noise import summed_margin
from epsiledger.mechanisms.pricing import choose_price
from epsiledger.workflows.outcomes import Outcome
from epsiledger.workflows.parties.held import Rows
from epsiledger.workflows.parties.party import Party
from epsiledger.workflows.parties.peers import Peers
from epsiledger.workflows.psi import circuit_totals
from epsiledger.workflows.psi.alignment import check_matchable, usual_size
from epsiledger.workflows.psi.ids import Ids
from epsiledger.workflows.psi.members import Method
from epsiledger.workflows.psi.specs import MatchingSpec
from epsiledger.workflows.psi.totals import Shares, Totals
from epsiledger.workflows.psi.weights import Weights
from epsiledger.workflows.settings import Setting
from epsiledger.workflows.terms import Terms

MOST_DUMMIES = 500_000


class TotalsSpec(MatchingSpec):
    method: Method | None = Field(
        default=None, description="By default `kkrt` if there is a dealer, and else `ecdh`."
    )

    @model_validator(mode="after")
    def _check_parties(self) -> Self:
        if len(self.holders) != 2 or len(self.parties) > 3:
            raise ValueError("it takes two parties with datasets, and at most one dealer without")
        if self.method == "kkrt" and not self.dealer:
            raise ValueError("`kkrt` needs a dealer: add a third party, as `NAME: null`")
        if self.method == "ecdh" and self.dealer:
            raise ValueError(f"`ecdh` needs no dealer: leave out `{self.dealer}`")
        return self

    @property
    def dealer(self) -> str | None:
        return next((party for party, dataset in self.parties.items() if not dataset), None)

    @property
    def weigher(self) -> str:
        return self.holders[1]

    def weights(self, setting: Setting) -> Weights | None:
        return None

    @abstractmethod
    def outcome(
        self, weights: Weights | None, shares: Shares | None, size: int, steps: int
    ) -> Outcome: ...

    def terms(self, setting: Setting) -> Terms:
        check_matchable(setting, self.queries)
        price, weights = self._price(setting), self.weights(setting)
        totals = self._totals(price, weights)
        if totals.shares and totals.shares.most_dummies > MOST_DUMMIES:
            raise QueryRefused(
                f"At this price, hiding the sets' sizes takes over {MOST_DUMMIES:,} dummy ids.",
                "Raise `epsilon`.",
            )
        first, second = self.holders
        what = f"how many people {first} and {second} share"
        what += f", and the sum of {self.weigher}'s `{weights.column}` over them" if weights else ""
        how = "with noise" if price else "exactly"
        sets = f"how many ids each of the two has, {how}"
        learns = dict.fromkeys(self.holders, f"The result, and {sets}. Not who is shared.")
        assumptions = [
            f"{first} and {second} do not collude, and each follows the protocol.",
            "A person has the same id wherever they have rows.",
        ]
        if self.dealer:
            learns[self.dealer] = f"Only {sets}."
            assumptions.append(f"The dealer, {self.dealer}, colludes with neither.")
        released = f"{what[0].upper()}{what[1:]}, {how}. The traffic shows {sets}."
        if weights and weights.is_open:
            released += f" Also a clip, chosen with noise from {self.weigher}'s own totals."
        usual = usual_size(setting)
        return Terms(
            summary=f"Computes {what}, without showing who they are.",
            price=price,
            released=released,
            learns=learns,
            disclosures=() if price else (f"Everyone learns {what}, and {sets}.",),
            assumptions=tuple(assumptions),
            bytes=usual and totals.traffic(usual),
            figures=deviations(totals.shares, weights),
        )

    def run(self, party: Party) -> Outcome | None:
        weights = self.weights(party.setting)
        totals = self._totals(party.terms.price, weights)
        if party.name == self.dealer:
            circuit_totals.deal(party.peers, totals.weigher, weights is not None)
            return None
        sql, rows = self.queries[party.name], None
        if weights and party.name == self.weigher:
            rows = party.data.rows(sql)
        ids = Ids.of(party.data.people(sql) if rows is None else rows.people, self.ignore_case)
        if weights and weights.is_open:
            weights = _with_agreed_clip(party.peers, totals, weights, rows)
            totals = replace(totals, most_steps=weights.most_steps)
        values = weights.of(rows, ids) if weights and rows is not None else None
        size, steps = totals.run(party.peers, ids.texts, values, party.progress)
        return self.outcome(weights, totals.shares, size, steps)

    def _price(self, setting: Setting) -> Price | None:
        """Padding has a reach, and so a tail: it is priced as selecting keys is."""
        usual = self.usual_price(setting)
        if usual is None:
            return None
        try:
            return choose_price(
                setting.tightest_budget, usual.epsilon, self.delta, selects_keys=True
            )
        except QueryRefused:
            raise QueryRefused(
                "Hiding the sets' sizes needs a positive delta, in the job and in every budget.",
                "Leave out the job's `delta`, or give the population's budget one.",
            ) from None

    def _totals(self, price: Price | None, weights: Weights | None) -> Totals:
        (counter,) = set(self.holders) - {self.weigher}
        is_open = bool(weights and weights.is_open)
        shares = Shares.of(price.noise, weights is not None, is_open) if price else None
        most_steps = weights.most_steps if weights else None
        return Totals(counter, self.weigher, self.dealer, most_steps, shares)


def _with_agreed_clip(peers: Peers, totals: Totals, weights: Weights, rows: Rows | None) -> Weights:
    """The weigher, who has the rows, chooses it and tells the counter."""
    if rows is None:
        bound = Annotated[float, Field(gt=0, le=weights.bound)]
        lost = Annotated[FiniteFloat, Field(ge=0)]
        return weights.under(*peers.receive(totals.weigher, tuple[bound, lost]))
    assert totals.shares and totals.shares.clip and totals.shares.sum
    chosen = weights.chosen_for(rows, totals.shares.clip, totals.shares.sum)
    peers.send(totals.counter, (chosen.bound, chosen.lost_at_most))
    return chosen


def deviations(shares: Shares | None, weights: Weights | None) -> dict[str, float]:
    """Of both parties' noise together."""
    if not shares:
        return {}
    found = {"size_deviation": math.sqrt(2) * shares.size.noise.deviation}
    if shares.sum and weights and not weights.is_open:
        bound = weights.most_steps * weights.step
        found["sum_deviation"] = math.sqrt(2) * shares.sum.deviation * bound
    return found


def size_interval(shares: Shares | None, size: int) -> tuple[int, int]:
    margin = math.ceil(summed_margin(shares.size.noise, 2)) if shares else 0
    return max(size - margin, 0), max(size + margin, 0)
