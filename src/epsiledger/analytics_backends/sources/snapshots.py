"""A copy of a dataset's tables at the gateway, which is far quicker to read than its source.

It holds private rows, so it lives in a folder that only the gateway's user can open, and is
deleted when its epoch's last query is done or the gateway stops.
"""

import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import duckdb

from epsiledger.analytics_backends.algebra.catalog import Catalog, CatalogTable
from epsiledger.analytics_backends.algebra.relations import Scan
from epsiledger.analytics_backends.dialects.duckdb import DUCKDB
from epsiledger.analytics_backends.dialects.writer import Writer
from epsiledger.analytics_backends.sources.source import (
    Session,
    Source,
    duckdb_session,
    unavailable,
)
from epsiledger.analytics_backends.sources.tuning import SETTINGS

_MEMORY = "1GB"  # more spills to the snapshot's folder


class Snapshot:
    """It is taken when it is first read."""

    def __init__(self, source: Source, catalog: Catalog) -> None:
        self._source, self._original = source, catalog
        self.catalog = {name: _as_copied(table) for name, table in catalog.items()}
        self._database: duckdb.DuckDBPyConnection | None = None
        self._taking = threading.Lock()
        self.folder = Path(tempfile.mkdtemp(prefix="epsiledger-snapshot-"))
        self.close = weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)

    @contextmanager
    def session(self) -> Iterator[Session]:
        with self._taking:
            self._database = self._database or self._take()
        with self._database.cursor() as cursor:
            yield duckdb_session(cursor)

    def _take(self) -> duckdb.DuckDBPyConnection:
        database = duckdb.connect(self.folder / "rows.duckdb", config={"memory_limit": _MEMORY})
        database.execute(SETTINGS)
        with self._source.session() as session:
            for table in self._original.values():
                try:
                    self._copy(table, session, database)
                except (session.errors, duckdb.Error, OSError) as error:
                    raise unavailable(error) from None
        database.execute("CHECKPOINT")
        return database

    def _copy(
        self, table: CatalogTable, session: Session, target: duckdb.DuckDBPyConnection
    ) -> None:
        """Values are cleaned on the way, and rows are sorted by person."""
        scan = Scan(table, {column.fresh(): column for column in table.columns.values()})
        dump = self.folder / "rows.csv"
        session.export(Writer(session.dialect).select(scan, scan.columns), dump)
        types = {f"c{at}": DUCKDB.type_name(c.type) for at, c in enumerate(scan.columns)}
        ids = [f"c{at}" for at, column in enumerate(scan.columns) if column.identifies]
        target.execute(
            f"CREATE OR REPLACE TABLE {DUCKDB.identifier(table.name)} AS "
            f"FROM read_csv(?, columns = {types}, auto_detect = false, header = false, "
            "allow_quoted_nulls = false, escape = '\"', max_line_size = 67108864) "
            + (f"ORDER BY {', '.join(ids)}" if ids else ""),
            [str(dump)],
        )
        dump.unlink()


def _as_copied(table: CatalogTable) -> CatalogTable:
    columns = {
        name: replace(column, source_name=f"c{at}", reader="as")
        for at, (name, column) in enumerate(table.columns.items())
    }
    return replace(table, source_path=(table.name,), columns=columns)
