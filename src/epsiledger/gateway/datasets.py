"""A dataset while it is being served: its source, its catalog and its recent plans."""

import logging
import threading
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime

from epsiledger.analytics_backends.planner.erased import without
from epsiledger.analytics_backends.planner.plan import Plan, Setting, plan_query
from epsiledger.analytics_backends.sources.matching import match_dataset
from epsiledger.analytics_backends.sources.opening import open_source
from epsiledger.analytics_backends.sources.snapshots import Snapshot
from epsiledger.analytics_backends.sources.source import Source, unavailable
from epsiledger.errors import Problem, SetupError
from epsiledger.gateway.erasures.scopes import InForce
from epsiledger.gateway.recent import Recent
from epsiledger.ledger.chain import digest
from epsiledger.policy.datasets import Dataset
from epsiledger.policy.models import Policy

log = logging.getLogger(__name__)

Epoch = tuple[datetime | None, int]  # when the calendar last began one, and the refreshes by hand

_NOT_DEFINING = {"query", "dashboards", "snapshot"}
_PLANS_KEPT = 256
_LONGEST_KEPT_SQL = 20_000


class Edition:
    """A dataset during one epoch. Public tables, and any snapshot, are copied once for each."""

    def __init__(
        self,
        dataset: Dataset,
        source: Source,
        setting: Setting,
        identity: str,
        erased: InForce,
        ends_at: datetime | None,
    ) -> None:
        self.dataset, self.erased = dataset, erased
        self.ends_at = ends_at  # by the calendar, if it ever does; in UTC, as the ledger stores it
        self.identity = identity  # of the definition and the epoch; pieces are reused within it
        self.source: Source | Snapshot = source
        self._public_tables = setting.catalog  # whose local copies last as long as they do
        setting = replace(setting, catalog=without(setting.catalog, erased.people))
        if dataset.snapshot:
            self.source = Snapshot(source, setting.catalog)
            setting = replace(setting, catalog=self.source.catalog)
        self.setting, self.catalog = setting, setting.catalog
        self._plans: Recent[tuple[datetime, Plan]] = Recent(_PLANS_KEPT)

    def as_of(self, now: datetime) -> datetime:
        """The time of the rows that are about to be read. This is what takes a snapshot."""
        return self.source.take(now) if isinstance(self.source, Snapshot) else now

    def plan(self, sql: str, now: datetime, beside: tuple[str, ...] = ()) -> Plan:
        made_at, plan = self._plans.get((sql, beside)) or (now, None)
        if plan is None or (plan.valid_until and not made_at <= now < plan.valid_until):
            plan = plan_query(sql, self.setting, now, beside)
            if len(sql) <= _LONGEST_KEPT_SQL:
                self._plans.put((sql, beside), (now, plan))
        return plan

    def dashboard_of(self, plan: Plan, now: datetime) -> str | None:
        """The first dashboard that makes every release of the plan."""
        for name, dashboard in self.dataset.dashboards.items():
            whole = self.plan("SELECT 1", now, dashboard.queries)
            covered = (any(each.covers(own) for each in whole.releases) for own in plan.releases)
            if plan.releases and all(covered):
                return name
        return None


class OpenDataset:
    def __init__(self, name: str, policy: Policy, now: datetime, is_reload: bool = False) -> None:
        self.dataset = dataset = policy.datasets[name]
        self._name, self._period = name, policy.population_of(name).period
        self._lock = threading.Lock()
        self._editions: dict[Epoch, Edition] = {}
        self._is_newly_matched = True
        try:
            self._source = open_source(dataset.source, dataset.source_schema, dataset, is_reload)
            self._catalog, self.places = match_dataset(dataset, self._source)
            self._check_dashboards(now)
        except SetupError as error:
            raise SetupError(f"Dataset `{name}`: {error}") from None

    @property
    def _setting(self) -> Setting:
        grain = "hour" if self.dataset.refresh == "hourly" else "day"
        return Setting(self._catalog, grain, self._period, self._name)

    def _check_dashboards(self, now: datetime) -> None:
        for name, dashboard in self.dataset.dashboards.items():
            try:
                plan_query("SELECT 1", self._setting, now, dashboard.queries)
            except Problem as refusal:
                raise SetupError(
                    f"A query of the dashboard `{name}` is refused. {refusal}"
                ) from None

    def is_as_in(self, policy: Policy) -> bool:
        dataset, period = policy.datasets[self._name], policy.population_of(self._name).period
        return (dataset is self.dataset or dataset == self.dataset) and period == self._period

    def edition(self, epoch: Epoch, now: datetime, in_force: Callable[[], InForce]) -> Edition:
        """Its erasures are part of its identity, so no answer mixes rows from before and after."""
        if (known := self._editions.get(epoch)) and known.erased.until > now:
            return known
        erased = in_force()  # before the lock, which a slow ledger must not hold
        with self._lock:
            if epoch not in self._editions or self._editions[epoch].erased.until <= now:
                if not self._is_newly_matched:
                    self._match_again()
                self._is_newly_matched = False
                definition = self.dataset.model_dump(mode="json", exclude=_NOT_DEFINING)
                identity = digest(
                    [self._name, definition, sorted(self.places), epoch, erased.erasures]
                )
                end = epoch[0] and self.dataset.epoch_end(epoch[0])
                ends_at = end and end.replace(tzinfo=None)
                self._editions = {
                    epoch: Edition(
                        self.dataset, self._source, self._setting, identity, erased, ends_at
                    )
                }
            return self._editions[epoch]

    def end_edition(self, erasures: tuple[str, ...]) -> None:
        """Unless it leaves these out. Its snapshot goes with its last query."""
        with self._lock:
            self._editions = {
                epoch: edition
                for epoch, edition in self._editions.items()
                if set(edition.erased.erasures) >= set(erasures)
            }

    def close(self) -> None:
        for edition in self._editions.values():
            edition.source.close()
        self._source.close()

    def _match_again(self) -> None:
        try:
            self._catalog, _ = match_dataset(self.dataset, self._source)
        except SetupError as error:
            log.error("Dataset `%s` no longer matches its source: %s", self._name, error)
            raise unavailable() from None
