"""A real gateway on a real ledger, each of whose statements and commits is a scheduler's step."""

from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

from epsiledger.gateway import gateway
from epsiledger.gateway.admission import Shares
from epsiledger.gateway.journal import Journal
from epsiledger.ledger.database import Ledger
from epsiledger.ledger.glances import glance
from epsiledger.ledger.policies import current_policy
from tests.support.gateways import open_ledger

_UNLIMITED = Shares(user_rate=1e9, user_queries=1000, source_queries=1000)


class _SteppedLedger(Ledger):
    node = None

    @contextmanager
    def writing(self):
        with self.node.scheduler.alone(), super().writing() as session:
            yield session

    def together(self, work, item):
        return super().together(self.node.watched(work), item)


class _IdleJournal(Journal):
    def _keep_writing(self):
        """The simulation says when."""


class Node:
    def __init__(self, place, clock, scheduler, watched, datasets):
        """`watched` wraps the work of a batch. `datasets` stay open, to spare planning again."""
        self.scheduler, self.watched, self._datasets = scheduler, watched, datasets
        self.ledger = open_ledger(place, clock, _SteppedLedger)
        self.ledger.node, self.commits = self, 0
        glance(self.ledger)  # SQLAlchemy holds a lock through an engine's first statements
        for dialect in {self.ledger.engine.dialect, self.ledger._reader.dialect}:
            self._add_steps(dialect)
        self.restart()

    def _add_steps(self, dialect):
        """Below SQLAlchemy, so that an error takes the road that a driver's own would."""
        error = partial(dialect.loaded_dbapi.OperationalError, "a simulated fault")
        step, commit = partial(self.scheduler.step, error=error), dialect.do_commit

        def execute(real, *arguments):
            step("a statement")
            real(*arguments)

        def do_commit(connection):
            step("before a commit")
            commit(connection)
            self.commits += 1
            step("after a commit")

        dialect.do_commit = do_commit
        for name in ("do_execute", "do_executemany", "do_execute_no_params"):
            setattr(dialect, name, partial(execute, getattr(dialect, name)))

    def restart(self):
        """Forget all that a process would."""
        self.is_down = False
        self.ledger._batches.clear()
        self.ledger._readings.clear()
        self.ledger.known_balances.clear()
        started = current_policy(self.ledger), self._datasets
        with patch.multiple(gateway, start_with=lambda *_: started, Journal=_IdleJournal):
            self.gateway = gateway.Gateway(self.ledger, None, _UNLIMITED)
        self.gateway.recognition._loading = self.scheduler.Lock()
