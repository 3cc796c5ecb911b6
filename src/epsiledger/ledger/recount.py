"""Every account worked out again from the entries, under the policy of each entry's time."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date
from functools import lru_cache
from typing import Any, Self

from epsiledger.ledger.accounts import Account, Scope, accounts_under
from epsiledger.ledger.lineage import Lineage
from epsiledger.ledger.totals import TotalKey, key_of
from epsiledger.mechanisms.costs import Cost, Price
from epsiledger.mechanisms.noise import Mechanism
from epsiledger.policy.datasets import Dataset
from epsiledger.policy.models import Grant, Policy, Population

# Two releases of SciPy can differ in the last digits of a Gaussian's cost.
_COMPUTED_IN_FLOATS, _TOLERANCE = ("variance", "mu_squared"), 10**9


@dataclass(frozen=True)
class Rules:
    """The part of a policy version that decides charges, which is in an export too."""

    policy: Policy
    lineage: Lineage

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> Self:
        document = record["document"]
        policy = Policy.model_construct(
            populations={n: Population(**each) for n, each in document["populations"].items()},
            datasets={name: Dataset(**each) for name, each in document["datasets"].items()},
            grants=tuple(Grant(**each) for each in document["grants"]),
            frozen=tuple(document["frozen"]),
        )
        return cls(policy, Lineage.model_validate(record["lineage"]))


@dataclass(slots=True)
class Group:
    """Entries of one run that every account counts alike."""

    key: TotalKey
    accounting: str
    first_sequence: int
    sequence: int = 0
    entries: int = 0
    cost: Cost = Cost()  # noqa: RUF009 (it is a tuple)


@dataclass
class _Run:
    """Consecutive entries of one day and policy version, during which no account comes or goes.

    Spending only grows, so an account that holds at a run's end held all through it.
    """

    day: date
    policy_version: int
    latest_day: date  # of this run and those before it. A clock can jump back.
    groups: list[Group] = field(default_factory=list)
    by_user: dict[str, list[Group]] = field(default_factory=lambda: defaultdict(list))


class Recount:
    def __init__(self, rules: Callable[[int], Rules | None], fault: Callable[[str], None]) -> None:
        self._rules, self._fault = rules, fault
        self._runs: list[_Run] = []
        self._open: dict[tuple[TotalKey, str], tuple[Group, Counter[Cost]]] = {}
        self._spent: dict[str, tuple[int, Cost]] = {}  # of a scope, in so many runs
        self._overspent: set[str] = set()
        self._last_paid: tuple[Any, ...] = ()

    def add(self, entry: Any) -> None:
        price = entry.mechanism, entry.epsilon, entry.delta, entry.selects_keys
        if not _is_cost_of(entry.cost, *price, tuple(entry.curve) if entry.curve else None):
            self._fault(f"Entry {entry.sequence} does not cost what its price does.")
        paid = entry.job, entry.population, entry.cost
        if entry.repeats and (paid != self._last_paid or not entry.job):
            self._fault(f"Entry {entry.sequence} repeats a charge that was not made.")
        self._last_paid = paid
        day, last = entry.created_at.date(), self._runs[-1] if self._runs else None
        if not last or (last.day, last.policy_version) != (day, entry.policy_version):
            self.close_run()
            if last and entry.policy_version < last.policy_version:
                self._fault(f"Entry {entry.sequence} was charged under a superseded policy.")
            latest_day = max(day, last.latest_day) if last else day
            self._runs.append(_Run(day, entry.policy_version, latest_day))
        key = key_of(entry), entry.accounting
        if key not in self._open:
            self._open[key] = Group(*key, entry.sequence), Counter()
        group, costs = self._open[key]
        group.sequence = entry.sequence
        costs[entry.cost] += 1

    def close_run(self) -> None:
        charged: dict[tuple[str, float], tuple[Account, int]] = {}
        for group, costs in self._open.values():
            group.entries = costs.total()
            for cost, count in costs.items():
                group.cost = group.cost.plus(cost.times(count))
            self._runs[-1].groups.append(group)
            self._runs[-1].by_user[group.key.user].append(group)
            for account in self._accounts_of(group):
                charged[account.scope.key, account.budget.epsilon] = account, group.sequence
        self._open = {}
        for (key, _), (account, sequence) in charged.items():
            counted, spent = self._spent.get(key, (0, Cost()))
            for group in self._groups_in(account.scope, counted):
                spent = spent.plus(group.cost)
            self._spent[key] = len(self._runs), spent
            if not account.budget.admits(spent) and key not in self._overspent:
                self._overspent.add(key)
                self._fault(
                    f"The account of {account.name} was overspent on {self._runs[-1].day}, near "
                    f"entry {sequence}, under policy version {self._runs[-1].policy_version}."
                )

    def _accounts_of(self, group: Group) -> list[Account]:
        key = group.key
        rules = self._rules(key.policy_version)
        if rules is None:  # which is a fault already
            return []
        policy, dataset = rules.policy, key.dataset
        grants = [grant for grant in policy.grants if grant.covers(key.user, key.team, dataset)]
        if (
            not grants
            or dataset in policy.frozen
            or policy.datasets[dataset].population != key.population
            or policy.population_of(dataset).accounting != group.accounting
            or bool(policy.population_of(dataset).period) != (key.first_period > date.min)
        ):
            self._fault(
                f"Policy version {key.policy_version} did not allow entry {group.first_sequence}."
            )
            return []
        now, periods = key.created_at.replace(tzinfo=UTC), (key.first_period, key.last_period)
        return accounts_under(grants, policy, rules.lineage, dataset, now, periods)

    def _groups_in(
        self, scope: Scope, first_run: int = 0, through: float = math.inf
    ) -> Iterator[Group]:
        if scope.since:
            since = bisect_left(self._runs, scope.since.date(), key=lambda run: run.latest_day)
            first_run = max(first_run, since)
        for number in range(first_run, len(self._runs)):
            run = self._runs[number]
            if run.groups[0].first_sequence > through:
                return
            for group in run.by_user.get(scope.user, ()) if scope.user else run.groups:
                if group.first_sequence <= through and scope.covers(group.key, group.sequence):
                    yield group

    def balance(self, scope: Scope, through: int) -> Cost | None:
        """None if it ends inside a group, as a true one cannot: each charge there updated it."""
        spent = Cost()
        for group in self._groups_in(scope, through=through):
            if group.sequence > through:
                return None
            spent = spent.plus(group.cost)
        return spent

    def groups(self) -> Iterator[Group]:
        return (group for run in self._runs for group in run.groups)


@lru_cache(maxsize=4096)
def _is_cost_of(cost: Cost, mechanism: str, *terms: Any) -> bool:
    try:
        due = Price(Mechanism(mechanism), *terms).cost
    except ValueError:
        return False
    return all(
        abs(paid - owed) <= (owed // _TOLERANCE if name in _COMPUTED_IN_FLOATS else 0)
        for name, paid, owed in zip(Cost._fields, cost, due, strict=True)
    )
