"""What Trino, Spark, ClickHouse and MySQL share. Each gives a few spellings, and the rest of its
templates are built from those.

No template gives −0.0, which some of them would group and join apart from 0.0.
"""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from epsiledger.analytics_backends import limits
from epsiledger.analytics_backends.algebra.expressions import Type
from epsiledger.analytics_backends.dialects.dialect import (
    BIGINT,
    DOUBLE,
    FINITE,
    STANDARD,
    Dialect,
    Template,
    held_as,
)
from epsiledger.analytics_backends.dialects.rewrites import REWRITES, Rewrite

Spell = Callable[..., str]

_INERT = re.compile(r'[\w ,.:"\[\]+*/-]*', re.ASCII)
_LEAST_INTEGER, _MOST_INTEGER = -(2**63), 2**63 - 1
_SECOND = 10**6
_DAY = 86_400 * _SECOND
_SPANS = {
    "second": _SECOND,
    "minute": 60 * _SECOND,
    "hour": _DAY // 24,
    "day": _DAY,
    "week": 7 * _DAY,
}
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_FIRST, _END = -719_162 * _DAY, 2_932_897 * _DAY  # of the calendar, which starts on a Monday
TRUNCATIONS = (*_SPANS, *_MONTHS)

_SPELLINGS = {
    # Numbers
    "quotient": "({0} DIV {1})",  # of integers, towards zero
    "remainder": "({0} % {1})",
    "whole_to_integer": BIGINT,
    "whole_to_wide": "CAST({0} AS {wide})",
    "to_wide": "CAST({0} AS {wide})",
    "summable": "CAST({0} AS {wide})",
    "floor": "floor({0})",
    "ceil": "(ceil({0}) + 0e0)",
    "round_even": "(round({0}) + 0e0)",
    # Text
    "length": "CAST(length({0}) AS {integer})",
    "substr": "substr({0}, {1}, {2})",
    "reverse": "reverse({0})",
    "lower": "lower({0})",
    "upper": "upper({0})",
    "lpad": "lpad({0}, {1}, {2})",
    "rpad": "rpad({0}, {1}, {2})",
    "strpos": "CAST(instr({0}, {1}) AS {integer})",
    "regex": "regexp_like({0}, {1})",
    "regex_remove": "regexp_replace({0}, {1}, '')",
    "any_case_flags": "i",
    "text_to_integer": "CAST(trim({0}) AS {integer})",
    "text_to_real": "CAST(trim({0}) AS {real})",
    "plain_to_text": "CAST({0} AS {text})",
    # Times. Each engine adds `microseconds` since 1970, its inverse `moment`, `months_later`,
    # and `zone_offset` in microseconds.
    **{unit: unit + "({0})" for unit in ("minute", "hour", "day", "month", "quarter", "year")},
    "doy": "dayofyear({0})",
    "week": "weekofyear({0})",
}


def templates(own: Mapping[str, str]) -> dict[str, Template]:
    spelled = _SPELLINGS | dict(own)

    def of(name: str, *args: object) -> str:
        """The spelling, of these arguments or else of the template's own."""
        return re.sub(
            r"\{(\d)\}", lambda at: str(args[int(at[1])]) if args else at[0], spelled[name]
        )

    return {**STANDARD, **spelled, **_numbers(of), **_texts(of), **_times(of), **own}


def _numbers(of: Spell) -> dict[str, Template]:
    fit = f"CASE WHEN {{0}} BETWEEN {_LEAST_INTEGER} AND {_MOST_INTEGER} THEN {BIGINT} END"
    ends = {
        f"{end}_with_{other}": f"coalesce({end}({{0}}, {{1}}), {rest})"
        for end in ("least", "greatest")
        for other, rest in (("constant", "{1}"), ("value", "{0}, {1}"))
    }
    arithmetic = {
        f"int_{name}": (f"({of('to_wide')} {sign} {{1}})", fit)
        for name, sign in (("add", "+"), ("sub", "-"), ("mul", "*"))
    }
    return {
        **ends,
        **arithmetic,
        "int_fit": fit,
        "int_div": (  # MySQL fails to divide the least integer even by 1
            f"CASE WHEN {{1}} = -1 THEN CASE WHEN {{0}} > {_LEAST_INTEGER} THEN 0 - {{0}} END "
            f"WHEN {{1}} = 1 THEN {{0}} WHEN {{1}} <> 0 THEN {of('quotient')} END"
        ),
        "int_mod": (
            f"CASE WHEN {{1}} IN (-1, 1) THEN {{0}} * 0 WHEN {{1}} <> 0 THEN {of('remainder')} END"
        ),
        "power": str(STANDARD["power"]).replace("floor({1})", of("floor", "{1}")),
        "mul": "({0} * {1} + 0e0)",
        "div": "CASE WHEN {1} <> 0 THEN {0} / {1} + 0e0 END",
        "trunc": f"CASE WHEN {{0}} < 0 THEN {of('ceil')} ELSE {of('floor')} END",
        "round_away": (
            f"CASE WHEN {{0}} < 0 THEN {of('ceil', '({0} - 5e-1)')} "
            f"ELSE {of('floor', '({0} + 5e-1)')} END"
        ),
        "to_units": of("whole_to_integer", "round({0})"),
        "to_integer": f"CASE WHEN abs({{0}}) < 9.2e18 THEN {of('whole_to_integer')} END",
        "parse_integer_matching": f"CASE WHEN {of('regex')} THEN {of('text_to_integer')} END",
        "parse_real_matching": (f"CASE WHEN {of('regex')} THEN {of('text_to_real')} END", FINITE),
        "read_wide_integer": fit,
        "read_decimal": (DOUBLE, FINITE),
    }


def _texts(of: Spell) -> dict[str, Template]:
    def cut(sql: str) -> str:
        return of("substr", sql, 1, limits.BUILT_TEXT_CHARACTERS)

    length = of("length")
    kept = f"CASE WHEN {{1}} < 0 THEN greatest({length} + {{1}}, 0) ELSE least({{1}}, {length}) END"
    text, last = of("plain_to_text"), of("substr", "{0}", f"{length} - {kept} + 1", length)
    return {
        "concat": f"concat({cut('{0}')}, {cut('{1}')})",
        "replace_each": cut(f"replace({cut('{0}')}, {{1}}, {{2}})"),
        "left": f"CASE WHEN {{1}} IS NOT NULL THEN {of('substr', '{0}', 1, kept)} END",
        "right": f"CASE WHEN {{1}} IS NOT NULL THEN {last} END",
        "boolean_to_text": of(
            "plain_to_text", "CASE WHEN {0} THEN 'true' WHEN NOT {0} THEN 'false' END"
        ),
        "timestamp_to_text": of("regex_remove", text, "'[.]?0*$'"),
        "read_text": text,
    }


def _times(of: Spell) -> dict[str, Template]:
    def in_calendar(value: str, kind: str, last: str) -> str:
        ends = f"CAST('0001-01-01' AS {kind}) AND CAST('{last}' AS {kind})"
        return f"CASE WHEN {{0}} BETWEEN {ends} THEN {value} END"

    micros, as_timestamp = of("microseconds"), "CAST({0} AS {timestamp})"
    moment = f"CASE WHEN {{0}} >= {_FIRST} AND {{0}} < {_END} THEN {of('moment')} END"
    since_first = f"({micros} + {-_FIRST})"
    month = f"({of('year')} * 12 + {of('month')} - 13)"  # since the first
    days = of("quotient", since_first, _DAY)
    fields = {
        unit: of(unit) for unit in ("minute", "hour", "day", "doy", "week", "isoyear", *_MONTHS)
    }
    fields |= {"dow": f"({days} + 1) % 7", "isodow": f"{days} % 7 + 1"}
    fields["decade"] = of("quotient", of("year"), 10)
    epoch = "CAST('1970-01-01' AS {timestamp})"
    rounded = of("whole_to_integer", "round({1})")
    built: dict[str, Template] = {
        **{f"date_part_{unit}": f"CAST({sql} AS {{integer}})" for unit, sql in fields.items()},
        **{
            f"date_trunc_{unit}": of("moment", f"({micros} - {since_first} % {span})")
            for unit, span in _SPANS.items()
        },
        **{
            f"date_trunc_{unit}": of(
                "months_later", epoch, f"{of('quotient', month, span)} * {span} - {1969 * 12}"
            )
            for unit, span in _MONTHS.items()
        },
        "add_months": (
            f"CASE WHEN abs({{1}}) < 50000 AND {month} + {{1}} BETWEEN 0 AND {9999 * 12 - 1} "
            f"THEN {of('months_later', '{0}', of('whole_to_integer', '{1}'))} END"
        ),
        "add_microseconds": (
            f"CASE WHEN abs({{1}}) < 1.3e17 THEN {micros} + {rounded} END",
            moment,
        ),
        "microseconds_since": f"CAST({micros} - {of('microseconds', '{1}')} AS {{real}})",
        "read_date": in_calendar("CAST({0} AS {date})", "{date}", "9999-12-31"),
        "read_date_as_timestamp": in_calendar(as_timestamp, "{date}", "9999-12-31"),
        "read_timestamp": in_calendar(as_timestamp, "{timestamp}", "9999-12-31 23:59:59.999999"),
    }

    def offset_at(instant: str) -> str:
        return of("zone_offset", of("moment", f"({instant})"), "{1}", "{2}")

    # PostgreSQL reads a local time that comes twice by the later offset, and one that never comes
    # by the earlier.
    earlier, later = (offset_at(f"{micros} {sign} {_DAY}") for sign in "-+")
    offset = (
        f"CASE WHEN {offset_at(f'{micros} - {later}')} = {later} THEN {later} ELSE {earlier} END"
    )
    return built | {
        "to_zone": (f"({micros} + {of('zone_offset')})", moment),
        "from_zone": (f"({micros} - {offset})", moment),
    }


@dataclass(frozen=True, kw_only=True)
class PortableDialect(Dialect):
    rewrites: Mapping[str, Rewrite] = field(default_factory=lambda: REWRITES)
    json_rows: str  # an item of FROM, with a row for each array in {json}
    json_cell: str  # the text at {at} in that row, counted from 0
    size_setting: str  # the one that limits a statement's length
    hoists: bool = False  # whether a subquery's column takes the place of `let` where it can
    semi_joins: bool = False  # whether it has LEFT SEMI JOIN and LEFT ANTI JOIN
    sorts_nulls: bool = True  # whether it has NULLS FIRST
    full_joins: bool = True
    range_offsets: bool = True  # of doubles, in a window's frame
    fence: str = ""  # ends a subquery that must be worked out once, and not merged

    def text(self, value: str) -> str:
        """The only way that text from outside reaches one of these engines. Their settings change
        what backslashes, quotes and ${…} mean in a literal, so such text goes as its bytes."""
        return f"'{value}'" if _INERT.fullmatch(value) else f"X'{value.encode().hex()}'"

    def literal(self, value: Any, kind: Type) -> str:
        if value is None:
            written = "NULL"
        elif held_as(kind) is Type.REAL:
            written = f"{value:.16e}"
        else:
            written = str(int(value)) if isinstance(value, int) else self.text(str(value))
        return self.collated(f"CAST({written} AS {self.type_name(kind)})", kind)

    def identifier(self, *path: str) -> str:
        return ".".join("`" + name.replace("`", "``") + "`" for name in path)

    def values(self, columns: Mapping[str, Type], rows: Sequence[Sequence[Any]]) -> str:
        texts = [list(map(_as_text, row)) for row in rows]
        selected = [
            self.collated(f"CAST({self.json_cell.format(at=at)} AS {self.type_name(kind)})", kind)
            + f" AS {name}"
            for at, (name, kind) in enumerate(columns.items())
        ]
        return f"SELECT {', '.join(selected)} FROM {self._json_rows(texts, len(columns))}"

    def _json_rows(self, rows: Sequence[Sequence[str | None]], width: int) -> str:
        return self.json_rows.format(json=self._json(rows))

    def _json(self, rows: Sequence[Sequence[str | None]]) -> str:
        return self.literal(json.dumps(rows, ensure_ascii=False, separators=(",", ":")), Type.TEXT)


def _as_text(value: Any) -> str | None:
    if isinstance(value, float):
        return repr(value + 0.0)
    return None if value is None else str(int(value) if isinstance(value, bool) else value)
