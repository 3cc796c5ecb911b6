"""One gateway's metrics, and the threads that log the ledger's events and send alerts."""

import logging
import threading
import traceback
from collections.abc import Callable
from importlib.metadata import version

from prometheus_client import CollectorRegistry, Info, disable_created_metrics, generate_latest

from epsiledger.errors import LedgerUnavailable
from epsiledger.gateway.gateway import Gateway
from epsiledger.gateway.monitoring.deliveries import Deliveries
from epsiledger.gateway.monitoring.ledger_metrics import LedgerMetrics
from epsiledger.gateway.monitoring.logs import note
from epsiledger.gateway.monitoring.thresholds import Thresholds
from epsiledger.gateway.monitoring.traffic import Traffic
from epsiledger.gateway.outcomes import Outcome
from epsiledger.ledger.event_feed import EventFeed
from epsiledger.ledger.events import Kind
from epsiledger.ledger.gauges import Gauges

_PAUSE_SECONDS = 1
_PAUSE_AFTER_FAILURE_SECONDS = 15
_CLOSING_SECONDS = 2

disable_created_metrics()  # type: ignore[no-untyped-call]


class Monitor:
    """It exports no CPU time or memory: between two scrapes, those would measure a scan."""

    def __init__(self, gateway: Gateway) -> None:
        self._ledger = ledger = gateway.ledger
        self._registry = registry = CollectorRegistry()
        self._gauges = Gauges(ledger, gateway.stored)
        registry.register(LedgerMetrics(ledger, self._gauges))
        build = Info("epsiledger_build", "The gateway's release.", registry=registry)
        build.info({"version": version("epsiledger")})
        self.traffic = Traffic(registry)
        self._thresholds = Thresholds(ledger, self._gauges)
        self._deliveries = Deliveries(ledger, registry)
        self._events = EventFeed(ledger, skipped=(Kind.REFUSAL, Kind.REUSE))  # logged as queries
        self._closed = threading.Event()
        self._threads: list[threading.Thread] = []

    def observe(self, outcome: Outcome) -> None:
        self.traffic.count_query(outcome)

    def exposition(self) -> bytes:
        self.traffic.start_at_zero(self._gauges.stored.policy.datasets)
        return generate_latest(self._registry)

    def watch_ledger(self) -> None:
        # Without their summaries and details, which hold whatever people typed.
        for event in self._events.news():
            about = {"user": event.user, "dataset": event.dataset, "population": event.population}
            note(event.kind, logging.INFO, **about, sequence=event.sequence)
        if self._gauges.current_policy().policy.alerts.webhooks:
            self._thresholds.check()

    def send_messages(self) -> None:
        self._deliveries.send_due(self._gauges.stored.policy.alerts.webhooks)

    def start(self) -> None:
        """Each chore has a thread, so that a slow receiver holds up nothing else."""
        for chore in (self.watch_ledger, self.send_messages):
            self._threads.append(threading.Thread(target=self._repeat, args=(chore,), daemon=True))
            self._threads[-1].start()

    def close(self) -> None:
        """A delivery that is cut short is tried again once its lease has run out."""
        self._closed.set()
        for thread in self._threads:
            thread.join(_CLOSING_SECONDS)

    def _repeat(self, chore: Callable[[], None]) -> None:
        pause = 0
        while not self._closed.wait(pause):
            pause = _PAUSE_AFTER_FAILURE_SECONDS
            try:
                chore()
                pause = _PAUSE_SECONDS
            except LedgerUnavailable:
                pass  # the ledger has logged why
            except Exception as error:
                stack = traceback.format_tb(error.__traceback__)
                note("monitor_failed", logging.ERROR, error=type(error).__name__, stack=stack)
