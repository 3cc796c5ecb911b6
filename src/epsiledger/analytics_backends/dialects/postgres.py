"""PostgreSQL 14 and later. It has no TRY, so each step that could fail is guarded beforehand."""

from collections.abc import Sequence
from typing import Any

from epsiledger.analytics_backends.dialects.dialect import (
    DOUBLE,
    FINITE,
    IN_CALENDAR,
    INTEGER_PATTERN,
    NUMBER_PATTERN,
    STANDARD,
    ArrayDialect,
)

# LEAST and GREATEST skip NULLs and sort NaN last, so both end as one of the two markers.
_FIT = (
    "CAST(NULLIF(NULLIF(LEAST(GREATEST({0}, -9223372036854775809), 9223372036854775808), "
    "-9223372036854775809), 9223372036854775808) AS BIGINT)"
)


def _array_text(values: Sequence[Any]) -> str:
    escaped = (
        "NULL"
        if value is None
        else '"' + str(value).replace("\\", "\\\\").replace('"', '\\"') + '"'
        for value in values
    )
    return "{" + ",".join(escaped) + "}"


POSTGRES = ArrayDialect(
    name="PostgreSQL",
    templates={
        **STANDARD,
        "nullif": "NULLIF({0}, {1})",
        "int_fit": _FIT,
        "int_add": ("(CAST({0} AS NUMERIC) + {1})", _FIT),
        "int_sub": ("(CAST({0} AS NUMERIC) - {1})", _FIT),
        "int_mul": ("(CAST({0} AS NUMERIC) * {1})", _FIT),
        "int_div": ("div({0}, NULLIF({1}, 0))", _FIT),
        "int_mod": "({0} % NULLIF({1}, 0))",
        "shard": "((hashint8({0}) & 1023) % {1})",
        "shard_of_text": "((hashtext({0}) & 1023) % {1})",
        "round_even": "round({0})",
        "parse_integer": f"CASE WHEN {{0}} ~ {INTEGER_PATTERN} THEN CAST({{0}} AS BIGINT) END",
        "parse_real": (f"CASE WHEN {{0}} ~ {NUMBER_PATTERN} THEN {DOUBLE} END", FINITE),
        # Under "C" these would know only ASCII letters.
        "lower": '(lower({0} COLLATE "default") COLLATE "C")',
        "upper": '(upper({0} COLLATE "default") COLLATE "C")',
        "matches": "({0} ~ {1})",
        "matches_any_case": '({0} COLLATE "default" ~* {1} COLLATE "default")',
        "add_months": (
            "CASE WHEN abs({1}) < 50000 THEN {0} + make_interval(0, CAST({1} AS INTEGER)) END",
            IN_CALENDAR,
        ),
        "add_microseconds": (
            "CASE WHEN abs({1}) < 1.3e17 THEN {0} + {1} * INTERVAL '1 microsecond' END",
            IN_CALENDAR,
        ),
        "microseconds_since": "CAST(extract(epoch FROM {0} - {1}) * 1000000 AS DOUBLE PRECISION)",
        "read_wide_integer": _FIT,
        "read_decimal": (FINITE, DOUBLE),
    },
    let="(SELECT {body} FROM (SELECT {value} AS {name} OFFSET 0) AS let_{name})",
    fence=" OFFSET 0",
    wide_integer="NUMERIC",
    array_text=_array_text,
    array="CAST({text} AS {type}[])",
    in_array="({value} = ANY({array}))",
    text_collation=' COLLATE "C"',
)
