"""What the adapters of Trino, Spark, ClickHouse and MySQL share: a pool, a time limit, the
matching of types and the copying of rows."""

import logging
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, ClassVar, cast
from urllib.parse import parse_qsl, unquote, urlsplit

from sqlalchemy.pool import QueuePool

from epsiledger.analytics_backends.algebra.expressions import Type
from epsiledger.analytics_backends.algebra.relations import Row
from epsiledger.analytics_backends.dialects.portable import PortableDialect
from epsiledger.analytics_backends.sources.cancelling import Running
from epsiledger.analytics_backends.sources.source import (
    CONNECTIONS,
    PATIENT_SECONDS,
    STATEMENT_SECONDS,
    Session,
    Source,
    StoredColumn,
    StoredTable,
    unavailable,
)
from epsiledger.errors import SetupError
from epsiledger.policy.columns import ColumnType
from epsiledger.policy.redaction import without_secrets_of


class Link(ABC):
    """One connection, with the settings that give the generated SQL its meaning."""

    @abstractmethod
    def rows(self, sql: str) -> Iterable[Sequence[Any]]:
        """Streamed, since a snapshot takes a whole table."""

    @abstractmethod
    def stop(self) -> None:
        """End the statement that `rows` is running, from another thread."""

    def check(self) -> None:  # noqa: B027
        """Fail if it was lost while it was idle. Over HTTP, each request carries all the settings,
        so there is nothing to lose."""

    @abstractmethod
    def close(self) -> None: ...


@dataclass(frozen=True)
class Reading:
    """How columns of one of an engine's types are read."""

    type: ColumnType
    step: str = "{0}"  # before the reader
    is_wide: bool = False
    has_zone: bool = False
    has_loose_equality: bool = False


DECIMALS = {
    r"decimal\(\d+, ?0\).*": Reading(ColumnType.INTEGER, is_wide=True),
    r"decimal\(\d+, ?(?P<scale>\d+)\).*": Reading(ColumnType.NUMERIC),
}


@dataclass(frozen=True, repr=False)
class Address:
    scheme: str
    host: str
    port: int | None
    user: str | None
    password: str | None
    path: tuple[str, ...]
    options: dict[str, str]

    @classmethod
    def of(cls, url: str, options: Iterable[str]) -> "Address":
        parts = urlsplit(url)
        given, known = dict(parse_qsl(parts.query)), ["timeout", *options]
        if given.keys() - known or "@" in parts.path + parts.fragment:
            raise ValueError(
                f"its URL takes only the options {', '.join(known)}, and any of @ / ? # in a "
                "password must be written as %40 %2F %3F %23"
            )
        user, password = (
            unquote(each) if each else None for each in (parts.username, parts.password)
        )
        path = tuple(unquote(each) for each in parts.path.split("/") if each)
        return cls(parts.scheme, parts.hostname or "", parts.port, user, password, path, given)


class RemoteSource(Source):
    dialect: PortableDialect
    readings: ClassVar[Mapping[str, Reading]]  # by a pattern of the engine's type; else it is text
    _place: str  # the server, as the ledger knows it
    _schema: tuple[str, ...]
    _seconds: float = STATEMENT_SECONDS

    def __init__(self, url: str, schema: str | None) -> None:
        self._url = url
        self._steps: dict[tuple[tuple[str, ...], str], str] = {}
        self._pool = QueuePool(
            cast(Any, self._connect),
            pool_size=CONNECTIONS,
            max_overflow=0,
            timeout=PATIENT_SECONDS,
            use_lifo=True,
            reset_on_return=None,
        )
        with self._explained():
            self._set_up(url, schema)
        self.dialect = replace(self.dialect, stored=self._steps)

    @abstractmethod
    def _set_up(self, url: str, schema: str | None) -> None: ...

    @abstractmethod
    def _connect(self) -> Link: ...

    @abstractmethod
    def _columns(self, path: tuple[str, ...]) -> list[Row]:
        """The name and type of each."""

    def _limit_time(self, written: str | None) -> None:
        if written and not (written.isdecimal() and 0 < int(written) <= 86_400):
            raise ValueError("`timeout` is a whole number of seconds, from 1 to 86400")
        self._seconds = int(written or STATEMENT_SECONDS)

    def _text(self, value: str) -> str:
        return self.dialect.literal(value, Type.TEXT)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """For work that reads no row, whose errors the owner may therefore see."""
        try:
            yield
        except SetupError:
            raise
        except Exception as error:  # drivers pass on the errors of their transports
            cause = without_secrets_of(self._url, str(error)).strip().partition("\n")[0][:400]
            raise SetupError(f"The {self.dialect.name} source cannot be read: {cause}") from None

    def _ask(self, sql: str) -> list[Row]:
        """Of the engine's catalog."""
        with self._explained(), closing(self._checked_out()) as pooled:
            return list(self._run(pooled, Running(), sql))

    def describe(self, table: str) -> StoredTable:
        path = (*self._schema, table)
        columns = tuple(self._column(path, *row[:2]) for row in self._columns(path))
        return StoredTable(path, columns, frozenset([f"{self._place}/{'.'.join(path)}"]))

    def _column(self, path: tuple[str, ...], name: str, kind: str) -> StoredColumn:
        readings = {**self.readings, ".*": Reading(ColumnType.TEXT)}.items()
        found, read = next((m, r) for p, r in readings if (m := re.fullmatch(p, kind, re.I | re.S)))
        self._steps[path, name] = read.step
        scale = int(found["scale"]) if read.type is ColumnType.NUMERIC else None
        return StoredColumn(
            name, read.type, kind, scale, read.is_wide, read.has_zone, read.has_loose_equality
        )

    def _checked_out(self) -> Any:
        pooled: Any = self._pool.connect()
        try:
            pooled.check()
        except Exception:
            pooled.invalidate()
            self._pool.dispose()  # the other idle ones are as old
            return self._pool.connect()
        return pooled

    def _run(self, pooled: Any, running: Running, sql: str) -> Iterator[Row]:
        timer = threading.Timer(self._seconds, running.cancel)
        timer.daemon = True
        timer.start()
        try:
            with running.stopped_by(pooled.stop):
                for row in pooled.rows(sql):
                    yield tuple(map(_plain, row))
        except BaseException:
            pooled.invalidate()
            raise
        finally:
            timer.cancel()

    @contextmanager
    def session(self) -> Iterator[Session]:
        try:
            pooled, running = self._checked_out(), Running()
        except Exception as error:
            raise unavailable(error) from None

        def execute(statements: Sequence[str]) -> list[Row]:
            # Sorted, or each gateway would hold a public table in an order of its own.
            rows = (row for sql in statements for row in self._run(pooled, running, sql))
            return sorted(rows, key=repr)

        def export(sql: str, path: Path) -> None:
            with path.open("w", encoding="utf-8", newline="") as file:
                for row in self._run(pooled, running, sql):
                    file.write(",".join(map(_as_csv, row)) + "\n")

        with closing(pooled):
            yield Session(self.dialect, execute, Exception, export, lambda *_: [], running=running)

    def close(self) -> None:
        self._pool.dispose()


def silence(*loggers: str) -> None:
    """A driver logs the engine's errors, and those can quote a private row."""
    for name in loggers:
        logger = logging.getLogger(name)
        logger.setLevel(logging.CRITICAL + 1)
        logger.disabled = True


def _plain(value: Any) -> Any:
    if isinstance(value, Decimal):  # only exact sums come so
        return int(value)
    return value.replace(tzinfo=None) if isinstance(value, datetime) else value


def _as_csv(value: Any) -> str:
    if isinstance(value, str):
        return '"' + value.replace('"', '""') + '"'
    return "" if value is None else str(value)
