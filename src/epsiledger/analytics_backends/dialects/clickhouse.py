"""ClickHouse. It may work out every branch of a CASE, and the filler under a NULL, so a guard is
not enough: only functions that never throw are used."""

from typing import Any

from epsiledger.analytics_backends.algebra.expressions import Type
from epsiledger.analytics_backends.dialects.portable import PortableDialect, templates

_FIT = "accurateCastOrNull({0}, 'Int64')"


class _ClickHouse(PortableDialect):
    def identifier(self, *path: str) -> str:
        return super().identifier(*(name.replace("\\", "\\\\") for name in path))

    def literal(self, value: Any, kind: Type) -> str:
        if value is None:
            return f"CAST(NULL AS Nullable({self.type_name(kind)}))"
        return super().literal(value, kind)


CLICKHOUSE = _ClickHouse(
    name="ClickHouse",
    templates=templates(
        {
            "quotient": "intDivOrZero({0}, {1})",
            "remainder": "moduloOrZero({0}, {1})",
            "whole_to_integer": _FIT,
            "whole_to_wide": "accurateCastOrNull({0}, 'Int128')",
            "length": "CAST(lengthUTF8({0}) AS Int64)",
            "substr": "substringUTF8({0}, greatest({1}, 1), {2})",
            "reverse": "reverseUTF8({0})",
            "lower": "lowerUTF8({0})",
            "upper": "upperUTF8({0})",
            "lpad": "leftPadUTF8({0}, {1}, {2})",
            "rpad": "rightPadUTF8({0}, {1}, {2})",
            "strpos": "CAST(positionUTF8({0}, {1}) AS Int64)",
            "split_part": "if({0} IS NULL, NULL, splitByString({1}, ifNull({0}, ''))[{2}])",
            **dict.fromkeys(("regex", "linear_regex"), "match({0}, {1})"),
            "regex_remove": "replaceRegexpOne({0}, {1}, '')",
            "text_to_integer": "toInt64OrNull(trimBoth({0}))",
            "text_to_real": "toFloat64OrNull(trimBoth({0}))",
            "week": "toISOWeek({0})",
            "isoyear": "toISOYear({0})",
            "microseconds": "toUnixTimestamp64Micro({0})",
            "moment": "fromUnixTimestamp64Micro({0}, 'UTC')",
            "months_later": "addMonths({0}, {1})",
            "zone_offset": "(timeZoneOffset(toTimeZone({0}, {1})) * 1000000)",
            # Its own skip NULLs.
            "first_value": "first_value({0}) RESPECT NULLS{frame}",
            "last_value": "last_value({0}) RESPECT NULLS{frame}",
        }
    ),
    types={
        Type.BOOLEAN: "Bool",
        Type.INTEGER: "Int64",
        Type.REAL: "Float64",
        Type.TEXT: "String",
        Type.DATE: "Date32",
        Type.TIMESTAMP: "DateTime64(6, 'UTC')",
    },
    wide_integer="Int128",
    let="arrayMap({name} -> {body}, [{value}])[1]",
    returned={
        Type.BOOLEAN: "CAST({0} AS Bool)",
        # The driver decodes the filler too, and would fail on one outside the calendar.
        Type.DATE: "if({0} IS NULL, NULL, ifNull({0}, toDate32(0)))",
        Type.TIMESTAMP: "if({0} IS NULL, NULL, ifNull({0}, toDateTime64(0, 6, 'UTC')))",
    },
    json_rows="(SELECT arrayJoin(JSONExtract({json}, 'Array(Array(Nullable(String)))')) AS cells)",
    size_setting="max_query_size",
    json_cell="cells[{at} + 1]",
    semi_joins=True,
    range_offsets=False,
)
