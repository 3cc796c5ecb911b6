"""Spark SQL 4, outside its ANSI mode."""

from epsiledger.analytics_backends.algebra.expressions import Type
from epsiledger.analytics_backends.dialects.dialect import STANDARD_TYPES
from epsiledger.analytics_backends.dialects.portable import TRUNCATIONS, PortableDialect, templates

SPARK = PortableDialect(
    name="Spark",
    templates=templates(
        {
            # Its own give a BIGINT, and stop at that type's ends.
            "floor": "CASE WHEN abs({0}) < 4e18 THEN CAST(floor({0}) AS DOUBLE) ELSE {0} END",
            "ceil": "CASE WHEN abs({0}) < 4e18 THEN CAST(ceil({0}) AS DOUBLE) ELSE {0} END",
            "round_even": "(rint({0}) + 0e0)",
            "to_units": "CAST(rint({0}) AS BIGINT)",
            "substr": "substr({0}, CAST({1} AS INT), CAST({2} AS INT))",
            "split_part": "split_part({0}, {1}, CAST({2} AS INT))",
            "any_case_flags": "iu",
            "timestamp_to_text": "CAST({0} AS STRING)",
            "read_text": "make_valid_utf8(CAST({0} AS STRING COLLATE UTF8_BINARY))",
            "isoyear": "extract(YEAROFWEEK FROM {0})",
            "microseconds": "unix_micros({0})",
            "moment": "timestamp_micros({0})",
            "months_later": "timestampadd(MONTH, {1}, {0})",
            "zone_offset": "(unix_micros(from_utc_timestamp({0}, {1})) - unix_micros({0}))",
            **{f"date_trunc_{unit}": f"date_trunc('{unit}', {{0}})" for unit in TRUNCATIONS},
        }
    ),
    types=STANDARD_TYPES | {Type.REAL: "DOUBLE", Type.TEXT: "STRING"},
    wide_integer="DECIMAL(38, 0)",
    let="transform(array({value}), {name} -> {body})[0]",
    returned={Type.TIMESTAMP: "CAST({0} AS TIMESTAMP_NTZ)"},
    json_rows="explode(from_json({json}, 'array<array<string>>')) AS packed(cells)",
    json_cell="cells[{at}]",
    size_setting="spark.connect.grpc.maxInboundMessageSize",
    semi_joins=True,
)
