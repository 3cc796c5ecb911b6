"""What every engine's adapter provides."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, MutableSet, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from epsiledger.analytics_backends.algebra.expressions import Column, Expr
from epsiledger.analytics_backends.algebra.relations import Limit, Row, Scan
from epsiledger.analytics_backends.dialects.dialect import Dialect
from epsiledger.analytics_backends.dialects.writer import Writer
from epsiledger.analytics_backends.sources.cancelling import Running
from epsiledger.analytics_backends.sources.fetched_columns import from_rows
from epsiledger.errors import SourceUnavailable
from epsiledger.policy.columns import ColumnType

log = logging.getLogger(__name__)

CONNECT_SECONDS = 5
PATIENT_SECONDS = 60  # for a turn, while every connection is at work
STATEMENT_SECONDS = 900
CONNECTIONS = 16


@dataclass(frozen=True)
class StoredColumn:
    name: str
    type: ColumnType  # text stands for every type that has no better match
    engine_type: str
    scale: int | None = None  # of a numeric
    is_wide: bool = False  # an integer that may not fit 64 bits
    has_zone: bool = False
    has_loose_equality: bool = False  # the engine takes some different texts for equal


@dataclass(frozen=True)
class StoredTable:
    path: tuple[str, ...]
    columns: tuple[StoredColumn, ...]
    places: frozenset[str]  # where it lives, so that the ledger knows it under another name


@dataclass(frozen=True)
class Session:
    """A read-only view of a source, at one moment."""

    dialect: Dialect
    execute: Callable[[Sequence[str]], list[Row]]
    errors: type[Exception]
    # Streams a query's rows to a CSV file without a header, in which "" is not NULL.
    export: Callable[[str, Path], object]
    # Conditions that part people into shards, where running those side by side is quicker.
    shards: Callable[[Column, Sequence[Scan]], Sequence[Expr]]
    readable: MutableSet[Scan] = field(default_factory=set)  # known to be, so far
    running: Running = field(default_factory=Running)
    # Gives a query's columns, where the engine has a quicker way to them than through its rows.
    execute_columns: Callable[[str], list[Sequence[Any]]] | None = None

    def cancel(self) -> None:
        """Stop its statements at the source, and fail any later one. Any thread may call this."""
        self.running.cancel()

    def fetch(self, *statements: str) -> list[Row]:
        """The rows of them all."""
        try:
            return self.execute(statements)
        except self.errors as error:
            raise unavailable(error) from None

    def fetch_columns(self, statement: str, width: int) -> list[Sequence[Any]]:
        """The cells of `fetch`, for a statement with so many columns."""
        if not self.execute_columns:
            return from_rows(self.fetch(statement), width)
        try:
            return self.execute_columns(statement)
        except self.errors as error:
            raise unavailable(error) from None


def check_readable(scans: Iterable[Scan], session: Session) -> None:
    """Fail if the source cannot run these scans, without reading a row."""
    writer = Writer(session.dialect)
    if new := [scan for scan in scans if scan not in session.readable]:
        empty = (f"SELECT 1 FROM {writer.source(Limit(scan, (), 0))}" for scan in new)
        session.fetch(" UNION ALL ".join(empty))
        for scan in new:
            session.readable.add(scan)


def unavailable(error: Exception | None = None) -> SourceUnavailable:
    if error:  # an engine's message can quote a private row, so not even the log gets it
        log.error("The source failed with %s.", type(error).__name__)
    return SourceUnavailable(
        "The data source cannot be read.",
        "Try again later. With the same Idempotency-Key, a retry never pays twice.",
    )


class Source(ABC):
    @abstractmethod
    def table_names(self) -> list[str]: ...

    @abstractmethod
    def describe(self, table: str) -> StoredTable: ...

    @abstractmethod
    def session(self) -> AbstractContextManager[Session]:
        """Raises SourceUnavailable if the source cannot be reached."""

    @abstractmethod
    def close(self) -> None: ...
