"""Accounts: which entries each budget or cap counts, and how it stands."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cached_property
from typing import Any

from pydantic import BaseModel
from sqlalchemy import ColumnElement, and_, not_, or_

from epsiledger.ledger.lineage import Lineage
from epsiledger.ledger.tables import Entry
from epsiledger.mechanisms.composition import Budget
from epsiledger.mechanisms.costs import Cost
from epsiledger.policy.models import Grant, Policy
from epsiledger.policy.periods import Period, next_period_start, period_start, period_starts

Periods = tuple[date, date] | None  # the starts of the first and the last

MOST_QUERIES = 2**53 - 1  # that a float, and so every JSON reader, holds exactly


class Scope(BaseModel, frozen=True):
    """A set of entries: a population's, or a user's or team's in a dataset since some time."""

    population: str | None = None
    dataset: str | None = None
    formerly: dict[str, int] = {}  # other names of that population or dataset, up to an entry
    user: str | None = None
    team: str | None = None
    team_formerly: dict[str, int] = {}
    since: datetime | None = None
    period: date | None = None  # the start of one that the entry read

    @cached_property
    def key(self) -> str:
        return self.model_dump_json(exclude_defaults=True)

    def condition(self, table: Any = Entry, up_to: date | None = None) -> ColumnElement[bool]:
        """On the entries, or on their daily totals. `up_to` takes in later periods too."""
        named = table.population if self.population else table.dataset
        parts = [is_or_was(named, self.population or self.dataset, self.formerly, table.sequence)]
        if self.population:
            parts.append(not_(table.repeats))
        if self.user:
            parts.append(table.user == self.user)
        if self.team:
            parts.append(is_or_was(table.team, self.team, self.team_formerly, table.sequence))
        if self.since:
            parts.append(table.created_at >= self.since)
        if self.period:
            parts += [
                table.first_period <= (up_to or self.period),
                table.last_period >= self.period,
            ]
        return and_(*parts)

    def covers(self, entry: Any, sequence: int) -> bool:
        """What `condition` asks of the database, for entries that are not in it."""

        def has_name(own: str | None, name: str | None, formerly: dict[str, int]) -> bool:
            return own == name or sequence <= formerly.get(own or "", 0)

        named = entry.population if self.population else entry.dataset
        first, last = entry.first_period or date.min, entry.last_period or date.min
        return (
            has_name(named, self.population or self.dataset, self.formerly)
            and not (self.population and entry.repeats)
            and (not self.user or entry.user == self.user)
            and (not self.team or has_name(entry.team, self.team, self.team_formerly))
            and (not self.since or entry.created_at >= self.since)
            and (not self.period or first <= self.period <= last)
        )


def is_or_was(
    column: Any, name: str | None, formerly: Mapping[str, int], sequence: Any
) -> ColumnElement[bool]:
    former = (and_(column == old, sequence <= last) for old, last in formerly.items())
    return or_(column == name, *former)


@dataclass(frozen=True)
class Account:
    name: str
    scope: Scope
    budget: Budget
    renews_at: datetime | None = None


@dataclass(frozen=True)
class Standing:
    account: Account
    spent: Cost

    @property
    def epsilon_spent(self) -> float:
        return self.account.budget.epsilon_of(self.spent)

    @property
    def share_used(self) -> float:
        return self.account.budget.share_taken_by(self.spent)

    def room_for(self, each: Cost) -> int:
        return self.account.budget.room_for(each, self.spent)

    def queries_left(self, each: Cost) -> int:
        return min(self.room_for(each), MOST_QUERIES)


def population_account(policy: Policy, lineage: Lineage, name: str) -> Account:
    population = policy.populations[name]
    scope = Scope(population=name, formerly=lineage.populations.get(name, {}))
    return Account(f"population {name}", scope, population.budget_of(population.budget.epsilon))


def accounts_of(
    policy: Policy,
    lineage: Lineage,
    user: str,
    dataset: str,
    now: datetime,
    periods: Periods = None,
) -> list[Account]:
    """The population's account, or one for each period, then every cap that covers this user."""
    return accounts_under(policy.grants_of(user, dataset), policy, lineage, dataset, now, periods)


def accounts_under(
    grants: Iterable[Grant],
    policy: Policy,
    lineage: Lineage,
    dataset: str,
    now: datetime,
    periods: Periods,
) -> list[Account]:
    name = policy.datasets[dataset].population
    caps = cap_accounts(grants, policy, lineage, now)
    whole, period = population_account(policy, lineage, name), policy.populations[name].period
    if period is None:
        return [whole, *caps]
    today = now.astimezone(UTC).date()
    starts = period_starts(period, *(periods or (today, today)))
    return [*(period_account(whole, period, start) for start in starts), *caps]


def period_account(whole: Account, period: Period, start: date) -> Account:
    scope = Scope(population=whole.scope.population, formerly=whole.scope.formerly, period=start)
    return Account(f"{whole.name}, {period} of {start}", scope, whole.budget)


def cap_accounts(
    grants: Iterable[Grant], policy: Policy, lineage: Lineage, now: datetime
) -> list[Account]:
    return [
        _cap_account(
            grant, policy.population_of(grant.dataset).budget_of(grant.epsilon), lineage, now
        )
        for grant in grants
        if grant.epsilon is not None
    ]


def _cap_account(grant: Grant, budget: Budget, lineage: Lineage, now: datetime) -> Account:
    now = now.astimezone(UTC)
    scope = Scope(
        dataset=grant.dataset,
        formerly=lineage.datasets.get(grant.dataset, {}),
        user=grant.user,
        team=grant.team,
        team_formerly=lineage.teams.get(grant.team or "", {}),
        since=period_start(grant.per, now).replace(tzinfo=None) if grant.per else None,
    )
    holder = f"user {grant.user}" if grant.user else f"team {grant.team}"
    return Account(
        f"{holder} on {grant.dataset}" + (f" per {grant.per}" if grant.per else ""),
        scope,
        budget,
        next_period_start(grant.per, now) if grant.per else None,
    )
