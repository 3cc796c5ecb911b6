"""The part of the policy, and of earlier jobs, that one job rests on."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import cached_property

from pydantic import Field, JsonValue, PrivateAttr

from epsiledger.analytics_backends.algebra.catalog import Catalog
from epsiledger.analytics_backends.planner.own_rows import RowsPlan, plan_rows
from epsiledger.analytics_backends.planner.plan import Plan, plan_query
from epsiledger.analytics_backends.planner.plan import Setting as PlanSetting
from epsiledger.analytics_backends.sources.matching import declared_catalog
from epsiledger.errors import QueryRefused
from epsiledger.mechanisms.composition import Budget
from epsiledger.mechanisms.costs import Price
from epsiledger.mechanisms.noise import Mechanism
from epsiledger.mechanisms.pricing import choose_price
from epsiledger.policy.columns import Model
from epsiledger.policy.datasets import Dataset
from epsiledger.policy.models import Population
from epsiledger.policy.parties import Party
from epsiledger.workflows.erasures import Erasure, leaving_under
from epsiledger.workflows.outcomes import Outcome
from epsiledger.workflows.terms import Terms

Reads = dict[str, list[str]]  # the columns of each table


class Earlier(Model):
    """A finished job that this one builds on, or replaces, or that one of those replaced."""

    spec: dict[str, JsonValue]
    terms: Terms
    outcome: Outcome


class Setting(Model):
    """It is all public. The gateway and every party see the same."""

    parties: dict[str, Party]
    holds: dict[str, str] = Field(description="The dataset of each party that brings one.")
    datasets: dict[str, Dataset]
    populations: dict[str, Population]
    earlier: dict[str, Earlier] = Field(default_factory=dict, description="By their ids.")
    now: datetime = Field(description="When the job was submitted, which is its SQL's time.")
    erasures: dict[str, Erasure] = Field(
        default_factory=dict,
        description="All that it must respect, by their ids. `Held` does that for every kind. "
        "They can grow without new approvals, so `terms` may rest only on those that it serves.",
    )
    serves: dict[str, Erasure] = Field(
        default_factory=dict, description="Those that the model that it `replaces` must forget."
    )
    _planned: dict[str, dict[str, set[str]]] = PrivateAttr(default_factory=dict)
    _rows_plans: dict[tuple[str, str], RowsPlan] = PrivateAttr(default_factory=dict)
    # Figures of the terms that a party was offered. Checking one is quicker than finding it.
    proposed: dict[str, float] = Field(default_factory=dict, exclude=True)

    @property
    def leaving(self) -> list[str]:
        """The parties that it is to forget whole. `Held.rows` gives them nothing."""
        return leaving_under(self.serves.values())

    @property
    def shown(self) -> dict[str, JsonValue]:
        """What an owner reads of it before approving."""
        parts = {"parties", "datasets", "populations", "now"}
        return self.model_dump(mode="json", include=parts, exclude_defaults=True)

    def dataset_of(self, party: str) -> Dataset:
        if party not in self.holds:
            raise QueryRefused(
                f"The party `{party[:80]}` brings no dataset to this job.",
                "Give it one under `parties`, as `PARTY: DATASET`.",
            )
        return self.datasets[self.holds[party]]

    def catalog_of(self, party: str) -> Catalog:
        """As far as the policy tells. The party's own catalog has the source's exact types."""
        self.dataset_of(party)
        return self._catalogs[party]

    @cached_property
    def _catalogs(self) -> dict[str, Catalog]:
        return {party: declared_catalog(self.datasets[name]) for party, name in self.holds.items()}

    def rows_plan(self, party: str, sql: str) -> RowsPlan:
        """The columns and limits of the rows that the party would read, or a refusal."""
        if (party, sql) not in self._rows_plans:
            plan = self._rows_plans[party, sql] = plan_rows(sql, self.catalog_of(party), self.now)
            self._note(party, plan.reads)
        return self._rows_plans[party, sql]

    def aggregate_plan(self, party: str, sql: str) -> Plan:
        plan = plan_query(sql, PlanSetting(self.catalog_of(party)), self.now)
        self._note(party, plan.reads)
        return plan

    def _note(self, party: str, reads: Mapping[str, Iterable[str]]) -> None:
        for table, columns in reads.items():
            self._planned.setdefault(party, {}).setdefault(table, set()).update(columns)

    def planned_reads(self, party: str) -> Reads:
        """Of all the SQL that has been planned for the party on this setting."""
        return {table: sorted(read) for table, read in sorted(self._planned.get(party, {}).items())}

    def overlap(self, parties: Iterable[str] | None = None) -> int:
        """At how many of these parties, by default all, one person can have rows. Nothing says
        that two populations have nobody in common."""
        places = set()
        for party in self.holds if parties is None else parties:
            name = self.holds[party]
            population = self.datasets[name].population
            places.add(
                (population, None if name in self.populations[population].disjoint else name)
            )
        return len(places) or 1

    @property
    def tightest_budget(self) -> Budget:
        """Of the population with the least delta."""
        if not self.populations:
            raise QueryRefused("No party brings a dataset.", "Name each as `PARTY: DATASET`.")
        budgets = (each.budget_of(each.budget.epsilon) for each in self.populations.values())
        return min(budgets, key=lambda budget: budget.delta)

    def price(
        self, epsilon: float | None, delta: float | None, mechanism: Mechanism | None = None
    ) -> Price:
        """One that every population can pay. Without an epsilon, that of a typical query."""
        budget = self.tightest_budget
        typical = min(dataset.query.epsilon for dataset in self.datasets.values())
        return choose_price(budget, epsilon or typical, delta, mechanism)
