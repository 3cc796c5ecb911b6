"""Load a CSV file, or a sheet that was written as one, into typed columns."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import duckdb

from epsiledger.analytics_backends.dialects.duckdb import DUCKDB
from epsiledger.analytics_backends.sources.cell_values import Cells, quoted
from epsiledger.analytics_backends.sources.csv_layout import Layout, folded
from epsiledger.analytics_backends.sources.csv_rows import CsvRows, Reporter
from epsiledger.analytics_backends.sources.workbook_worker import MERGED, UNCALCULATED
from epsiledger.errors import SetupError
from epsiledger.policy.columns import SPELLINGS, Column, ColumnType, Spelling
from epsiledger.policy.datasets import Table

log = logging.getLogger(__name__)

_TOTAL = r"(?i)((grand |sub-? ?)?totals?|sum|summe|gesamt|totaal|totale):?"
_NUMBERS = r"( [-+−\d.,%$€£ \x{a0}\x{202f}eE]+| #\S+)*"
_CODE = r"[0+]\d+|\d{19,}"
_PUNCTUATION = r"'[\s.,;:_-]', '', 'g'"
_INFERRED = (ColumnType.REAL, ColumnType.BOOLEAN, ColumnType.DATE, ColumnType.TIMESTAMP)
_NO_VALUE = {
    MERGED: "a number is merged over several rows. Unmerge it, and fill in each row",
    UNCALCULATED: "a formula has no saved result. Open the workbook, recalculate it and save it",
}


@dataclass(frozen=True)
class FileColumn:
    read_as: Column
    is_unclear: bool = False  # it fits two spellings, which give different values
    is_inferred: bool = False  # from the rows, for a draft or a public table


@dataclass(frozen=True)
class Id:
    type: ColumnType | None  # if the policy or another table's schema gives one
    is_person: bool


@dataclass(frozen=True)
class Wanted:
    policy: Table | None  # without one, every column is loaded and its type inferred
    ids: Mapping[str, Id]
    earlier: Mapping[str, FileColumn]  # what was inferred at the start holds for each reload

    @property
    def listed(self) -> Mapping[str, Column]:
        return self.policy.columns if self.policy else {}

    @property
    def positions(self) -> dict[int, str]:
        return {each.position: name for name, each in self.listed.items() if each.position}


class CsvLoad:
    def __init__(
        self, database: duckdb.DuckDBPyConnection, wanted: Wanted, reporter: Reporter, scratch: Path
    ) -> None:
        self._database, self._wanted, self._reporter = database, wanted, reporter
        self._rows = CsvRows(database, reporter, scratch)

    def load(self, path: Path, table: str) -> dict[str, FileColumn]:
        wanted, target = self._wanted, DUCKDB.identifier(table)
        self._layout = self._rows.read(path, [*wanted.listed, *wanted.ids], bool(wanted.positions))
        names = self._names(self._layout)
        if wanted.earlier.keys() - set(names) and not self._shows_all:
            raise SetupError(f"{self._reporter.file} has lost a column.")
        self._drop_what_is_no_record(self._layout)
        found, read = {}, {}
        for at, name in enumerate(names):
            its_id = next(
                (id_ for key, id_ in wanted.ids.items() if folded(key) == folded(name)), None
            )
            plain = Column(type=ColumnType.TEXT)
            cells = Cells(f"c{at}", plain, self._has_either_mark, self._reporter.is_sheet)
            if its_id:
                is_untyped = its_id.type is None
                cells = replace(
                    cells, is_id=True, is_person=its_id.is_person, is_untyped=is_untyped
                )
            if name in wanted.listed:
                found[name] = FileColumn(wanted.listed[name])
            elif its_id:
                found[name] = FileColumn(Column(type=its_id.type or ColumnType.TEXT))
            elif self._shows_all and self._is_a_column(at):
                found[name] = wanted.earlier.get(name) or self._infer(cells, at)
            else:
                continue
            read[name] = replace(cells, column=found[name].read_as)
        values = [
            f"{read[name].value if name in read else 'NULL::VARCHAR'} AS {DUCKDB.identifier(name)}"
            for name in names
            if name in read or not self._shows_all
        ]
        self._database.execute(
            f"CREATE TABLE {target} AS SELECT {', '.join(values)} FROM temp.cells"
        )
        for name, cells in read.items():
            self._report_unread(target, name, cells)
            self._report_near_misses(name, cells)
        self._database.execute("DROP TABLE temp.cells")
        return found

    @property
    def _shows_all(self) -> bool:
        return self._wanted.policy is None or self._wanted.policy.public

    @property
    def _has_either_mark(self) -> bool:
        spellings = {each.spelling for each in self._wanted.listed.values()}
        is_usual = self._layout.separator == ";" or self._reporter.is_sheet
        return is_usual or Spelling.DECIMAL_COMMA in spellings

    def _is_a_column(self, at: int) -> bool:
        """And not just the room after a last separator."""
        header = self._layout.header
        return bool((header and header[at]) or self._first(f"c{at} IS NOT NULL"))

    def _first(self, condition: str, text: str = "NULL") -> tuple[int, str] | None:
        found = f"SELECT rowid, {text} FROM temp.cells WHERE {condition} LIMIT 1"
        return self._database.execute(found).fetchone()

    def _place(self, rowid: int, column: str | None = None) -> str:
        return self._reporter.at(self._rows.line_of(rowid), column)

    def _names(self, layout: Layout) -> list[str]:
        """Spelled as the policy spells them."""
        wanted, file = self._wanted, self._reporter.file
        if layout.header is None and wanted.policy and not wanted.positions:
            raise SetupError(
                f"{file} has no header row with the policy's columns. Add one, or give each "
                "column its `position`, as `epsiledger init` does."
            )
        for row in layout.above[:-1] if layout.header else ():
            if row.has_values and row.filled >= max(layout.above[-1].filled, 3):
                place, cause = self._reporter.at(row.lines.stop), "a record is above the header"
                self._reporter.fault(place, f"{cause}. Move the header up", "It is left out.")
                break
        if wanted.positions and (
            sorted(wanted.positions.values()) != sorted(wanted.listed)
            or max(wanted.positions) > layout.width
        ):
            raise SetupError(
                f"{file} has {layout.width} columns. Give each that is listed a `position` of its "
                f"own, from 1 to {layout.width}."
            )
        own = {folded(name): name for name in (*wanted.ids, *wanted.listed)}
        written = layout.header or [wanted.positions.get(at + 1, "") for at in range(layout.width)]
        names = [
            own.get(folded(name)) or " ".join(name.split()) or f"column{at + 1}"
            for at, name in enumerate(written)
        ]
        lowered = [name.lower() for name in names]
        if twice := next((name for name in names if lowered.count(name.lower()) > 1), None):
            raise SetupError(f"Two columns of {file} have the same name, `{twice}`. Rename one.")
        return names

    def _drop_what_is_no_record(self, layout: Layout) -> None:
        """Each row is judged alone, and not by whether it is the last."""
        cells = ", ".join(f"c{at}" for at in range(layout.width))
        first = f"coalesce({cells})"
        names = [f"c{at} = {quoted(name)}" for at, name in enumerate(layout.header or ()) if name]
        is_header = " AND ".join(names) if len(names) > 1 else "false"
        self._database.execute(f"DELETE FROM temp.cells WHERE {first} IS NULL OR ({is_header})")
        listed = (value for each in self._wanted.listed.values() for value in each.values or ())
        labels = [value for value in listed if isinstance(value, str)]
        is_total = (
            f"CASE WHEN regexp_full_match({first}, '{_TOTAL}') THEN {first} NOT IN "
            f"({', '.join(map(quoted, ['', *labels]))}) AND "
            f"regexp_full_match(concat_ws(' ', {cells}), '{_TOTAL}{_NUMBERS}') END"
        )
        if total := self._first(is_total):
            log.warning(
                "%s: it is a total, and totals are left out. If it is a record, list its label "
                "under the column's `values`.",
                self._place(total[0]),
            )
            self._database.execute(f"DELETE FROM temp.cells WHERE {is_total}")
        is_note = f"concat_ws('', {cells}) = c0 AND c0 LIKE '% %'"
        last = "rowid = (SELECT max(rowid) FROM temp.cells)"
        if layout.width > 2 and (note := self._first(f"{last} AND {is_note}")):
            log.warning(
                "%s: if this is a note, delete it. It is read as a record.", self._place(note[0])
            )

    def _fits(self, cells: Cells, column: Column) -> bool:
        return not self._first(_is_misfit(replace(cells, column=column)))

    def _infer(self, cells: Cells, at: int) -> FileColumn:
        def found(column: Column, is_unclear: bool = False) -> FileColumn:
            position = None if self._layout.header else at + 1
            placed = column.model_copy(update={"position": position})
            return FileColumn(placed, is_unclear, is_inferred=True)

        integer = replace(cells, column=Column(type=ColumnType.INTEGER))
        if not self._first(integer.is_given):
            return found(cells.column)
        for kind in _INFERRED:
            spelled = [Column(type=kind, spelling=each) for each in SPELLINGS.get(kind, ())]
            fitting = [Column(type=kind)] if self._fits(cells, Column(type=kind)) else []
            fitting = fitting or [each for each in spelled if self._fits(cells, each)]
            if len(fitting) > 1:
                return found(Column(type=kind), is_unclear=True)
            if fitting and kind is ColumnType.REAL:
                if self._first(cells.matches(_CODE)):
                    break
                whole = Column(type=ColumnType.INTEGER, spelling=fitting[0].spelling)
                return found(whole if self._fits(cells, whole) else fitting[0])
            if fitting:
                return found(fitting[0])
        return found(cells.column)

    def _report_unread(self, target: str, name: str, cells: Cells) -> None:
        ((is_whole,),) = self._database.execute(
            f"SELECT (SELECT count({DUCKDB.identifier(name)}) FROM {target}) = "
            f"(SELECT count(*) FROM temp.cells WHERE {cells.is_given})"
        ).fetchall()
        if is_whole or not self._wanted.policy:
            return
        if misfit := self._first(_is_misfit(cells), cells.text):
            rowid, text = misfit
            self._reporter.fault(
                self._place(rowid, name),
                f"a value is not a valid {cells.column.type}",
                "Such values are read as NULL. `epsiledger policy check` says more.",
                next(self._explanations(cells, rowid, text)),
            )
        if endless := self._first(f"{cells.is_given} AND {cells.is_unbounded}"):
            place = self._place(endless[0], name)
            log.warning("%s: NaN, infinite and overflowing values are read as NULL.", place)

    def _explanations(self, cells: Cells, rowid: int, text: str) -> Iterator[str]:
        """The likeliest comes first."""
        kind, value, here = cells.column.type, f"the value {text[:80]!r}", f"rowid = {rowid}"
        if text in _NO_VALUE:
            yield _NO_VALUE[text]
        if self._first(f"{here} AND {cells.is_rounded_id}"):
            yield f"{value} is an id that a spreadsheet has rounded. Export the ids again, as text"
        spelled = [Column(type=kind, spelling=each) for each in SPELLINGS.get(kind, ())]
        ways = [
            f"`spelling: {each.spelling}`"
            for each in spelled
            if self._first(f"{here} AND {replace(cells, column=each).value} IS NOT NULL")
        ]
        if ways and not cells.column.spelling:
            cause = "can be read in two ways" if len(ways) > 1 else "is not spelled the usual way"
            yield f"{value} {cause}. In the policy, give the column {' or '.join(ways)}"
        spelling = f" ({cells.column.spelling})" if cells.column.spelling else ""
        example = ", such as 2024-01-31" if kind in (ColumnType.DATE, ColumnType.TIMESTAMP) else ""
        yield (
            f"{value} is not a valid {kind}{spelling}{example}. Correct the file, give the column "
            "another type, or list the value under the column's `missing`"
        )

    def _report_near_misses(self, name: str, cells: Cells) -> None:
        if cells.column.type is not ColumnType.TEXT or not cells.column.values:
            return
        listed = f"SELECT unnest([{', '.join(map(quoted, cells.column.values))}]) AS v"
        loose = f"regexp_replace(lower(v), {_PUNCTUATION})"
        near = (
            f"SELECT v FROM (SELECT {cells.text} AS v FROM temp.cells EXCEPT {listed}) "
            f"WHERE {loose} IN (SELECT {loose} FROM ({listed}))"
        )
        if miss := self._first(f"{cells.text} IN ({near})"):
            log.warning(
                "%s: a value differs from one of the policy's `values` only in letter case or "
                "punctuation, so it counts as unlisted. List it as the file spells it.",
                self._place(miss[0], name),
            )


def _is_misfit(cells: Cells) -> str:
    unread = f"{cells.is_given} AND {cells.value} IS NULL"
    return f"CASE WHEN {unread} THEN NOT {cells.is_unbounded} END"
