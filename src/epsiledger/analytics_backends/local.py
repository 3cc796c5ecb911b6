"""The gateway's own DuckDB, for constants, public rows and noisy values.

It never sees a private row, and has no access to files, the network or any source.
"""

import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from typing import Any

import duckdb

from epsiledger.analytics_backends import deadlines, limits
from epsiledger.analytics_backends.algebra.catalog import LocalCopy
from epsiledger.analytics_backends.algebra.expressions import Call, Column, Type
from epsiledger.analytics_backends.algebra.relations import (
    Relation,
    Released,
    Row,
    Scan,
    SortKey,
    Values,
)
from epsiledger.analytics_backends.dialects.duckdb import DUCKDB
from epsiledger.analytics_backends.dialects.writer import Writer
from epsiledger.errors import QueryRefused, TooLarge

NoisyTable = Sequence[Row]


@cache
def _database() -> duckdb.DuckDBPyConnection:
    # One thread to a query keeps the order of rows, and of floating-point sums, the same.
    database = duckdb.connect(
        config={"threads": 1, "memory_limit": limits.LOCAL_MEMORY, "temp_directory": ""}
    )
    database.execute("SET enable_external_access = false; SET lock_configuration = true")
    return database


@contextmanager
def _cursor() -> Iterator[duckdb.DuckDBPyConnection]:
    with _database().cursor() as cursor:
        try:
            yield cursor
        except (duckdb.InterruptException, duckdb.OutOfMemoryException):
            raise deadlines.too_much_work() from None
        except duckdb.Error as error:
            reason = str(error).splitlines()[0][:200]
            raise QueryRefused(f"The query cannot be evaluated: {reason}") from error


class _LocalWriter(Writer):
    def __init__(self, tables: Sequence[NoisyTable]) -> None:
        super().__init__(DUCKDB)
        self._tables = tables

    def scan(self, scan: Scan) -> str:
        assert scan.table.copy, "only public tables are held here"
        positions = list(scan.table.columns)
        reads = (
            f"column{positions.index(read.name)} AS {self.name(column)}"
            for column, read in scan.reads.items()
        )
        return f"SELECT {self._list(reads)} FROM {scan.table.copy.name}"

    def relation(self, relation: Relation) -> str:
        if isinstance(relation, Released):
            relation = Values(relation.names, self._tables[relation.number])
        return super().relation(relation)


def run(
    relation: Relation,
    columns: Sequence[Column],
    tables: Sequence[NoisyTable] = (),
    order: Sequence[SortKey] = (),
    most_rows: int = limits.CELLS,
) -> list[Row]:
    """The relation's rows. `tables` holds the noisy table of each release that it reads."""
    sql = f"{_LocalWriter(tables).select(relation, columns, order)} LIMIT {most_rows + 1}"
    with _cursor() as cursor:
        deadline = threading.Timer(deadlines.seconds_left(), cursor.interrupt)
        deadline.start()
        try:
            rows = cursor.execute(sql).fetchall()
        finally:
            deadline.cancel()
    if len(rows) > most_rows:
        raise TooLarge(
            f"A result has over {most_rows:,} public or noisy rows.",
            "Filter it, group it more coarsely, or add a LIMIT.",
        )
    return rows if columns else [() for _ in rows]


@lru_cache(maxsize=4096)
def evaluate(constant: Call) -> Any:
    deadlines.seconds_left()
    with _cursor() as cursor:
        return cursor.execute(f"SELECT {Writer(DUCKDB).expression(constant)}").fetchall()[0][0]


def hold(types: Sequence[Type], rows: Sequence[Row]) -> LocalCopy:
    """Keep a public table here until `drop`."""
    copy = LocalCopy(f"public_{uuid.uuid4().hex}", len(rows))
    columns = (
        f"{DUCKDB.column_of([row[at] for row in rows], kind)} AS column{at}"
        for at, kind in enumerate(types)
    )
    with _cursor() as cursor:
        cursor.execute(f"CREATE TABLE {copy.name} AS SELECT {', '.join(columns)}")
    return copy


def drop(copy: LocalCopy) -> None:
    with suppress(duckdb.Error), _database().cursor() as cursor:  # it may be closing already
        cursor.execute(f"DROP TABLE {copy.name}")
