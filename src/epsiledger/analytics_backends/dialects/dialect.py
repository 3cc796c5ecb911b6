"""What an engine must say about itself, and the templates that standard SQL settles.

Every template is total: for any clean arguments it gives a clean value or NULL, quickly. Clean
means that doubles are 0 or between 1e-150 and 1e150 in size, so that one more step can neither
overflow nor underflow, and that times lie in the years 1 to 9999. Where a template is several
steps, each later one takes the one before as {0}. A type is named by its role, as in {real}.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from epsiledger.analytics_backends import limits
from epsiledger.analytics_backends.algebra.expressions import Call, Expr, Type
from epsiledger.errors import QueryRefused

Template = str | tuple[str, ...]

FINITE = "CASE WHEN abs({0}) BETWEEN 1e-100 AND 1e100 THEN {0} WHEN abs({0}) < 1 THEN 0 END"
IN_CALENDAR = (
    "CASE WHEN {0} BETWEEN TIMESTAMP '0001-01-01' AND TIMESTAMP '9999-12-31 23:59:59.999999' "
    "THEN {0} END"
)
DOUBLE = "CAST({0} AS {real})"
BIGINT = "CAST({0} AS {integer})"
TEXT = 'CAST({0} AS TEXT) COLLATE "C"'
INTEGER_PATTERN = "'^ *[-+]?[0-9]{{1,18}} *$'"
NUMBER_PATTERN = (
    "'^ *[-+]?([0-9]{{1,40}}([.][0-9]{{0,40}})?|[.][0-9]{{1,40}})([eE][-+]?[0-9]{{1,2}})? *$'"
)
_CUT = limits.BUILT_TEXT_CHARACTERS

STANDARD: dict[str, Template] = {
    "as": "{0}",
    "not": "(NOT {0})",
    "eq": "({0} = {1})",
    "ne": "({0} <> {1})",
    "lt": "({0} < {1})",
    "le": "({0} <= {1})",
    "same": "({0} IS NOT DISTINCT FROM {1})",
    "is_null": "({0} IS NULL)",
    "nullif": "CASE WHEN {0} = {1} THEN NULL ELSE {0} END",
    # Numbers
    "finite": FINITE,
    "add": "({0} + {1})",
    "sub": "({0} - {1})",
    "mul": "({0} * {1})",
    "div": "({0} / NULLIF({1}, 0))",
    "abs": "abs({0})",
    "floor": "floor({0})",
    "ceil": "ceil({0})",
    "trunc": "trunc({0})",
    "round_away": "CASE WHEN {0} < 0 THEN -floor(0.5 - {0}) ELSE floor({0} + 0.5) END",
    "sqrt": "CASE WHEN {0} >= 0 THEN sqrt({0}) END",
    "ln": "CASE WHEN {0} > 0 THEN ln({0}) END",
    "log10": "CASE WHEN {0} > 0 THEN log10({0}) END",
    "exp": "CASE WHEN {0} < -230 THEN 0 WHEN {0} < 230 THEN exp({0}) END",
    "power": (
        "CASE WHEN {0} = 0 THEN CASE WHEN {1} > 0 THEN 0 WHEN {1} = 0 THEN 1 END "
        "WHEN {0} < 0 AND {1} <> floor({1}) THEN NULL WHEN {1} * ln(abs({0})) < -230 THEN 0 "
        "WHEN {1} * ln(abs({0})) < 230 THEN power({0}, {1}) END"
    ),
    "to_real": DOUBLE,
    "to_units": BIGINT,  # rounds to the nearest, and is only for values that are known to fit
    "to_integer": "CASE WHEN abs({0}) < 9.2e18 THEN CAST({0} AS {integer}) END",
    "to_text": f"({TEXT})",
    # Text
    "length": "CAST(length({0}) AS BIGINT)",
    "concat": f"(left({{0}}, {_CUT}) || left({{1}}, {_CUT}))",
    "replace": f"left(replace(left({{0}}, {_CUT}), {{1}}, {{2}}), {_CUT})",
    "left": "left({0}, CAST({1} AS INTEGER))",
    "right": "right({0}, CAST({1} AS INTEGER))",
    "substr": "substr({0}, CAST({1} AS INTEGER), CAST({2} AS INTEGER))",
    "lpad": "lpad({0}, CAST({1} AS INTEGER), {2})",
    "rpad": "rpad({0}, CAST({1} AS INTEGER), {2})",
    "ltrim": "ltrim({0}, {1})",
    "rtrim": "rtrim({0}, {1})",
    "strpos": "CAST(strpos({0}, {1}) AS BIGINT)",
    "split_part": "split_part({0}, {1}, CAST({2} AS INTEGER))",
    # Times
    "to_date": "CAST({0} AS {date})",
    "to_timestamp": "CAST({0} AS {timestamp})",
    "date_trunc": "CAST(date_trunc({1}, {0}) AS TIMESTAMP)",
    "date_part": "CAST(date_part({1}, {0}) AS BIGINT)",
    "to_zone": ("timezone({1}, timezone('UTC', {0}))", IN_CALENDAR),
    "from_zone": ("timezone('UTC', timezone({1}, {0}))", IN_CALENDAR),
    # Stored values
    "read_boolean": "CAST({0} AS {boolean})",
    "read_integer": BIGINT,
    "read_integer_as_real": DOUBLE,
    "read_real": (DOUBLE, FINITE),
    "read_text": f"({TEXT})",
    "read_date": "CASE WHEN {0} BETWEEN DATE '0001-01-01' AND DATE '9999-12-31' THEN {0} END",
    "read_date_as_timestamp": (
        "CASE WHEN {0} BETWEEN DATE '0001-01-01' AND DATE '9999-12-31' "
        "THEN CAST({0} AS TIMESTAMP) END"
    ),
    "read_timestamp": (IN_CALENDAR, "CAST({0} AS TIMESTAMP)"),
}

_HELD_AS = {
    Type.NUMERIC: Type.REAL,
    Type.INTERVAL: Type.REAL,
    Type.UNKNOWN: Type.TEXT,
    Type.TIMESTAMPTZ: Type.TIMESTAMP,
}
STANDARD_TYPES = {
    Type.BOOLEAN: "BOOLEAN",
    Type.INTEGER: "BIGINT",
    Type.REAL: "DOUBLE PRECISION",
    Type.TEXT: "TEXT",
    Type.DATE: "DATE",
    Type.TIMESTAMP: "TIMESTAMP",
}


def held_as(kind: Type) -> Type:
    return _HELD_AS.get(kind, kind)


@dataclass(frozen=True, kw_only=True)
class Dialect:
    name: str
    templates: Mapping[str, Template]
    let: str | None  # computes {value} once, as {name}, for {body}
    wide_integer: str  # a type of at least 128 bits, or 38 digits
    types: Mapping[Type, str] = field(default_factory=lambda: STANDARD_TYPES)
    text_collation: str = ""
    fence: str = ""  # ends a subquery whose values the engine would compute anew at each use
    scans_lists: bool = False  # whether IN tries its constants one by one, for each row
    limit: str = "{limit} OFFSET {offset}"
    # Restates a call in primitives that the engine has a template for.
    rewrites: Mapping[str, Callable[[Call, "Dialect"], Expr]] = field(default_factory=dict)
    # Where the driver would not give a value back as its type.
    returned: Mapping[Type, str] = field(default_factory=dict)
    # By table and column, where a stored value needs a step before its reader.
    stored: Mapping[tuple[tuple[str, ...], str], str] = field(default_factory=dict)

    @cached_property
    def roles(self) -> dict[str, str]:
        return {kind.value: name for kind, name in self.types.items()} | {"wide": self.wide_integer}

    def type_name(self, kind: Type) -> str:
        return self.types[held_as(kind)]

    def literal(self, value: Any, kind: Type) -> str:
        written = "NULL" if value is None else quoted(str(value))
        return self.collated(f"CAST({written} AS {self.type_name(kind)})", kind)

    def among(self, sql: str, values: Sequence[Any], kind: Type) -> str:
        """Whether `sql` is one of these values, of which there may be very many."""
        return f"({sql} IN ({', '.join(self.literal(each, kind) for each in values)}))"

    def collated(self, sql: str, kind: Type) -> str:
        return f"({sql}{self.text_collation})" if kind is Type.TEXT else sql

    def identifier(self, *path: str) -> str:
        return ".".join('"' + name.replace('"', '""') + '"' for name in path)

    def values(self, columns: Mapping[str, Type], rows: Sequence[Sequence[Any]]) -> str:
        """A SELECT of these rows. They are packed, since a long VALUES list is slow to parse."""
        raise NotImplementedError

    def refusal(self, what: str, way_out: str = "") -> QueryRefused:
        return QueryRefused(f"{what} cannot run on private rows in {self.name}.", way_out)


@dataclass(frozen=True, kw_only=True)
class ArrayDialect(Dialect):
    """Of an engine that can unnest arrays side by side in a select list."""

    array_text: Callable[[Sequence[Any]], str]  # values, as one text that casts to an array
    array: str  # casts that {text} to an array of {type}
    in_array: str  # looks for {value} in {array} by its hash

    def among(self, sql: str, values: Sequence[Any], kind: Type) -> str:
        array = self.array.format(text=self.packed(values), type=self.type_name(kind))
        return self.in_array.format(value=self.collated(sql, kind), array=array)

    def values(self, columns: Mapping[str, Type], rows: Sequence[Sequence[Any]]) -> str:
        selected = (
            f"{self.column_of([row[at] for row in rows], kind)} AS {name}"
            for at, (name, kind) in enumerate(columns.items())
        )
        return f"SELECT {', '.join(selected)}"

    def column_of(self, values: Sequence[Any], kind: Type) -> str:
        """One row for each value."""
        return self.column_from(self.packed(values), kind)

    def packed(self, values: Sequence[Any]) -> str:
        return quoted(self.array_text(values))

    def column_from(self, packed: str, kind: Type) -> str:
        array = self.array.format(text=packed, type=self.type_name(kind))
        return self.collated(f"unnest({array})", kind)


def quoted(text: str) -> str:
    """Standard SQL's literal, in which a backslash means nothing."""
    return "'" + text.replace("'", "''") + "'"
