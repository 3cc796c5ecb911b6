"""Load a CSV file into typed columns.

DuckDB finds the separator. Types are read here, from every row, because its own
reader would round 1.5 into an integer column and guess whether 01/02 is in January.
"""

import re
from collections.abc import Collection, Mapping
from functools import cached_property

import duckdb

from epsiledger.analytics_backends.dialects.duckdb import DUCKDB
from epsiledger.errors import SetupError
from epsiledger.policy.columns import ColumnType
from epsiledger.policy.datasets import Table, match_name

_MISSING = "('', 'na', 'n/a', '#n/a', 'null', 'none', '?', '\\n')"
_PLAIN = r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)"
_NUMERALS = [  # each turns the text v into a plain numeral
    f"CASE WHEN regexp_full_match(v, '{_PLAIN}', 'i') THEN v END",
    r"CASE WHEN regexp_full_match(v, '[-+]?(\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?') "
    "THEN replace(v, ',', '') END",
    "CASE WHEN regexp_full_match(v, "
    r"'[-+]?(\d+|[1-9]\d{0,2}([. \x{a0}]\d{3})+)(,\d*)?(e[-+]?\d+)?', 'i') "
    r"THEN replace(regexp_replace(v, '[. \x{a0}]', '', 'g'), ',', '.') END",
]
_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_DAYS = (
    ("%d/%m/%Y", "%d-%m-%Y", "%d.%m.%Y"),
    ("%m/%d/%Y", "%m-%d-%Y"),
    ("%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
)
_ISO = r"regexp_matches(v, '^\d{4}[-/]\d|^-?infinity$')"
_MOMENTS = [
    f"CASE WHEN {_ISO} THEN CAST(TRY_CAST(v AS TIMESTAMPTZ) AS TIMESTAMP) END",
    *(
        rf"CASE WHEN regexp_matches(v, '[-/. ]\d{{4}}( |$)') "
        f"THEN try_strptime(v, {[day + time for day in days for time in _TIMES]}) END"
        for days in _DAYS
    ),
]
# The ways in which one column can be spelled throughout.
_READINGS = {
    ColumnType.INTEGER: [
        f"CASE WHEN TRY_CAST({numeral} AS DOUBLE) % 1 = 0 THEN TRY_CAST({numeral} AS BIGINT) END"
        for numeral in _NUMERALS
    ],
    ColumnType.REAL: [f"TRY_CAST({numeral} AS DOUBLE)" for numeral in _NUMERALS],
    ColumnType.BOOLEAN: [
        "CASE WHEN lower(v) IN ('true', 't', 'yes', 'y', '1') THEN true "
        "WHEN lower(v) IN ('false', 'f', 'no', 'n', '0') THEN false END"
    ],
    ColumnType.DATE: [
        f"CASE WHEN {moment} = date_trunc('day', {moment}) THEN CAST({moment} AS DATE) END"
        for moment in _MOMENTS
    ],
    ColumnType.TIMESTAMP: _MOMENTS,
}
_READINGS[ColumnType.NUMERIC] = _READINGS[ColumnType.REAL]


def load_csv(
    database: duckdb.DuckDBPyConnection,
    name: str,
    quoted_path: str,
    policy: Table | None,
    ids: Collection[str],
    types: Mapping[str, ColumnType],
) -> dict[str, ColumnType]:
    """Make the table, and give the types of its columns. `types` has those of an earlier load."""
    options = f"{quoted_path}, all_varchar = true, header = false"
    separator = database.execute(f"SELECT Delimiter FROM sniff_csv({options})").fetchall()[0][0]
    database.execute(f"CREATE TEMP TABLE lines AS FROM read_csv({options})")
    headers = _take_header(database, name)
    declared = {
        match_name(n, headers): c.type for n, c in (policy.columns if policy else {}).items()
    }
    found, values = {}, []
    for header in headers:
        column = _CsvColumn(database, name, header, separator)
        kind = types.get(header) or declared.get(header)
        if kind is None:
            is_id = any(header == match_name(each, headers) for each in ids)
            is_shown = policy is None or policy.public
            kind = column.infer(is_id) if is_id or is_shown else ColumnType.TEXT
        found[header] = kind
        values.append(f"{column.read_as(kind)} AS {DUCKDB.identifier(header)}")
    database.execute(
        f"CREATE TABLE {DUCKDB.identifier(name)} AS SELECT {', '.join(values)} FROM temp.raw;"
        "DROP VIEW temp.raw; DROP TABLE temp.lines; DROP TABLE IF EXISTS temp.spellings"
    )
    return found


def _take_header(database: duckdb.DuckDBPyConnection, table: str) -> list[str]:
    """Make the view `raw` of the rows under the header, which is the first row of several cells."""
    cells = [f"coalesce(trim({each}), '')" for each in database.table("lines").columns]
    filled = " + ".join(f"CAST({cell} <> '' AS INTEGER)" for cell in cells)
    first = f"SELECT rowid, {', '.join(cells)} FROM lines WHERE {filled} >= {min(len(cells), 2)}"
    line, *names = database.execute(f"{first} ORDER BY rowid LIMIT 1").fetchone() or (0, "0")
    # Taken for a header, a row would be lost, and its values would be shown as names.
    recurs = " OR ".join(f"{cell} = nullif(?, '')" for cell in cells)
    if any(re.fullmatch(r"[-+]?[\d.,:/ -]+", name) for name in names) or (
        database.execute(
            f"FROM lines WHERE rowid > {line} AND ({recurs}) LIMIT 1", names
        ).fetchone()
    ):
        raise SetupError(
            f"The file of table `{table}` needs one header row, of names that are not numbers "
            "and do not occur again in their columns."
        )
    headers = [name or f"column{at + 1}" for at, name in enumerate(names)]
    if len({header.lower() for header in headers}) < len(headers):
        raise SetupError(f"Two columns of table `{table}` have the same name.")
    named = (f"{cell} AS {DUCKDB.identifier(h)}" for cell, h in zip(cells, headers, strict=True))
    database.execute(
        f"CREATE TEMP VIEW raw AS SELECT {', '.join(named)} FROM lines "
        f"WHERE rowid > {line} AND {filled} > 0"
    )
    return headers


class _CsvColumn:
    def __init__(
        self, database: duckdb.DuckDBPyConnection, table: str, header: str, separator: str
    ) -> None:
        self._database, self._separator = database, separator
        self._where = f"table `{table}`, column `{header}`"
        self._text = f"raw.{DUCKDB.identifier(header)}"

    @cached_property
    def _spellings(self) -> str:
        self._database.execute(
            f"CREATE OR REPLACE TEMP TABLE spellings AS SELECT DISTINCT {self._text} AS v "
            f"FROM temp.raw WHERE lower({self._text}) NOT IN {_MISSING}"
        )
        return "temp.spellings"

    def _example(self, condition: str) -> str | None:
        found = self._database.execute(f"SELECT v FROM {self._spellings} WHERE {condition} LIMIT 1")
        return next((str(value) for (value,) in found.fetchall()), None)

    def _fitting(self, kind: ColumnType) -> list[str]:
        readings = _READINGS[kind]
        fitting = [each for each in readings if self._example(f"{each} IS NULL") is None]
        is_plain = kind not in (ColumnType.DATE, ColumnType.TIMESTAMP) and self._separator != ";"
        if is_plain and self._example(f"{_NUMERALS[0]} IS NULL") is None:
            return [each for each in fitting if each == readings[0]]
        return fitting

    def infer(self, is_id: bool) -> ColumnType:
        is_code = self._example(r"regexp_matches(v, '^0\d+$|^\d{19,}$')") is not None
        if is_code or self._example("true") is None:
            return ColumnType.TEXT
        kinds = (ColumnType.INTEGER,) if is_id else _READINGS
        return next((kind for kind in kinds if self._fitting(kind)), ColumnType.TEXT)

    def read_as(self, kind: ColumnType) -> str:
        if kind is ColumnType.TEXT:
            return f"nullif({self._text}, '')"
        fitting = self._fitting(kind)
        if not fitting:
            misfit = self._example(" AND ".join(f"{each} IS NULL" for each in _READINGS[kind]))
            misfit = misfit or self._example(f"{_READINGS[kind][0]} IS NULL")
            raise SetupError(
                f"In {self._where}, the value {misfit!r} is not a valid {kind}, or is spelled "
                "unlike the others. Correct the file, or give the column another type."
            )
        for other in fitting[1:]:
            if unclear := self._example(f"{fitting[0]} <> {other}"):
                raise SetupError(
                    f"In {self._where}, the value {unclear!r} can be read in two ways. Write "
                    "dates as 2024-01-31, and numbers without separators for thousands."
                )
        return f"list_transform([{self._text}], lambda v: {fitting[0]})[1]"
