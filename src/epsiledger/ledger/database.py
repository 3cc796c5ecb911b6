"""The ledger's database, SQLite or PostgreSQL: opening it, and transactions."""

import logging
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, Self
from weakref import WeakValueDictionary

from sqlalchemy import (
    Engine,
    Executable,
    Row,
    exc,
    func,
    select,
)
from sqlmodel import Session

from epsiledger.errors import LedgerUnavailable, SetupError
from epsiledger.ledger.batches import Batches, Item, Result
from epsiledger.ledger.engines import Engines, postgres_engines, sqlite_engines
from epsiledger.ledger.migrating import migrate
from epsiledger.ledger.tables import Head
from epsiledger.mechanisms.costs import Cost

log = logging.getLogger(__name__)

Clock = Callable[[], datetime]

LEDGER_FILE = "ledger.sqlite"
_STALL_SECONDS = 25  # that the head's holder may be silent: less than others wait for it


def system_clock() -> datetime:
    return datetime.now(UTC)


class Ledger:
    def __init__(
        self, engines: Engines, clock: Clock = system_clock, may_create: bool = True
    ) -> None:
        self.engine = engine = engines.transactional
        self.clock = clock
        self.folder = Path(engine.url.database).parent if engine.url.database else None  # SQLite's
        self._writer = engine.execution_options(begin="BEGIN IMMEDIATE")
        self._reader = engines.lone_reader
        self._taking_head = _taking_head(engine)
        self._batches: dict[Callable[..., Any], Batches[Any, Any]] = {}
        self._readings: WeakValueDictionary[Hashable, Batches[None, Sequence[Any]]] = (
            WeakValueDictionary()
        )
        self._finding = threading.Lock()
        # By scope, what had been spent up to some entry. Those are facts that never change.
        self.known_balances: dict[str, tuple[int, Cost]] = {}
        self.write_has_failed = False  # until `check_health` finds that it takes one again
        # SQLite makes waiting writers sleep and poll; a lock hands over at once.
        self._turn: AbstractContextManager[Any] = (
            threading.Lock() if engine.name == "sqlite" else nullcontext()
        )
        migrate(self._writer, may_create)

    @classmethod
    def in_folder(cls, folder: Path, clock: Clock = system_clock) -> Self:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            engines = sqlite_engines(folder / LEDGER_FILE)
        except OSError as error:
            raise SetupError(f"{folder} cannot hold a ledger: {error.strerror}.") from None
        return cls(engines, clock)

    @classmethod
    def at_url(cls, url: str, clock: Clock = system_clock, may_create: bool = True) -> Self:
        return cls(postgres_engines(url), clock, may_create)

    def now(self) -> datetime:
        """The time as the tables store it."""
        return self.clock().astimezone(UTC).replace(tzinfo=None)

    def reading(self) -> AbstractContextManager[Session]:
        return self._transaction(self.engine)

    @contextmanager
    def writing(self) -> Iterator[Session]:
        try:
            with self._turn, self._transaction(self._writer) as session:
                yield session
        except LedgerUnavailable:
            self.write_has_failed = True
            raise

    @contextmanager
    def appending(self) -> Iterator[tuple[Session, Head]]:
        """A transaction that holds the head, so that no other can charge or change the policy."""
        with self.writing() as session:
            yield session, session.scalars(self._taking_head).one()

    def together(
        self, work: Callable[[Self, list[Item]], Sequence[Result | BaseException]], item: Item
    ) -> Result:
        """Do `work` on the item, along with any others that are waiting for it."""
        if work not in self._batches:
            self._batches.setdefault(work, Batches(partial(work, self)))
        batches: Batches[Item, Result] = self._batches[work]
        return batches.submit(item)

    def close(self) -> None:
        self.engine.dispose()
        self._reader.dispose()

    def fetch(self, statement: Executable, **parameters: Any) -> Sequence[Row[*tuple[Any, ...]]]:
        """One statement, which is its own snapshot, at far less cost than a session."""
        with _reporting_failure():
            try:
                return self._fetch(statement, parameters)
            except exc.DBAPIError as error:
                if not error.connection_invalidated:
                    raise
            return self._fetch(statement, parameters)  # the server has restarted since the last

    def fetch_shared(
        self, statement: Executable, **parameters: str
    ) -> Sequence[Row[*tuple[Any, ...]]]:
        """Those who ask the same while it is being read share the next reading. Each so gets rows
        that were read after they asked."""
        key = statement, *parameters.items()
        with self._finding:
            readings = self._readings.get(key)
            if readings is None:
                readings = self._readings[key] = Batches(
                    lambda asked: [self.fetch(statement, **parameters)] * len(asked)
                )
        return readings.submit(None)

    def _fetch(
        self, statement: Executable, parameters: dict[str, Any]
    ) -> Sequence[Row[*tuple[Any, ...]]]:
        with self._reader.connect() as connection:
            return connection.execute(statement, parameters).all()

    @contextmanager
    def _transaction(self, engine: Engine) -> Iterator[Session]:
        with (
            _reporting_failure(),
            Session(engine, expire_on_commit=False) as session,
            session.begin(),
        ):
            yield session


@contextmanager
def _reporting_failure() -> Iterator[None]:
    try:
        yield
    except exc.IntegrityError:
        raise
    except (exc.DBAPIError, exc.TimeoutError) as error:
        log.error("The ledger failed: %s", getattr(error, "orig", error))
        raise LedgerUnavailable(
            "The ledger cannot be reached, so nothing can be answered.",
            "Try again later, with the same Idempotency-Key if you sent one.",
        ) from error


def _taking_head(engine: Engine) -> Executable:
    """PostgreSQL takes it back from a gateway that stalls, which would stop all the others."""
    taking = select(Head).with_for_update()
    if engine.name == "sqlite":
        return taking
    limit = "idle_in_transaction_session_timeout", f"{_STALL_SECONDS}s"
    return taking.add_columns(func.set_config(*limit, True))
