"""Trino. Its TRY is not used: that throws and catches an exception for each row that fails."""

from epsiledger.analytics_backends.algebra.expressions import Type
from epsiledger.analytics_backends.dialects.dialect import STANDARD_TYPES, Dialect, quoted
from epsiledger.analytics_backends.dialects.portable import TRUNCATIONS, PortableDialect, templates


class _Trino(PortableDialect):
    identifier = Dialect.identifier

    def text(self, value: str) -> str:
        return quoted(value)


TRINO = _Trino(
    name="Trino",
    templates=templates(
        {
            "quotient": "({0} / {1})",
            "round_even": (
                "(CASE WHEN abs({0}) > 4e15 THEN {0} WHEN abs({0} - truncate({0})) = 5e-1 "
                "THEN 2 * round({0} / 2) ELSE round({0}) END + 0e0)"
            ),
            "strpos": "strpos({0}, {1})",
            "split_part": (
                "CASE WHEN {0} IS NOT NULL THEN coalesce(element_at(split({0}, {1}), {2}), '') END"
            ),
            "read_text": "from_utf8(to_utf8(CAST({0} AS VARCHAR)))",  # a file can hold any bytes
            "doy": "day_of_year({0})",
            "week": "week({0})",
            "isoyear": "year_of_week({0})",
            # Its own differences and additions stop at milliseconds.
            "microseconds": (
                "(date_diff('second', TIMESTAMP '1970-01-01', date_trunc('second', {0})) * 1000000 "
                "+ CAST(substr(CAST({0} AS VARCHAR), -6) AS BIGINT))"
            ),
            "moment": "CAST(from_unixtime_nanos(CAST({0} AS {wide}) * 1000) AS {timestamp})",
            "months_later": "date_add('month', {1}, {0})",
            "zone_offset": (
                "(1000000 * date_diff('second', {0}, "
                "CAST(at_timezone(with_timezone({0}, 'UTC'), {1}) AS {timestamp})))"
            ),
            **{f"date_trunc_{unit}": f"date_trunc('{unit}', {{0}})" for unit in TRUNCATIONS},
        }
    ),
    types=STANDARD_TYPES
    | {Type.REAL: "DOUBLE", Type.TEXT: "VARCHAR", Type.TIMESTAMP: "TIMESTAMP(6)"},
    wide_integer="DECIMAL(38, 0)",
    # With [1], the time to plan would double with each level.
    let="element_at(transform(ARRAY[{value}], {name} -> {body}), 1)",
    size_setting="query.max-length",
    hoists=True,
    limit="OFFSET {offset} {limit}",
    json_rows="UNNEST(CAST(json_parse({json}) AS ARRAY(ARRAY(VARCHAR)))) AS packed(cells)",
    json_cell="cells[{at} + 1]",
)
