"""A dataset while it is being served: its source, its catalog and its recent plans."""

import logging
import threading
from collections import OrderedDict
from dataclasses import dataclass, field
from datetime import datetime

from epsiledger.analytics_backends.algebra.catalog import Catalog
from epsiledger.analytics_backends.planner.plan import Plan, plan_query
from epsiledger.analytics_backends.sources.matching import match_dataset
from epsiledger.analytics_backends.sources.opening import open_source
from epsiledger.analytics_backends.sources.source import Source, unavailable
from epsiledger.errors import SetupError
from epsiledger.ledger.chain import digest
from epsiledger.policy.datasets import Dataset

log = logging.getLogger(__name__)

Epoch = tuple[datetime | None, int]  # when the calendar last began one, and the refreshes by hand

_PLANS_KEPT = 256
_LONGEST_KEPT_SQL = 20_000


@dataclass
class Edition:
    """A dataset during one epoch. Public tables are copied once for each."""

    dataset: Dataset
    source: Source
    catalog: Catalog
    identity: str  # of the definition and the epoch: answers are reused only where it is equal
    _plans: OrderedDict[str, tuple[datetime, Plan]] = field(default_factory=OrderedDict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def plan(self, sql: str, now: datetime) -> Plan:
        with self._lock:
            made_at, plan = self._plans.pop(sql, (now, None))
        if plan is None or (plan.valid_until and not made_at <= now < plan.valid_until):
            grain = "hour" if self.dataset.refresh == "hourly" else "day"
            made_at, plan = now, plan_query(sql, self.catalog, now, grain)
        if len(sql) <= _LONGEST_KEPT_SQL:
            with self._lock:
                self._plans[sql] = made_at, plan
                if len(self._plans) > _PLANS_KEPT:
                    self._plans.popitem(last=False)
        return plan


class OpenDataset:
    def __init__(self, name: str, dataset: Dataset) -> None:
        self.dataset = dataset
        self._name = name
        self._lock = threading.Lock()
        self._editions: dict[Epoch, Edition] = {}
        try:
            self._source = open_source(dataset.source, dataset.source_schema, dataset)
            self._catalog, self.places = match_dataset(dataset, self._source)
        except SetupError as error:
            raise SetupError(f"Dataset `{name}`: {error}") from None

    def edition(self, epoch: Epoch) -> Edition:
        with self._lock:
            if epoch not in self._editions:
                if self._editions:
                    self._match_again()
                definition = self.dataset.model_dump(mode="json", exclude={"query"})
                identity = digest([self._name, definition, sorted(self.places), epoch])
                self._editions = {
                    epoch: Edition(self.dataset, self._source, self._catalog, identity)
                }
            return self._editions[epoch]

    def close(self) -> None:
        self._source.close()

    def _match_again(self) -> None:
        try:
            self._catalog, _ = match_dataset(self.dataset, self._source)
        except SetupError as error:
            log.error("Dataset `%s` no longer matches its source: %s", self._name, error)
            raise unavailable() from None
