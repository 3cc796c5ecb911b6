"""A query's price and noise, for free."""

from collections.abc import Iterator

from epsiledger.analytics_backends.planner.plan import Plan
from epsiledger.analytics_backends.releases.measures import Kind
from epsiledger.analytics_backends.reuse.baskets import noise_for
from epsiledger.errors import QueryRefused
from epsiledger.gateway.budgets import tightest
from epsiledger.gateway.callers import Caller
from epsiledger.gateway.gateway import Gateway
from epsiledger.gateway.messages import Estimate, ExpectedNoise, QueryRequest
from epsiledger.gateway.quotes import quote
from epsiledger.mechanisms.noise import Noise


def estimate_query(gateway: Gateway, caller: Caller, request: QueryRequest) -> Estimate:
    with gateway.admission.of_user(caller.name, caller.via):
        return _estimate(gateway, caller, request)


def _estimate(gateway: Gateway, caller: Caller, request: QueryRequest) -> Estimate:
    quoted = quote(gateway, caller, caller.dataset_for(request.sql, request.dataset), request)
    if request.error is not None:
        raise QueryRefused(
            "The price of an `error` cannot be told beforehand: it depends on the noisy answer.",
            "Estimate with an `epsilon`, which also caps what a request with `error` pays.",
        )
    due = quoted.due(quoted.basket())
    standing, left = tightest(gateway, caller, quoted, due or quoted.price)
    return Estimate(
        columns=quoted.columns,
        free=due is None,
        epsilon=due.epsilon if due else 0,
        delta=due.delta if due else 0,
        mechanism=quoted.price.mechanism.value if quoted.plan.releases else None,
        share_of_budget=standing.account.budget.share_taken_by(due.cost) if due else 0,
        affordable=due is None or left.queries_left > 0,
        noise=list(_expected_noise(quoted.plan, quoted.noise_of(quoted.price))),
        notes=[*quoted.notes, *quoted.plan.notes],
        budget=left,
    )


def _expected_noise(plan: Plan, noise: Noise) -> Iterator[ExpectedNoise]:
    for release in (plan.releases[number] for number in sorted(plan.used)):
        for measure in release.measures:  # one of keys alone has none
            deviation = noise_for(release, plan, noise).share(1 / release.weight).deviation
            what = "count" if measure.is_count else "sum"
            yield ExpectedNoise(
                aggregate=measure.label,
                measure="rank" if measure.kind is Kind.QUANTILE else what,
                deviation_for_one_row=deviation * measure.unit * measure.largest,
                deviation_at_most=deviation
                * measure.unit
                * release.grid(measure, noise.mechanism).ceiling,
            )
