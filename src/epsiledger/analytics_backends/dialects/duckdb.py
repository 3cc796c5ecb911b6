"""DuckDB. Its TRY is not used: that redoes a whole vector row by row when one row fails."""

import json
from functools import partial

from epsiledger.analytics_backends.dialects.dialect import (
    DOUBLE,
    FINITE,
    IN_CALENDAR,
    INTEGER_PATTERN,
    NUMBER_PATTERN,
    STANDARD,
    ArrayDialect,
)

_FIT = "TRY_CAST({0} AS BIGINT)"

DUCKDB = ArrayDialect(
    name="DuckDB",
    templates={
        **STANDARD,
        # NULLIF is a macro that writes its argument twice.
        "div": "CASE WHEN {1} <> 0 THEN {0} / {1} END",
        "int_fit": _FIT,
        "int_add": ("(CAST({0} AS HUGEINT) + {1})", _FIT),
        "int_sub": ("(CAST({0} AS HUGEINT) - {1})", _FIT),
        "int_mul": ("(CAST({0} AS HUGEINT) * {1})", _FIT),
        "int_div": ("CASE WHEN {1} <> 0 THEN CAST({0} AS HUGEINT) // {1} END", _FIT),
        "int_mod": ("CASE WHEN {1} <> 0 THEN CAST({0} AS HUGEINT) % {1} END", _FIT),
        "round_even": (
            "CASE WHEN abs({0}) < 1e18 THEN CAST(CAST({0} AS BIGINT) AS DOUBLE) ELSE {0} END"
        ),
        "parse_integer": f"CASE WHEN regexp_matches({{0}}, {INTEGER_PATTERN}) THEN {_FIT} END",
        "parse_real": (
            f"CASE WHEN regexp_matches({{0}}, {NUMBER_PATTERN}) THEN TRY_CAST({{0}} AS DOUBLE) END",
            FINITE,
        ),
        "lower": "lower({0})",
        "upper": "upper({0})",
        "matches": "regexp_matches({0}, {1}, 's')",
        "matches_any_case": "regexp_matches({0}, {1}, 'si')",
        # Three times as fast as its date_trunc.
        "month_of": "CAST(CAST({0} AS DATE) - CAST(day({0}) - 1 AS INTEGER) AS TIMESTAMP)",
        "add_months": (
            "({0} + to_months(CASE WHEN abs({1}) < 50000 THEN CAST({1} AS INTEGER) END))",
            IN_CALENDAR,
        ),
        "add_microseconds": (
            "({0} + to_microseconds(CASE WHEN abs({1}) < 1.3e17 THEN CAST({1} AS BIGINT) END))",
            IN_CALENDAR,
        ),
        "microseconds_since": "CAST(epoch_us({0}) - epoch_us({1}) AS DOUBLE)",
        "read_wide_integer": _FIT,
        "read_decimal": (DOUBLE, FINITE),
        "read_timestamp": ("TRY_CAST({0} AS TIMESTAMP)", IN_CALENDAR),
    },
    let="list_transform([{value}], lambda {name}: {body})[1]",
    wide_integer="HUGEINT",
    array_text=partial(json.dumps, default=str),
    array="CAST(CAST({text} AS JSON) AS {type}[])",
    scans_lists=True,
    in_array="({value} IN (SELECT unnest({array})))",
)
