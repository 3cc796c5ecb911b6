"""A DuckDB in the gateway's process that reads private rows."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any
from weakref import WeakSet

import duckdb

from epsiledger.analytics_backends import deadlines
from epsiledger.analytics_backends.algebra.expressions import Column, Expr, Type, integer
from epsiledger.analytics_backends.algebra.relations import Row, Scan
from epsiledger.analytics_backends.dialects.duckdb import DUCKDB
from epsiledger.analytics_backends.functions.primitives import boolean
from epsiledger.analytics_backends.sources.cancelling import Running
from epsiledger.analytics_backends.sources.fetched_columns import from_array, from_rows
from epsiledger.analytics_backends.sources.source import STATEMENT_SECONDS, Session, unavailable

_SETTINGS = """
    SET GLOBAL TimeZone = 'UTC';
    SET enable_progress_bar = false;
    -- Up to a million dense ids are then summed in an array, and not in a hash table.
    SET GLOBAL perfect_ht_threshold = 20;
    -- A scan says itself what it shares, and looking for more takes longer than it saves.
    SET GLOBAL disabled_optimizers = 'common_subplan'
"""
_SHARDED_ROWS = 250_000
_PLAIN = ("read_integer", "as")
# NumPy would get a decimal or a huge integer as a float, and a date as a time.
_EXACT_IN_ARRAYS = {"BOOLEAN", "INTEGER", "BIGINT", "DOUBLE", "VARCHAR"}
_SHARD_THREADS = ThreadPoolExecutor(64, "shard")


@contextmanager
def _limited(cursor: duckdb.DuckDBPyConnection, running: Running) -> Iterator[None]:
    with (
        deadlines.within(STATEMENT_SECONDS),
        deadlines.enforced_by(cursor.interrupt),
        running.stopped_by(cursor.interrupt),
    ):
        yield


class PrivateDuckDB:
    def __init__(self, file: Path | str = ":memory:", **config: str) -> None:
        self.connection = duckdb.connect(file, config=dict(config))
        self.connection.execute(_SETTINGS)
        self._readable: WeakSet[Scan] = WeakSet()
        self._middles: dict[tuple[tuple[str, ...], str], int | None] = {}

    @contextmanager
    def session(self) -> Iterator[Session]:
        running = Running()
        with self.connection.cursor() as cursor:

            def shard(sql: str) -> list[Row]:
                with self.connection.cursor() as own, _limited(own, running):
                    return own.execute(sql).fetchall()

            def execute(statements: Sequence[str]) -> list[Row]:
                others = _SHARD_THREADS.map(shard, statements[1:])
                with _limited(cursor, running):
                    return [*cursor.execute(statements[0]).fetchall(), *chain(*others)]

            def columns(sql: str) -> list[Sequence[Any]]:
                with _limited(cursor, running):
                    types = [str(kind) for _, kind, *_ in cursor.execute(sql).description]
                    if _EXACT_IN_ARRAYS.issuperset(types):
                        return list(map(from_array, cursor.fetchnumpy().values()))
                    return from_rows(cursor.fetchall(), len(types))

            def export(sql: str, path: Path) -> None:
                with _limited(cursor, running):
                    cursor.sql(sql).write_csv(str(path), header=False)

            yield Session(
                DUCKDB,
                execute,
                duckdb.Error,
                export,
                self._shards,
                self._readable,
                running,
                columns,
            )

    def _fetch(self, sql: str) -> list[Row]:
        with self.connection.cursor() as cursor:
            return cursor.execute(sql).fetchall()

    def _shards(self, person: Column, scans: Sequence[Scan]) -> list[Expr]:
        """DuckDB works through an array of people's sums on one core. Two halves keep two busy,
        which is worth reading one large table twice, but not joining or parsing it twice."""
        scan, *others = (scan for scan in scans if not scan.table.policy.public)
        read = scan.reads.get(person)
        if others or read is None or read.reader not in _PLAIN or read.type is not Type.INTEGER:
            return []
        stored = scan.table.source_path, read.source_name
        if stored not in self._middles:
            try:
                self._middles[stored] = self._middle(*stored)
            except duckdb.Error as error:
                raise unavailable(error) from None
        if (middle := self._middles[stored]) is None:
            return []
        return [boolean("lt", person, integer(middle)), boolean("le", integer(middle), person)]

    def _middle(self, path: tuple[str, ...], column: str) -> int | None:
        """Of a large table's ids. Sums are exact, so where people are parted changes no answer."""
        large = f"SELECT table_name FROM duckdb_tables() WHERE estimated_size > {_SHARDED_ROWS}"
        if path[-1:] not in self._fetch(large):
            return None
        ids = DUCKDB.identifier(column)
        ((low, high),) = self._fetch(
            f"SELECT min({ids}), max({ids}) FROM {DUCKDB.identifier(*path)}"
        )
        return None if low is None else int(low + high) // 2
