"""A copy of a dataset's tables at the gateway, which is far quicker to read than its source.

It holds private rows, so it lives in a folder that only the gateway's user can open, and is
deleted when its epoch's last query is done or the gateway stops.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime

import duckdb

from epsiledger.analytics_backends.algebra.catalog import Catalog, CatalogTable
from epsiledger.analytics_backends.algebra.relations import Scan
from epsiledger.analytics_backends.dialects.duckdb import DUCKDB
from epsiledger.analytics_backends.planner.people import kept_rows
from epsiledger.analytics_backends.releases.reading import writer_for
from epsiledger.analytics_backends.sources.private_duckdb import PrivateDuckDB
from epsiledger.analytics_backends.sources.private_folders import PrivateFolder
from epsiledger.analytics_backends.sources.source import (
    Session,
    Source,
    check_readable,
    unavailable,
)
from epsiledger.analytics_backends.sources.statement_sizes import check_room_for_erased

_MEMORY = "1GB"  # more spills to the snapshot's folder


class Snapshot:
    """Its tables are empty until it is taken, which is only after a charge."""

    def __init__(self, source: Source, catalog: Catalog) -> None:
        self._source, self._original = source, catalog
        self.catalog = {name: _as_copied(table) for name, table in catalog.items()}
        self._taken_at: datetime | None = None
        self._taking = threading.Lock()
        self._folder = PrivateFolder()
        self.folder, self.close = self._folder.path, self._folder.delete
        self._copies = PrivateDuckDB(self.folder / "rows.duckdb", memory_limit=_MEMORY)
        self._database = self._copies.connection
        for table in catalog.values():
            columns = ", ".join(map(" ".join, _types(_whole(table)).items()))
            self._database.execute(f"CREATE TABLE {DUCKDB.identifier(table.name)} ({columns})")

    @contextmanager
    def session(self) -> Iterator[Session]:
        if not self._taken_at:  # a source that cannot be reached must fail before the charge
            with self._source.session() as session:
                check_readable(map(_whole, self._original.values()), session)
                for table in self._original.values():
                    check_room_for_erased(kept_rows(_whole(table), self._original), session)
        with self._copies.session() as session:
            yield session

    def take(self, now: datetime) -> datetime:
        """Copy the rows, unless that is done, and say when it was."""
        with self._taking:
            if not self._taken_at:
                with self._source.session() as session, self._database.cursor() as target:
                    try:
                        for table in self._original.values():
                            self._copy(table, session, target)
                    except (session.errors, duckdb.Error, OSError) as error:
                        raise unavailable(error) from None
                self._taken_at = now
            return self._taken_at

    def _copy(
        self, table: CatalogTable, session: Session, target: duckdb.DuckDBPyConnection
    ) -> None:
        """Values are cleaned on the way, and rows are sorted by person."""
        scan = _whole(table)
        dump = self.folder / "rows.csv"
        kept = kept_rows(scan, self._original)
        session.export(writer_for(session.dialect, ()).select(kept, scan.columns), dump)
        ids = [f"c{at}" for at, column in enumerate(scan.columns) if column.identifies]
        target.execute(
            f"CREATE OR REPLACE TABLE {DUCKDB.identifier(table.name)} AS "
            f"FROM read_csv(?, columns = {_types(scan)}, auto_detect = false, header = false, "
            "allow_quoted_nulls = false, escape = '\"', max_line_size = 67108864) "
            + (f"ORDER BY {', '.join(ids)}" if ids else ""),
            [str(dump)],
        )
        dump.unlink()


def _whole(table: CatalogTable) -> Scan:
    return Scan(table, {column.fresh(): column for column in table.columns.values()})


def _types(scan: Scan) -> dict[str, str]:
    return {f"c{at}": DUCKDB.type_name(column.type) for at, column in enumerate(scan.columns)}


def _as_copied(table: CatalogTable) -> CatalogTable:
    columns = {
        name: replace(column, source_name=f"c{at}", reader="as")
        for at, (name, column) in enumerate(table.columns.items())
    }
    return replace(table, source_path=(table.name,), columns=columns, erased=None)
