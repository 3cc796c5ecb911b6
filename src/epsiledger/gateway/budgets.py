"""What a caller has left."""

from collections.abc import Sequence

from epsiledger.gateway.gateway import Caller, Gateway
from epsiledger.gateway.messages import Accounts, BudgetLeft, DatasetAccount
from epsiledger.ledger.accounts import Standing
from epsiledger.ledger.charges import standings
from epsiledger.mechanisms.costs import Price

_MOST_QUERIES = 2**53 - 1  # that every JSON reader holds exactly


def standings_of(gateway: Gateway, caller: Caller, dataset: str) -> list[Standing]:
    accounts = caller.stored.accounts_of(caller.name, dataset, gateway.ledger.clock())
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


def tightest(candidates: Sequence[Standing], price: Price) -> tuple[Standing, BudgetLeft]:
    standing = min(candidates, key=lambda s: (s.room_for(price.cost), s.account.budget.epsilon))
    return standing, _left(standing, price)


def list_accounts(gateway: Gateway, caller: Caller) -> Accounts:
    """Those that cover the caller. Compliance staff and auditors also see every population's."""
    policy = caller.stored.policy
    granted = policy.datasets_of(caller.name)
    return Accounts(
        accounts=[
            DatasetAccount(
                **_left(standing, caller.default_price(dataset)).model_dump(),
                dataset=dataset,
                population=policy.datasets[dataset].population,
                delta_limit=standing.account.budget.delta,
                composition=standing.account.budget.mode.value,
            )
            for dataset in (policy.datasets if caller.oversees else granted)
            for standing in standings_of(gateway, caller, dataset)
        ]
    )
