"""What a caller has left."""

from datetime import date

from epsiledger.gateway.callers import Caller
from epsiledger.gateway.gateway import Gateway
from epsiledger.gateway.messages import Accounts, BudgetLeft, DatasetAccount
from epsiledger.gateway.quotes import Quote
from epsiledger.ledger.accounts import Periods, Standing
from epsiledger.ledger.charges import standings
from epsiledger.mechanisms.costs import Price
from epsiledger.policy.models import Policy
from epsiledger.policy.periods import period_starts

_PERIODS_LISTED = 60
_MOST_QUERIES = 2**53 - 1  # that every JSON reader holds exactly


def _standings(gateway: Gateway, caller: Caller, dataset: str, periods: Periods) -> list[Standing]:
    accounts = caller.stored.accounts_of(caller.name, dataset, gateway.ledger.clock(), periods)
    return standings(gateway.ledger, accounts)


def _left(standing: Standing, price: Price) -> BudgetLeft:
    account = standing.account
    return BudgetLeft(
        account=account.name,
        epsilon_limit=account.budget.epsilon,
        epsilon_spent=float(f"{standing.epsilon_spent:.9g}"),
        queries_left=min(standing.room_for(price.cost), _MOST_QUERIES),
        renews_at=account.renews_at,
    )


def tightest(
    gateway: Gateway, caller: Caller, quoted: Quote, price: Price
) -> tuple[Standing, BudgetLeft]:
    candidates = _standings(gateway, caller, quoted.dataset, quoted.plan.periods)
    standing = min(candidates, key=lambda s: (s.room_for(price.cost), s.account.budget.epsilon))
    return standing, _left(standing, price)


def list_accounts(gateway: Gateway, caller: Caller) -> Accounts:
    """Those that cover the caller. Compliance staff and auditors also see every population's."""
    policy, accounts = caller.stored.policy, []
    for dataset in policy.datasets if caller.oversees else policy.datasets_of(caller.name):
        starts = _periods_so_far(policy, dataset, gateway.ledger.now().date())
        latest = (starts[-_PERIODS_LISTED:][0], starts[-1]) if starts else None
        accounts += [
            DatasetAccount(
                **_left(standing, caller.default_price(dataset)).model_dump(),
                dataset=dataset,
                population=policy.datasets[dataset].population,
                delta_limit=standing.account.budget.delta,
                composition=standing.account.budget.mode.value,
                promise=_promise(policy, dataset, len(starts)),
            )
            for standing in _standings(gateway, caller, dataset, latest)
        ]
    return Accounts(accounts=accounts)


def _periods_so_far(policy: Policy, dataset: str, today: date) -> list[date]:
    """Of the whole population, from the earliest that any of its tables can hold."""
    period, population = policy.population_of(dataset).period, policy.datasets[dataset].population
    lows = [
        date.fromordinal((table.columns[table.time].bounds or [today])[0].toordinal())
        for each in policy.datasets.values()
        for table in each.tables.values()
        if table.time and each.population == population
    ]
    return period_starts(period, min([today, *lows]), today) if period else []


def _promise(policy: Policy, dataset: str, periods: int) -> str:
    budget, period = policy.population_budget(dataset), policy.population_of(dataset).period
    limit = f"at epsilon {budget.epsilon:g} and delta {budget.delta:g}"
    if period is None:
        return f"All of one person's rows are protected, for life, {limit}."
    epsilon, delta = budget.repeated(periods)
    return (
        f"Only one {period} of a person's rows is protected {limit}. Someone with rows in all "
        f"{periods:,} {period}s so far is protected at epsilon {epsilon:.3g} and delta "
        f"{delta:.3g}, and that weakens with each new {period}."
    )
