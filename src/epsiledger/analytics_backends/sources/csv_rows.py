"""Put a text file's rows into DuckDB as they are written, and say where each came from."""

import io
import json
import logging
import shutil
import zlib
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import duckdb
from xopen import xopen

from epsiledger.analytics_backends.sources.csv_layout import (
    HEAD_LINES,
    PADDING,
    SEPARATORS,
    Layout,
    find_layout,
    records,
    tidy,
)
from epsiledger.errors import SetupError

log = logging.getLogger(__name__)

_NOT_UTF8 = "it is not UTF-8. Save the file as CSV UTF-8"
# Trimming is slow, and most cells are ASCII with no padding.
_TIDIED = (
    "CASE WHEN strlen({0}) = length({0}) AND {0} >= '!' AND {0}[-1] >= '!' "
    "THEN {0} ELSE nullif(trim(nfc_normalize({0}), $padding), '') END"
)
_BROKEN_ROWS = {
    "MISSING COLUMNS": "it has fewer than the table's {} cells. Complete it, or delete it",
    "TOO MANY COLUMNS": "it has more than the table's {} cells. Quote values that hold a separator",
    "UNQUOTED VALUE": 'a quote is not closed. Inside quotes, write a quote as ""',
    "INVALID ENCODING": _NOT_UTF8,
    "LINE SIZE OVER MAXIMUM": "it is over 2 MB, or a quote is not closed",
}


class NoRows(SetupError):
    pass


@dataclass(frozen=True)
class Reporter:
    """Tells the owner. Only a fault that stops the start may quote a value: a log never does."""

    file: str
    is_sheet: bool
    is_strict: bool

    def at(self, line: int, column: str | None = None) -> str:
        place = f"In {self.file}, {'row' if self.is_sheet else 'line'} {line}"
        return f"{place}, column `{column}`" if column else place

    def fault(self, place: str, cause: str, fate: str, in_full: str | None = None) -> None:
        if self.is_strict:
            raise SetupError(f"{place}: {in_full or cause}.")
        log.error("%s: %s. %s", place, cause, fate)


class CsvRows:
    """Makes the table `temp.cells`, with trimmed text in c0, c1 and so on, and NULL for none."""

    def __init__(
        self, database: duckdb.DuckDBPyConnection, reporter: Reporter, scratch: Path
    ) -> None:
        self._database, self._reporter, self._body = database, reporter, scratch / "body.csv"

    def read(self, path: Path, names: Collection[str], is_headless: bool) -> Layout:
        try:
            self._layout = self._write_body(path, names, is_headless)
        except (OSError, EOFError, UnicodeError, zlib.error) as error:
            cause = getattr(error, "strerror", None) or "it is cut short, or is not text"
            raise SetupError(f"{self._reporter.file} cannot be read: {cause}.") from None
        columns = {f"c{at}": "VARCHAR" for at in range(self._layout.width)}
        cells = (f"{_TIDIED.format(column)} AS {column}" for column in columns)
        self._database.execute(
            f"CREATE OR REPLACE TEMP TABLE cells AS SELECT {', '.join(cells)} FROM read_csv($path, "
            f"columns = {columns}, delim = $separator, quote = '\"', escape = '\"', "
            "new_line = '\\n', header = false, auto_detect = false, store_rejects = true)",
            {"padding": PADDING, "path": str(self._body), "separator": self._layout.separator},
        )
        self._report_broken_rows()
        return self._layout

    def _write_body(self, path: Path, names: Collection[str], is_headless: bool) -> Layout:
        """The rows under the header, in UTF-8 and with one kind of line end, as DuckDB needs."""
        with xopen(path, "rb", threads=0) as start:
            encoding = json.detect_encoding(start.read(4))
        with (
            io.TextIOWrapper(xopen(path, "rb", threads=0), encoding, "surrogateescape") as text,
            self._body.open("w", encoding="utf-8", errors="surrogateescape") as body,
        ):
            head = list(islice(text, HEAD_LINES))
            if not tidy("".join(head)).strip(PADDING + ',;|"'):
                raise NoRows(f"{self._reporter.file} is empty.")
            separators = "\t" if self._reporter.is_sheet else SEPARATORS
            layout = find_layout(head, separators, names, is_headless)
            if any("\udc80" <= letter <= "\udcff" for letter in "".join(layout.header or ())):
                raise SetupError(f"{self._reporter.at(layout.first_line)}: {_NOT_UTF8}.")
            body.writelines(head[layout.first_line :])
            shutil.copyfileobj(text, body, 2**20)
        return layout

    def _report_broken_rows(self) -> None:
        broken = self._database.execute(
            "SELECT line_byte_position, error_type FROM reject_errors "
            "WHERE trim(csv_line, ?) <> '' "
            "ORDER BY 1, error_type <> 'UNQUOTED VALUE' LIMIT 1",
            [PADDING + self._layout.separator],
        ).fetchall()
        self._database.execute("DROP TABLE reject_errors; DROP TABLE reject_scans")
        for position, kind in broken:
            with self._body.open("rb") as body:
                line = next(at for at, _ in enumerate(body, 1) if body.tell() > position)
            cause = _BROKEN_ROWS.get(kind, "it is not valid CSV").format(self._layout.width)
            place = self._reporter.at(self._layout.first_line + line)
            self._reporter.fault(place, cause, "Such rows are left out.")

    def line_of(self, rowid: int) -> int:
        """DuckDB does not number lines, so this reads the file again."""
        layout, width = self._layout, self._layout.width
        if self._reporter.is_sheet:
            return len(layout.above) + rowid + 1
        with self._body.open(encoding="utf-8", errors="replace") as body:
            rows = records(body, layout.separator)
            kept = (r for r in rows if max(len(r.cells), 1) >= width and not any(r.cells[width:]))
            starts = [row.lines.start for row in islice(kept, rowid, rowid + 1)]
        return layout.first_line + (starts[0] if starts else rowid) + 1
