"""Spending by day and by user, from the daily totals."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from fractions import Fraction
from functools import reduce

from sqlalchemy import ColumnElement, func, select
from sqlmodel import col

from epsiledger.ledger.accounts import (
    Account,
    Standing,
    cap_accounts,
    period_account,
    population_account,
)
from epsiledger.ledger.database import Ledger
from epsiledger.ledger.lineage import Lineage
from epsiledger.ledger.policies import StoredPolicy
from epsiledger.ledger.selections import EVERYTHING, Selection
from epsiledger.ledger.standings import standings
from epsiledger.ledger.tables import DailyTotal
from epsiledger.ledger.totals import Total, totals_by
from epsiledger.mechanisms.composition import Budget
from epsiledger.mechanisms.costs import Cost
from epsiledger.policy.models import Policy

Spans = Mapping[tuple[date, date], Total]  # by the first and last period read

RECENT_DAYS = 14
_FARTHEST_DAYS = 36_500


@dataclass(frozen=True)
class Day:
    day: date
    entries: int  # of that day
    standing: Standing  # at its end

    @property
    def share(self) -> float:
        """Of the budget. Unlike epsilon, it grows linearly."""
        return self.standing.share_used

    @property
    def epsilon_spent(self) -> float:
        return self.standing.epsilon_spent


@dataclass(frozen=True)
class BurnDown:
    standing: Standing
    days: list[Day]  # each one up to today, from the first charge at the earliest
    share: float
    share_a_day: float  # lately
    runs_out_on: date | None  # at that rate; None if it is idle, renews first or lasts a century


@dataclass(frozen=True)
class UserSpending:
    """Where the unit is a period, the share and epsilon are of the user's fullest one."""

    user: str
    population: str
    entries: int
    share: float  # of the population's budget
    epsilon_spent: float  # if these were the only charges. Epsilons add only in basic mode.


def every_account(ledger: Ledger, stored: StoredPolicy) -> list[Account]:
    """Each population's account, or that of its fullest period, and then every cap."""
    policy, lineage = stored.policy, stored.lineage
    accounts = [fullest_account(ledger, policy, lineage, name) for name in policy.populations]
    return [*accounts, *cap_accounts(policy.grants, policy, lineage, ledger.clock())]


def fullest_account(ledger: Ledger, policy: Policy, lineage: Lineage, population: str) -> Account:
    """A population's account, or that of its fullest period once any has been charged."""
    account = population_account(policy, lineage, population)
    period = policy.populations[population].period
    if period and (spans := _spans_by(ledger, account.scope.condition(DailyTotal)).get(())):
        return period_account(account, period, fullest_period(spans, account.budget)[0])
    return account


def fullest_period(spans: Spans, budget: Budget) -> tuple[date, Cost]:
    """Spending rises only where a span starts, so the fullest period is one of those."""
    changes: dict[date, Cost] = defaultdict(Cost)
    for (first, last), total in spans.items():
        after = last + timedelta(days=1)
        changes[first] = changes[first].plus(total.cost)
        changes[after] = changes[after].plus(total.cost.times(-1))
    spent, periods = Cost(), []
    for start in sorted(changes):
        spent = spent.plus(changes[start])
        periods.append((start, spent))
    return max(periods, key=lambda each: budget.share_taken_by(each[1]), default=(date.min, spent))


def _spans_by(
    ledger: Ledger, condition: ColumnElement[bool], *names: str
) -> Mapping[tuple[str, ...], Spans]:
    found: dict[tuple[str, ...], dict[tuple[date, date], Total]] = defaultdict(dict)
    totals = totals_by(ledger, condition, *names, "first_period", "last_period")
    for (*key, first, last), total in totals.items():
        found[tuple(key)][first, last] = total
    return found


def burn_down(ledger: Ledger, account: Account, days: int = 90) -> BurnDown:
    """The account's last so many days, and where the last two weeks' rate would take it.

    It works back from today's balance, so it reads no older totals than those days'.
    """
    now, budget, own = ledger.now(), account.budget, account.scope.condition(DailyTotal)
    today = now.date()
    first_charge = ledger.fetch(select(func.min(DailyTotal.created_at)).where(own))[0][0] or now
    first_shown, recently = (
        max(min(first_charge.date(), today), today - timedelta(days=back))
        for back in (days - 1, RECENT_DAYS)
    )
    is_read = col(DailyTotal.created_at) >= datetime.combine(min(first_shown, recently), time())
    by_day: dict[date, Total] = defaultdict(Total)
    for (start,), total in totals_by(ledger, own & is_read, "created_at").items():
        day = min(start.date(), today)  # a clock can jump back
        by_day[day] = by_day[day].plus(total)
    (standing,) = standings(ledger, [account])

    shown, spent = [], standing.spent
    for day in (today - timedelta(days=back) for back in range((today - first_shown).days + 1)):
        shown.append(Day(day, by_day[day].entries, Standing(account, spent)))
        before = spent.plus(by_day[day].cost.times(-1))
        spent = Cost(*(max(each, 0) for each in before))  # the totals are floats, so may overshoot

    lately = reduce(Cost.plus, (by_day[day].cost for day in by_day if day >= recently), Cost())
    elapsed = Fraction(max((now - datetime.combine(recently, time())) / timedelta(days=1), 1))
    daily = Cost(*(math.ceil(each / elapsed) for each in lately))
    shares = standing.share_used, budget.share_taken_by(daily)
    return BurnDown(standing, shown[::-1], *shares, _runs_out_on(standing, daily, today))


def _runs_out_on(standing: Standing, daily: Cost, today: date) -> date | None:
    if standing.share_used >= 1:
        return today
    if not daily.epsilon or (days_left := standing.room_for(daily)) > _FARTHEST_DAYS:
        return None
    day, renewal = today + timedelta(days=days_left), standing.account.renews_at
    return None if renewal and renewal.astimezone(UTC).date() <= day else day


def spending_by_user(
    ledger: Ledger, stored: StoredPolicy, selection: Selection = EVERYTHING
) -> list[UserSpending]:
    """For each population of the policy, largest share first."""
    found = []
    for name, population in stored.policy.populations.items():
        if selection.population in (None, name):
            budget = population.budget_of(population.budget.epsilon)
            condition = replace(selection, population=name).of_entries(stored.lineage, DailyTotal)
            if not selection.dataset:
                condition &= ~col(DailyTotal.repeats)
            for (user,), spans in _spans_by(ledger, condition, "user").items():
                entries = sum(total.entries for total in spans.values())
                _, cost = fullest_period(spans, budget)
                shown = budget.share_taken_by(cost), budget.epsilon_of(cost)
                found.append(UserSpending(user, name, entries, *shown))
    return sorted(found, key=lambda each: (-each.share, each.user))
