"""MySQL and MariaDB. A boolean is 0 or 1, and text has a binary collation that does not pad."""

from collections.abc import Sequence
from typing import Any

from epsiledger.analytics_backends.algebra.expressions import Call, Expr, Literal, Type
from epsiledger.analytics_backends.dialects.dialect import Dialect
from epsiledger.analytics_backends.dialects.portable import PortableDialect, templates
from epsiledger.analytics_backends.dialects.rewrites import REWRITES
from epsiledger.analytics_backends.dialects.zones import CYCLE, SETTLED, changes_of

# Sorts see only so much of a text, and would take two that differ further on for one.
LONGEST_TEXT = 16_000

_ZONE_CALLS = ("to_zone", "from_zone")
_EPOCH = "TIMESTAMP '1970-01-01 00:00:00.000000'"
_SECONDS = f"floor(timestampdiff(MICROSECOND, {_EPOCH}, {{0}}) / 1e6)"
_FOLDED = f"least({_SECONDS}, {SETTLED} + greatest({_SECONDS} - {SETTLED}, 0) % {CYCLE})"


def _with_zone_table(call: Call, dialect: Dialect) -> Expr:
    """CONVERT_TZ needs tables that a server may lack, and leaves some years unconverted."""
    moment, zone = call.args
    assert isinstance(zone, Literal)
    try:
        lists = (Literal(each, Type.INTEGER) for each in changes_of(zone.value))
    except KeyError:
        raise dialect.refusal(
            "AT TIME ZONE with this name", "Spell it like 'Europe/Oslo'."
        ) from None
    return Call(f"{call.function}_by_table", (moment, *lists), call.type)


class _MySQL(PortableDialect):
    def literal(self, value: Any, kind: Type) -> str:
        if isinstance(value, tuple):  # a list of arguments
            return ",".join(f"{each:d}" for each in value)
        return super().literal(value, kind)

    def _json_rows(self, rows: Sequence[Sequence[str | None]], width: int) -> str:
        longest = (max([1, *(len(row[at] or "") for row in rows)]) for at in range(width))
        cells = (
            f"cell{at} {f'VARCHAR({size})' if size < 500 else 'MEDIUMTEXT'} "
            f"CHARACTER SET utf8mb4 PATH '$[{at}]'"
            for at, size in enumerate(longest)
        )
        return self.json_rows.format(json=self._json(rows), cells=", ".join(cells))


def _dialect(name: str, collation: str) -> PortableDialect:
    text = f"(CAST({{0}} AS CHAR) COLLATE {collation})"
    padded = {
        side: f"CASE WHEN {{1}} = 0 THEN left({{0}}, 0) ELSE {side}({{0}}, {{1}}, {{2}}) END"
        for side in ("lpad", "rpad")
    }
    own = padded | {
        "same": "({0} <=> {1})",
        "summable": "{0}",  # a sum of integers is a DECIMAL
        "length": "char_length({0})",
        "split_part": (
            "CASE WHEN char_length({0}) - char_length(replace({0}, {1}, '')) "
            "< (abs({2}) - 1) * char_length({1}) THEN '' "
            "ELSE substring_index(substring_index({0}, {1}, {2}), {1}, -sign({2})) END"
        ),
        "regex": "({0} REGEXP {1})",
        "plain_to_text": text,
        "read_text": f"left({text}, {LONGEST_TEXT})",
        "read_boolean": "({0} <> 0)",
        "isoyear": "(yearweek({0}, 3) DIV 100)",
        "microseconds": f"timestampdiff(MICROSECOND, {_EPOCH}, {{0}})",
        "moment": f"timestampadd(MICROSECOND, {{0}}, {_EPOCH})",
        "months_later": "timestampadd(MONTH, {1}, {0})",
        "zone_offset": f"(CAST(elt(interval({_FOLDED}, {{1}}) + 1, {{2}}) AS SIGNED) * 1000000)",
    }
    built = templates(own)
    return _MySQL(
        name=name,
        templates=built | {f"{way}_by_table": built[way] for way in _ZONE_CALLS},
        rewrites=REWRITES | dict.fromkeys(_ZONE_CALLS, _with_zone_table),
        types={
            Type.BOOLEAN: "SIGNED",
            Type.INTEGER: "SIGNED",
            Type.REAL: "DOUBLE",
            Type.TEXT: "CHAR",
            Type.DATE: "DATE",
            Type.TIMESTAMP: "DATETIME(6)",
        },
        wide_integer="DECIMAL(38, 0)",
        text_collation=f" COLLATE {collation}",
        let=None,
        hoists=True,
        returned={Type.BOOLEAN: "CAST({0} AS BINARY)"},  # the adapter takes bytes for a boolean
        json_rows="JSON_TABLE({json}, '$[*]' COLUMNS ({cells})) AS packed",
        size_setting="max_allowed_packet",
        json_cell="cell{at}",
        sorts_nulls=False,
        full_joins=False,
        range_offsets=False,
        fence=f" LIMIT {2**63 - 1}",
    )


MYSQL = _dialect("MySQL", "utf8mb4_0900_bin")
MARIADB = _dialect("MariaDB", "utf8mb4_nopad_bin")
