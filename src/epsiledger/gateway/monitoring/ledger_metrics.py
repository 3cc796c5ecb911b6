"""Metrics that are read from the ledger at each scrape, and so are the same on every gateway."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from operator import attrgetter

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from epsiledger.errors import LedgerUnavailable
from epsiledger.gateway.monitoring.signing import signing_keys
from epsiledger.ledger.database import Ledger
from epsiledger.ledger.gauges import Gauge, Gauges, Reading
from epsiledger.ledger.health import check_health
from epsiledger.ledger.outbox import count_messages

_PATIENCE_SECONDS = 3
_OF_AN_ACCOUNT: dict[str, tuple[str, Callable[[Gauge], float]]] = {
    "limit_epsilon": ("The account's limit.", attrgetter("account.budget.epsilon")),
    "limit_delta": ("The delta of the account's limit.", attrgetter("account.budget.delta")),
    "spent_epsilon": ("The least limit that admits what is spent.", attrgetter("epsilon_spent")),
    "used_ratio": ("The share used, in the budget's own currency.", attrgetter("share_used")),
    "queries_left": ("Queries that still fit, at the default price.", attrgetter("queries_left")),
}


class LedgerMetrics(Collector):
    def __init__(self, ledger: Ledger, gauges: Gauges) -> None:
        self._ledger, self._gauges = ledger, gauges
        self._lock = threading.Lock()
        self._look: Future[list[Metric]] | None = None

    def collect(self) -> Iterator[Metric]:
        """Without the ledger the rest are left out: an old balance would pass for a current one."""
        try:
            metrics = self._current_look().result(_PATIENCE_SECONDS)
        except (LedgerUnavailable, TimeoutError):
            metrics = []
        yield _single(
            "ledger_up", "Whether the ledger answers in time, and takes writes.", bool(metrics)
        )
        yield from metrics

    def _current_look(self) -> Future[list[Metric]]:
        """One at a time, on a thread that a hung ledger cannot keep from ending with the rest."""
        with self._lock:
            if self._look is None or self._look.done():
                self._look = Future()
                threading.Thread(target=self._fill, args=(self._look,), daemon=True).start()
            return self._look

    def _fill(self, look: Future[list[Metric]]) -> None:
        try:
            check_health(self._ledger)
            reading = self._gauges.read()
            look.set_result(
                [*_of_policy(reading), *_of_accounts(reading), *self._webhooks(reading)]
            )
        except Exception as error:
            look.set_exception(error)

    def _webhooks(self, reading: Reading) -> Iterator[Metric]:
        webhooks = reading.stored.policy.alerts.webhooks
        messages = GaugeMetricFamily(
            "epsiledger_webhook_messages", "Messages to the policy's webhooks.", labels=["state"]
        )
        for state, count in count_messages(self._ledger, webhooks).items():
            messages.add_metric([state], count)
        yield messages
        lacking = sum(not signing_keys(webhook) for webhook in webhooks.values())
        yield _single("webhooks_without_secret", "Those that this gateway cannot sign.", lacking)


def _single(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"epsiledger_{name}", meaning, value)


def _of_policy(reading: Reading) -> Iterator[Metric]:
    policy = reading.stored.policy
    yield _single("policy_version", "The ledger's current policy.", reading.stored.version)
    yield _single("ledger_entries", "Charges in the ledger.", reading.last_entry)
    frozen = GaugeMetricFamily(
        "epsiledger_dataset_frozen", "Whether the dataset is frozen.", labels=["dataset"]
    )
    for name in policy.datasets:
        frozen.add_metric([name], name in policy.frozen)
    yield frozen


def _of_accounts(reading: Reading) -> Iterator[Metric]:
    # A population's periods share their labels, and the fullest comes last.
    by_share = sorted(reading.gauges.values(), key=attrgetter("share_used"))
    shown = {(_label(gauge), gauge.kind, gauge.population): gauge for gauge in by_share}
    for name, (meaning, value_of) in _OF_AN_ACCOUNT.items():
        family = GaugeMetricFamily(
            f"epsiledger_budget_{name}", meaning, labels=["account", "kind", "population"]
        )
        for labels, gauge in shown.items():
            family.add_metric(labels, value_of(gauge))
        yield family


def _label(gauge: Gauge) -> str:
    """A user's cap goes by its place in the policy: metrics are read more widely than that is."""
    if gauge.kind == "population":
        return f"population {gauge.population}"
    if gauge.kind == "team":
        return gauge.account.name
    return f"grant {gauge.grant}" + gauge.account.name.removeprefix(
        f"user {gauge.account.scope.user}"
    )
