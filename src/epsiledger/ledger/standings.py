"""What accounts have left, and the refusal when that is too little."""

from collections.abc import Mapping

from sqlmodel import select

from epsiledger.errors import BudgetSpent
from epsiledger.ledger.accounts import Account, Standing
from epsiledger.ledger.balances import spent_by_scope
from epsiledger.ledger.database import Ledger
from epsiledger.ledger.tables import Head
from epsiledger.mechanisms.composition import Mode
from epsiledger.mechanisms.costs import Cost, Price

_LAST_ENTRY = select(Head.sequence)
_BALANCES_KNOWN = 10_000


def standings(ledger: Ledger, accounts: list[Account], as_of: int | None = None) -> list[Standing]:
    """Up to the last entry, or any from `as_of` on."""
    known = [ledger.known_balances.get(account.scope.key) for account in accounts]
    spent = [each[1] for each in known if each and as_of is not None and each[0] >= as_of]
    if len(spent) < len(accounts):
        with ledger.reading() as session:
            through = session.connection().scalar(_LAST_ENTRY) or 0
            found = spent_by_scope(session, accounts, through, ledger.known_balances)
        remember(ledger, found, through)
        spent = [found[account.scope.key] for account in accounts]
    return list(map(Standing, accounts, spent))


def remember(ledger: Ledger, spent: Mapping[str, Cost], through: int) -> None:
    if len(ledger.known_balances) > _BALANCES_KNOWN:
        ledger.known_balances.clear()
    ledger.known_balances.update({key: (through, cost) for key, cost in spent.items()})


def refuse_if_short(standing: Standing, price: Price, is_job: bool = False) -> None:
    account, budget = standing.account, standing.account.budget
    after = standing.spent.plus(price.cost)
    if budget.admits(after):
        return
    delta_needed, delta_limit = budget.delta_room(after)
    if delta_needed > delta_limit:
        what = "delta" if budget.mode is Mode.BASIC else "the delta kept for selecting keys"
        needed, limit = delta_needed, delta_limit
        ways = ["ask for a smaller delta"]
    else:
        what, needed, limit = "epsilon", budget.epsilon_of(after), budget.epsilon
        affordable = None if price.curve else _affordable_epsilon(standing, price)
        ways = [f"ask for epsilon {affordable:g} or less"] if affordable else []
        ways += ["ask for a smaller epsilon"] * bool(price.curve)
    if account.renews_at:
        ways.append(f"wait until it renews at {account.renews_at:%Y-%m-%d %H:%M} UTC")
    ways.append("ask compliance staff for a higher limit")
    raise BudgetSpent(
        f"The account of {account.name} is short by {needed - limit:.3g}: this "
        f"{'job' if is_job else 'query'} would take {what} to {needed:.4g}, and the limit is "
        f"{limit:g}.",
        f"You can {', or '.join(ways)}."
        + (" Nothing was charged." if is_job else " Repeats of earlier answers are still free."),
    )


def _affordable_epsilon(standing: Standing, price: Price) -> float | None:
    """The highest epsilon of one significant digit that fits, unless it is tiny."""
    start = min(price.epsilon, standing.account.budget.epsilon * 10)
    exponent = int(f"{start:e}".partition("e")[2])
    for power in range(exponent, max(exponent - 4, -300), -1):
        for digit in range(9, 0, -1):
            epsilon = float(f"{digit}e{power}")
            if epsilon < price.epsilon:
                cheaper = Price(price.mechanism, epsilon, price.delta, price.selects_keys)
                if standing.room_for(cheaper.cost):
                    return epsilon
    return None
