"""A query's price and noise, for free."""

from collections.abc import Iterator

from epsiledger.analytics_backends.planner.plan import Plan
from epsiledger.analytics_backends.releases.measures import Kind
from epsiledger.analytics_backends.running import noise_for
from epsiledger.gateway.budgets import standings_of, tightest
from epsiledger.gateway.gateway import Caller, Gateway
from epsiledger.gateway.messages import Estimate, ExpectedNoise, QueryRequest
from epsiledger.gateway.quotes import quote, reusable
from epsiledger.mechanisms.noise import Noise


def estimate_query(gateway: Gateway, caller: Caller, request: QueryRequest) -> Estimate:
    quoted = quote(gateway, caller, caller.dataset_for(request.sql, request.dataset), request)
    price = quoted.price
    due = None if reusable(gateway, quoted, request) else price
    standings = standings_of(gateway, caller, quoted.dataset)
    standing, left = tightest(standings, price or caller.default_price(quoted.dataset))
    return Estimate(
        columns=quoted.columns,
        free=due is None,
        epsilon=due.epsilon if due else 0,
        delta=due.delta if due else 0,
        mechanism=price.mechanism.value if price else None,
        share_of_budget=standing.account.budget.share_taken_by(due.cost) if due else 0,
        affordable=due is None or left.queries_left > 0,
        noise=list(_expected_noise(quoted.plan, price.noise)) if price else [],
        notes=list(quoted.plan.notes),
        budget=left,
    )


def _expected_noise(plan: Plan, noise: Noise) -> Iterator[ExpectedNoise]:
    for release in plan.releases:
        deviation = noise_for(release, plan, noise).share(1 / release.weight).deviation
        for measure in release.measures:
            what = "count" if measure.is_count else "sum"
            yield ExpectedNoise(
                aggregate=measure.label,
                measure="rank" if measure.kind is Kind.QUANTILE else what,
                deviation_for_one_row=deviation * measure.unit * measure.largest,
                deviation_at_most=deviation
                * measure.unit
                * release.grid(measure, noise.mechanism).ceiling,
            )
