"""How full every account of the current policy is, kept up to date at little cost."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from functools import cached_property, lru_cache

from sqlmodel import Session, col, select

from epsiledger.ledger.accounts import (
    Account,
    Standing,
    cap_accounts,
    period_account,
    population_account,
)
from epsiledger.ledger.balances import spent_by_scope
from epsiledger.ledger.database import Ledger
from epsiledger.ledger.policies import StoredPolicy, current_policy
from epsiledger.ledger.tables import Balance, DailyTotal, Head
from epsiledger.mechanisms.composition import Budget
from epsiledger.mechanisms.costs import Cost
from epsiledger.mechanisms.pricing import choose_price
from epsiledger.policy.periods import period_starts

Key = tuple[str, str]  # an account's name, and its scope's key

_HEAD = select(Head.policy_version, Head.sequence)


@dataclass(frozen=True)
class Gauge:
    account: Account
    population: str
    usual_cost: Cost  # of a query at the default price; for a population, at its dearest dataset's
    grant: int | None = None  # a cap's place among the policy's grants, from 1
    spent: Cost = Cost()  # noqa: RUF009

    @property
    def kind(self) -> str:
        scope = self.account.scope
        return "user" if scope.user else "team" if scope.team else "population"

    @cached_property
    def share_used(self) -> float:
        """In the currency that the budget runs out of, which under composition is not epsilon."""
        return self.account.budget.share_taken_by(self.spent)

    @cached_property
    def epsilon_spent(self) -> float:
        return Standing(self.account, self.spent).epsilon_spent

    @cached_property
    def queries_left(self) -> int:
        return Standing(self.account, self.spent).queries_left(self.usual_cost)


@dataclass(frozen=True)
class Reading:
    stored: StoredPolicy
    day: date  # caps renew only at midnight
    last_entry: int
    gauges: dict[Key, Gauge]  # one that has not moved is the same object as in the last reading


class Gauges:
    """Reads every account once for each policy and day, and after that only those charged."""

    def __init__(self, ledger: Ledger, stored: StoredPolicy) -> None:
        self._ledger = ledger
        self._lock = threading.Lock()
        self.stored = stored  # as last seen
        self._last: Reading | None = None

    def current_policy(self) -> StoredPolicy:
        with self._lock:
            self._follow_head()
            return self.stored

    def _follow_head(self) -> int:
        """The last entry, read no earlier than the policy."""
        ((version, last_entry),) = self._ledger.fetch(_HEAD)
        if version != self.stored.version and (stored := current_policy(self._ledger)):
            self.stored = stored
            return self._follow_head()
        return int(last_entry)

    def read(self) -> Reading:
        with self._lock:
            last_entry, now = self._follow_head(), self._ledger.clock()
            stored, day, last = self.stored, now.astimezone(UTC).date(), self._last
            if last is None or (last.stored.version, last.day) != (stored.version, day):
                last = Reading(stored, day, 0, {})
            elif last.last_entry == last_entry:
                return last
            with self._ledger.reading() as session:
                gauges = _catch_up(session, last, last_entry, now)
            self._last = Reading(stored, day, last_entry, gauges)
            return self._last

    def closing(self, last: Reading) -> Reading:
        """The last reading of a day that has ended, with the charges that came after it."""
        with self._ledger.reading() as session:
            return replace(last, gauges=_with_later_charges(session, last))


def _with_later_charges(session: Session, last: Reading) -> dict[Key, Gauge]:
    """Under one policy, a charge stores the balance of every account that counts it."""
    later = select(Balance).where(Balance.through > last.last_entry)
    spent = {each.scope: each.spent for each in session.exec(later)} if last.gauges else {}
    return {
        (name, scope): replace(gauge, spent=spent[scope]) if scope in spent else gauge
        for (name, scope), gauge in last.gauges.items()
    }


def _catch_up(session: Session, last: Reading, last_entry: int, now: datetime) -> dict[Key, Gauge]:
    gauges = _with_later_charges(session, last)
    found = [*_of_populations(session, last), *([] if gauges else _of_caps(last.stored, now))]
    new: dict[Key, Gauge] = {}
    # Of two caps on the same entries, the lower one binds.
    for gauge in sorted(found, key=lambda gauge: gauge.account.budget.epsilon):
        if (key := (gauge.account.name, gauge.account.scope.key)) not in gauges:
            new.setdefault(key, gauge)
    spent = spent_by_scope(session, (gauge.account for gauge in new.values()), last_entry)
    return gauges | {key: replace(gauge, spent=spent[key[1]]) for key, gauge in new.items()}


def _of_caps(stored: StoredPolicy, now: datetime) -> Iterator[Gauge]:
    policy = stored.policy
    for place, grant in enumerate(policy.grants, 1):
        dataset = policy.datasets[grant.dataset]
        for cap in cap_accounts([grant], policy, stored.lineage, now):
            cost = _usual_cost(policy.population_budget(grant.dataset), dataset.query.epsilon)
            yield Gauge(cap, dataset.population, cost, place)


def _of_populations(session: Session, last: Reading) -> Iterator[Gauge]:
    """Where the unit is a period: today's account, and those of the periods read since."""
    policy, prices = last.stored.policy, defaultdict(list)
    for dataset in policy.datasets.values():
        prices[dataset.population].append(dataset.query.epsilon)
    for name, epsilons in prices.items():
        whole = population_account(policy, last.stored.lineage, name)
        accounts = [whole]
        if period := policy.populations[name].period:
            read = select(col(DailyTotal.first_period), col(DailyTotal.last_period)).distinct()
            since = whole.scope.condition(DailyTotal), DailyTotal.sequence > last.last_entry
            spans = [(last.day, last.day), *session.exec(read.where(*since))]
            starts = {start for span in spans for start in period_starts(period, *span)}
            accounts = [period_account(whole, period, start) for start in sorted(starts)]
        cost = _usual_cost(whole.budget, max(epsilons))
        yield from (Gauge(account, name, cost) for account in accounts)


@lru_cache
def _usual_cost(budget: Budget, epsilon: float) -> Cost:
    return choose_price(budget, epsilon).cost
