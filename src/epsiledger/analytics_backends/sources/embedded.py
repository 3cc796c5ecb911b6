"""Files, read by a DuckDB inside the gateway: a DuckDB database, CSV, xlsx or Parquet."""

import logging
import re
import tempfile
import threading
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path

import duckdb

from epsiledger.analytics_backends.dialects.duckdb import DUCKDB
from epsiledger.analytics_backends.sources.cell_values import quoted
from epsiledger.analytics_backends.sources.csv_files import CsvLoad, FileColumn, Id, Wanted
from epsiledger.analytics_backends.sources.csv_rows import NoRows, Reporter
from epsiledger.analytics_backends.sources.private_duckdb import PrivateDuckDB
from epsiledger.analytics_backends.sources.private_folders import PrivateFolder
from epsiledger.analytics_backends.sources.source import (
    Session,
    Source,
    StoredColumn,
    StoredTable,
    unavailable,
)
from epsiledger.analytics_backends.sources.table_files import TableFile, is_database, table_files
from epsiledger.analytics_backends.sources.workbooks import write_sheet
from epsiledger.errors import SetupError
from epsiledger.policy.columns import ColumnType
from epsiledger.policy.datasets import Dataset, match_name

log = logging.getLogger(__name__)

_TYPES = {
    "BOOLEAN": ColumnType.BOOLEAN,
    r"U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)|DECIMAL\(\d+,0\)": ColumnType.INTEGER,
    r"DECIMAL\(\d+,(?P<scale>\d+)\)": ColumnType.NUMERIC,
    "FLOAT|DOUBLE": ColumnType.REAL,
    "DATE": ColumnType.DATE,
    r"TIMESTAMP(_\w+| WITH TIME ZONE)?": ColumnType.TIMESTAMP,
    ".*": ColumnType.TEXT,
}
# The types of a Parquet file's id that hold for the same ids in a file without a schema.
_ID_TYPES = {"VARCHAR": ColumnType.TEXT} | dict.fromkeys(
    ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "UTINYINT", "USMALLINT", "UINTEGER"),
    ColumnType.INTEGER,
)

Schema = Mapping[str, str]  # DuckDB's type for each column


class EmbeddedSource(Source):
    """`dataset` says which tables to load and how to type them; without it, all are inferred. If it
    `is_reload`, as when a dataset that is being served is opened again, no private row fails it."""

    def __init__(
        self, path: Path, schema: str | None, dataset: Dataset | None, is_reload: bool = False
    ) -> None:
        if not path.exists():
            raise SetupError(f"The source {path} does not exist.")
        self._path, self._schema, self._dataset = path.resolve(), schema or "main", dataset
        self._is_database = is_database(path)
        self._given = path.absolute()  # a link's own name is the table's
        self._files = (
            {} if self._is_database else table_files(path, dataset.tables if dataset else ())
        )
        self._spill = PrivateFolder()
        self._reloading = threading.Lock()
        self._columns: dict[str, dict[str, FileColumn]] = {}
        self._stamp = self._stamp_now()
        self._database = self._load(is_reload)

    def _stamp_now(self) -> list[tuple[int, int, int]]:
        stats = [path.stat() for path in (self._path, *(f.path for f in self._files.values()))]
        return [
            (stat.st_ino, stat.st_size, stat.st_mtime_ns) for stat in stats[self._path.is_dir() :]
        ]

    def _load(self, is_reload: bool) -> PrivateDuckDB:
        loaded = PrivateDuckDB(temp_directory=tempfile.mkdtemp(dir=self._spill.path))
        database = loaded.connection
        try:
            if self._is_database:
                file = quoted(str(self._path))
                database.execute(f"ATTACH {file} AS source (READ_ONLY, TYPE duckdb)")
            else:
                self._load_files(database, is_reload)
        except duckdb.Error as error:
            cause = str(error).partition("\n\n")[0].partition("The search space")[0].strip()
            raise SetupError(f"The source {self._path} cannot be read: {cause}") from None
        return loaded

    def _load_files(self, database: duckdb.DuckDBPyConnection, is_reload: bool) -> None:
        listed = self._dataset.tables if self._dataset else {}
        files = table_files(self._given, listed)
        wanted = {name: file for name, file in files.items() if name in listed or not listed}
        schemas = {name: _view(database, name, f) for name, f in wanted.items() if f.is_parquet}
        for name, file in wanted.items():
            if file.is_parquet:
                continue
            ids = _ids(self._dataset, name, schemas) if self._dataset else {}
            try:
                self._columns[name] = self._load_cells(database, name, file, ids, is_reload)
            except NoRows:
                if self._dataset or not file.sheet:
                    raise
                del files[name]
        if is_reload and self._columns.keys() - files.keys():
            raise SetupError("A table is gone.")
        self._files = files

    def _load_cells(
        self,
        database: duckdb.DuckDBPyConnection,
        name: str,
        file: TableFile,
        ids: dict[str, Id],
        is_reload: bool,
    ) -> dict[str, FileColumn]:
        policy = self._dataset.tables[name] if self._dataset else None
        # If one private row could fail a reload, analysts would learn of it for free.
        is_strict = policy is not None and (policy.public or not is_reload)
        reporter = Reporter(str(file), bool(file.sheet), is_strict)
        with tempfile.TemporaryDirectory(dir=self._spill.path) as scratch:
            text = Path(scratch, "sheet.csv") if file.sheet else file.path
            if file.sheet:
                write_sheet(file.path, file.sheet, text)
            wanted = Wanted(policy, ids, self.file_columns(name))
            return CsvLoad(database, wanted, reporter, Path(scratch)).load(text, name)

    def file_columns(self, table: str) -> dict[str, FileColumn]:
        """How the cells of a CSV file or a sheet are read. Other tables have none."""
        return self._columns.get(table, {})

    def table_names(self) -> list[str]:
        if not self._is_database:
            return list(self._files)
        names = self._database.connection.execute(
            "SELECT table_name FROM information_schema.tables "
            "WHERE table_catalog = 'source' AND table_schema = ? ORDER BY 1",
            [self._schema],
        )
        return [name for (name,) in names.fetchall()]

    def describe(self, table: str) -> StoredTable:
        path = ("source", self._schema, table) if self._is_database else (table,)
        place = f"{self._path}/{self._schema}.{table}" if self._is_database else self._files[table]
        with self._database.connection.cursor() as cursor:
            try:
                described = cursor.execute(f"DESCRIBE {DUCKDB.identifier(*path)}").fetchall()
            except duckdb.Error as error:
                raise SetupError(f"The table `{table}` cannot be read: {error}") from None
            columns = tuple(_column(cursor, path, name, kind) for name, kind, *_ in described)
        return StoredTable(path, columns, frozenset([str(place)]))

    def session(self) -> AbstractContextManager[Session]:
        return self._current().session()

    def _current(self) -> PrivateDuckDB:
        """Files that were replaced are loaded again. Reuse of answers never looks at this."""
        with self._reloading:
            try:
                if (stamp := self._stamp_now()) != self._stamp:
                    self._database, self._stamp = self._load(is_reload=True), stamp
            except (OSError, SetupError):  # whose message can quote a private row
                log.error(
                    "%s has changed and cannot be loaded. `epsiledger policy check` says why.",
                    self._path,
                )
                raise unavailable() from None
            return self._database

    def close(self) -> None:
        self._database.connection.close()
        self._spill.delete()


def _view(database: duckdb.DuckDBPyConnection, name: str, file: TableFile) -> Schema:
    pattern, view = quoted(re.sub(r"([*?[])", r"[\1]", str(file.path))), DUCKDB.identifier(name)
    database.execute(f"CREATE VIEW {view} AS FROM read_parquet({pattern})")
    return {column: kind for column, kind, *_ in database.execute(f"DESCRIBE {view}").fetchall()}


def _ids(dataset: Dataset, table: str, schemas: Mapping[str, Schema]) -> dict[str, Id]:
    return {
        column: Id(_id_type(dataset, table, column, schemas), is_person=owner is None)
        for column, owner in dataset.identifying_columns(table).items()
    }


def _id_type(
    dataset: Dataset, table: str, column: str, schemas: Mapping[str, Schema]
) -> ColumnType | None:
    """It is never read off the rows, since analysts would see what one row had changed."""
    stored = (
        _ID_TYPES.get(schemas[name][found])
        for name, each in dataset.alike_ids(table, column)
        if (found := match_name(each, schemas.get(name, ())))
    )
    return dataset.listed_id_type(table, column) or next(filter(None, stored), None)


def _column(
    cursor: duckdb.DuckDBPyConnection, path: tuple[str, ...], name: str, kind: str
) -> StoredColumn:
    found, matched = next((m, t) for p, t in _TYPES.items() if (m := re.fullmatch(p, kind, re.S)))
    is_loose = False
    if kind == "VARCHAR":  # no catalog shows a collation, but a comparison under it does
        nothing = f"(SELECT {DUCKDB.identifier(name)} FROM {DUCKDB.identifier(*path)} LIMIT 0)"
        is_loose = cursor.execute(f"SELECT coalesce({nothing}, 'á') IN ('Á', 'a')").fetchall()[0][0]
    return StoredColumn(
        name,
        matched,
        kind,
        int(found["scale"]) if matched is ColumnType.NUMERIC else None,
        is_wide=bool(re.fullmatch(r"UBIGINT|U?HUGEINT|DECIMAL.*", kind)),
        has_zone=kind == "TIMESTAMP WITH TIME ZONE",
        has_loose_equality=is_loose,
    )
