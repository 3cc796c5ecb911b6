"""The free steps of the release path: parse, plan, look for an earlier answer, and price."""

from dataclasses import dataclass

from epsiledger.analytics_backends.planner.plan import Plan
from epsiledger.analytics_backends.running import laplace_penalty
from epsiledger.gateway.datasets import Edition
from epsiledger.gateway.gateway import Caller, Gateway
from epsiledger.gateway.messages import AnswerColumn, QueryRequest
from epsiledger.ledger.answers import find_release
from epsiledger.ledger.chain import digest
from epsiledger.ledger.tables import Release
from epsiledger.mechanisms.costs import Price
from epsiledger.mechanisms.noise import Mechanism
from epsiledger.mechanisms.pricing import choose_price


@dataclass(frozen=True)
class Quote:
    """Made from the SQL, the policy and the ledger. No private row has been read."""

    dataset: str
    edition: Edition
    plan: Plan
    price: Price | None  # None if the plan reads nothing private

    @property
    def reuse_key(self) -> str:
        return digest([self.edition.identity, self.plan.digest])

    @property
    def columns(self) -> list[AnswerColumn]:
        outputs = self.plan.finish.outputs
        return [AnswerColumn(name=name, type=column.type.value) for name, column in outputs]


def quote(gateway: Gateway, caller: Caller, dataset: str, request: QueryRequest) -> Quote:
    edition = gateway.edition(caller, dataset)
    plan = edition.plan(request.sql, gateway.ledger.now())
    if not plan.releases:
        return Quote(dataset, edition, plan, None)
    price = choose_price(
        caller.stored.policy.population_budget(dataset),
        request.epsilon or edition.dataset.query.epsilon,
        request.delta,
        None if request.mechanism == "auto" else Mechanism(request.mechanism),
        selects_keys=plan.selects_keys,
        laplace_penalty=laplace_penalty(plan),
    )
    return Quote(dataset, edition, plan, price)


def reusable(gateway: Gateway, quoted: Quote, request: QueryRequest) -> Release | None:
    if request.fresh or quoted.price is None:
        return None
    return find_release(gateway.ledger, quoted.reuse_key, quoted.price)
