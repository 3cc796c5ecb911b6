"""The free steps of the release path: parse, plan, look for stored pieces, and price."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from epsiledger.analytics_backends.planner.plan import Plan
from epsiledger.analytics_backends.releases.pieces import About, Piece
from epsiledger.analytics_backends.reuse.baskets import Basket, Settled, fill_basket
from epsiledger.analytics_backends.reuse.needs import Stored, Wish
from epsiledger.analytics_backends.running import laplace_penalty
from epsiledger.gateway.callers import Caller
from epsiledger.gateway.datasets import Edition
from epsiledger.gateway.gateway import Gateway
from epsiledger.gateway.messages import AnswerColumn, QueryRequest
from epsiledger.ledger.chain import digest
from epsiledger.ledger.database import Ledger
from epsiledger.ledger.pieces import list_pieces, piece_content
from epsiledger.mechanisms.composition import Budget
from epsiledger.mechanisms.costs import Price
from epsiledger.mechanisms.noise import Mechanism, Noise
from epsiledger.mechanisms.pricing import choose_price

_NEARLY_ALL = 0.9999


class TooDear(Exception):
    """What is due is more than the quote allows."""


@dataclass(frozen=True)
class Quote:
    """Made from the SQL, the policy and the ledger. No private row has been read."""

    ledger: Ledger
    dataset: str
    edition: Edition
    plan: Plan
    budget: Budget  # of the population
    price: Price  # of the whole answer, if nothing were stored
    request: QueryRequest
    tolerance: float
    notes: tuple[str, ...] = ()
    only_from: Collection[str] | None = None  # the entries whose pieces may be used, if not all
    alone: "Quote | None" = None  # the query by itself, if this is for its whole dashboard
    allows: Callable[[Price], bool] = lambda _: True  # of what is due

    @property
    def columns(self) -> list[AnswerColumn]:
        outputs = self.plan.finish.outputs
        return [AnswerColumn(name=name, type=column.type.value) for name, column in outputs]

    def family(self, own_family: str) -> str:
        return digest([self.edition.identity, own_family])

    def noise_of(self, price: Price) -> Noise:
        return replace(price.noise, strength=price.noise.strength / self._sensitivity)

    @property
    def _sensitivity(self) -> int:
        """Taking away one of several periods replaces a person's share with another."""
        return 2 if self.plan.periods and self.plan.periods[0] != self.plan.periods[1] else 1

    def basket(self, stages: Sequence[str] = ()) -> Basket:
        wish = Wish(
            self.noise_of(self.price),
            self.price.epsilon,
            self.tolerance,
            insists=self.request.epsilon is not None,
            takes_any_mechanism=self.request.mechanism == "auto",
            for_width=self.request.error is not None,
        )
        settled = [Settled.model_validate_json(stage) for stage in stages]
        return fill_basket(self.plan, wish, self._shelf, settled)

    def _shelf(self, family: str, outline: str) -> Sequence[Stored]:
        if self.only_from is not None and not self.only_from:
            return ()
        return [
            (_about(listed.about), partial(_piece, self.ledger, listed.id))
            for listed in list_pieces(self.ledger, self.family(family), outline)
            if self.only_from is None or listed.entry_id in self.only_from
        ]

    def due(self, basket: Basket) -> Price | None:
        """What the basket's purchases cost."""
        if not basket.purchases:
            return None
        strength, selects_keys = basket.strength_due * self._sensitivity, basket.selections > 0
        is_whole = strength >= self.price.noise.strength * _NEARLY_ALL
        if is_whole and selects_keys == self.price.selects_keys:
            return self.price
        return self.price.of_strength(strength, selects_keys)


_about = lru_cache(maxsize=4096)(About.model_validate_json)


@lru_cache(maxsize=64)
def _piece(ledger: Ledger, piece_id: str) -> Piece:
    return Piece.model_validate_json(piece_content(ledger, piece_id))


def quote(gateway: Gateway, caller: Caller, dataset: str, request: QueryRequest) -> Quote:
    edition, now = gateway.edition(caller, dataset), gateway.ledger.now()
    plan, epsilon = edition.plan(request.sql, now), request.epsilon or edition.dataset.query.epsilon
    priced = partial(_priced, gateway.ledger, caller, dataset, edition, request)
    alone = priced(plan, epsilon)
    asks_for_more = request.epsilon or request.error or request.fresh
    if asks_for_more or not (name := edition.dashboard_of(plan, now)):
        return alone
    dashboard = edition.dataset.dashboards[name]
    whole = priced(edition.plan(request.sql, now, dashboard.queries), dashboard.epsilon)
    note = f"This is part of the dashboard {name}, which is released as one."
    return replace(whole, notes=(note, *whole.notes), alone=alone)


def _priced(
    ledger: Ledger,
    caller: Caller,
    dataset: str,
    edition: Edition,
    request: QueryRequest,
    plan: Plan,
    epsilon: float,
) -> Quote:
    notes, budget = [], caller.stored.policy.population_budget(dataset)
    if plan.periods and plan.releases:
        notes.append(
            f"The promise here covers one {edition.setting.period} of a person's rows, and is "
            f"weaker for their whole history. This reads the {edition.setting.period}s of "
            f"{plan.periods[0]} to {plan.periods[1]}, and no row without a time."
        )
    price = caller.default_price(dataset)
    if plan.releases:
        price = choose_price(
            budget,
            epsilon,
            request.delta,
            None if request.mechanism == "auto" else Mechanism(request.mechanism),
            selects_keys=plan.selects_keys,
            laplace_penalty=laplace_penalty(plan),
        )
    tolerance, only_from = edition.dataset.query.tolerance, () if request.fresh else None
    return Quote(
        ledger, dataset, edition, plan, budget, price, request, tolerance, tuple(notes), only_from
    )
