"""The functions that a catalog statement may call, and the DuckDB SQL of each.

A signature reads `names(arguments) result`. An argument of type `any` or `array` keeps its own
type, and those of type `same` are brought to a common one. A result of `first`, `element` or
`array` is the first argument's type, its element's, or its array's. `...` repeats an argument.
"""

import re
from collections import defaultdict
from dataclasses import dataclass

_NULL = "CAST(NULL AS VARCHAR)"

_SERVER = {
    "version() text": "$version",
    "current_database current_catalog() name": "$database",
    "current_user session_user current_role user() name": "$user",
    "current_schema() name": "'public'",
    "current_schemas(bool) _name": "if({0}, ['pg_catalog', 'public'], ['public'])",
    "pg_backend_pid() int4": "CAST($backend_pid AS BIGINT)",
    "pg_is_in_recovery() bool": "false",
    "pg_my_temp_schema() oid": "CAST(0 AS BIGINT)",
    "pg_is_other_temp_schema pg_relation_is_publishable(regclass) bool": "false",
    "pg_advisory_unlock_all() void": "''",
    "getdatabaseencoding pg_client_encoding() name": "'UTF8'",
    "pg_encoding_to_char(int4) name": "CASE WHEN {0} = 6 THEN 'UTF8' ELSE '' END",
    "pg_char_to_encoding(name) int4": "CASE WHEN upper({0}) = 'UTF8' THEN 6 ELSE -1 END",
    "current_setting(text) text": "server_setting({0}, false)",
    "current_setting(text bool) text": "server_setting({0}, {1})",
    "set_config(text text bool) text": "server_accept_setting({0}, {1})",
    "format_type(oid int4) text": "server_format_type({0}, coalesce({1}, -1))",
    "to_regclass(text) regclass": "server_find_oid('regclass', {0})",
    "to_regtype(text) regtype": "server_find_oid('regtype', {0})",
    "to_regnamespace(text) regnamespace": "server_find_oid('regnamespace', {0})",
    "to_regrole(text) regrole": "server_find_oid('regrole', {0})",
    "pg_get_userbyid(oid) name": "server_role_name({0})",
    "pg_table_is_visible(oid) bool": "server_is_visible({0})",
    "pg_type_is_visible pg_function_is_visible pg_collation_is_visible pg_operator_is_visible "
    "pg_opclass_is_visible pg_conversion_is_visible pg_statistics_obj_is_visible(oid) bool": (
        "({0} = {0})"
    ),
    "obj_description(oid) text": "server_comment({0}, 0)",
    "obj_description shobj_description(oid name) text": "server_comment({0}, 0)",
    "col_description(oid int4) text": "server_comment({0}, {1})",
    # Everything that is listed may be read, and nothing may be written.
    "has_table_privilege has_any_column_privilege has_schema_privilege has_database_privilege "
    "has_column_privilege has_function_privilege has_sequence_privilege has_type_privilege"
    "(any... text) bool": "server_allows({last})",
    "pg_has_role(any text) bool": "(CAST({0} AS VARCHAR) IN ($user, $user_oid))",
    "pg_has_role(any any text) bool": (
        "list_has_all([$user, $user_oid], [CAST({0} AS VARCHAR), CAST({1} AS VARCHAR)])"
    ),
    # There are no defaults, indexes, constraints, triggers or sequences to describe.
    "pg_get_expr pg_get_indexdef pg_get_constraintdef pg_get_triggerdef pg_get_ruledef "
    "pg_get_viewdef pg_get_partkeydef pg_get_partition_constraintdef pg_get_serial_sequence "
    "pg_get_statisticsobjdef pg_get_statisticsobjdef_columns pg_get_functiondef "
    "pg_get_function_result pg_get_function_arguments pg_get_function_identity_arguments "
    "pg_get_function_sqlbody(any...) text": _NULL,
    "pg_tablespace_location(oid) text": "''",
    # A size would tell how many rows there are.
    "pg_table_size pg_relation_size pg_total_relation_size pg_indexes_size pg_database_size "
    "pg_tablespace_size pg_stat_get_live_tuples pg_stat_get_numscans(any...) int8": (
        "CAST(NULL AS BIGINT)"
    ),
    "pg_size_pretty(int8) text": "server_pretty_size({0})",
    "quote_ident(text) text": "server_quote_ident({0})",
    "quote_literal(text) text": "server_quote_literal({0})",
    "parse_ident(text) _text": "server_parse_ident({0})",
}

_GENERAL = {
    "coalesce greatest least(same...) first": "{name}({all})",
    "nullif(same same) first": "nullif({all})",
    "lower upper md5 reverse ltrim rtrim(text) text": "{name}({0})",
    "btrim(text) text": "trim({0})",
    "btrim(text text) text": "trim({all})",
    "ltrim rtrim(text text) text": "{name}({all})",
    "length char_length character_length(text) int4": "length({0})",
    "octet_length(text) int4": "strlen({0})",
    "strpos(text text) int4": "strpos({all})",
    "starts_with(text text) bool": "starts_with({all})",
    "left right repeat(text int4) text": '"{name}"({all})',
    "substr substring(text int4) text": "substr({0}, greatest({1}, 1))",
    "substr substring(text int4 int4) text": (
        "substr({0}, greatest({1}, 1), greatest({2} + least({1}, 1) - 1, 0))"
    ),
    "lpad rpad(text int4 text) text": "{name}({0}, CAST({1} AS INTEGER), {2})",
    "replace translate regexp_replace(text text text) text": "{name}({all})",
    "regexp_replace(text text text text) text": "regexp_replace({all})",
    "split_part(text text int4) text": "split_part({all})",
    "chr(int4) text": "chr(CAST({0} AS INTEGER))",
    "concat concat_ws(text...) text": "{name}({all})",
    "format(text...) text": "server_format({0}, [{all}][2:])",
    "abs(any) first": "abs({0})",
    "mod(same same) first": "({0} % {1})",
    "round floor ceil ceiling trunc sqrt ln exp sign(any) fraction": "{name}(CAST({0} AS DOUBLE))",
    "round trunc(numeric int4) numeric": "{name}({0}, CAST({1} AS INTEGER))",
    "power pow(float8 float8) float8": "power({all})",
    "now current_timestamp transaction_timestamp statement_timestamp() timestamptz": (
        "CAST($now AS TIMESTAMP)"
    ),
    "localtimestamp() timestamp": "CAST($now AS TIMESTAMP)",
    "current_date() date": "CAST($now AS DATE)",
    "date(date) date": "{0}",
    "date_trunc(text timestamptz) timestamptz": "CAST(date_trunc({all}) AS TIMESTAMP)",
    "date_part(text any) float8": (  # DuckDB's seconds are whole
        "CASE WHEN lower({0}) IN ('second', 'seconds') THEN date_part('microsecond', {1}) / 1e6 "
        "ELSE CAST(date_part({all}) AS DOUBLE) END"
    ),
    "to_char(timestamptz text) text": "server_write_time({all})",
    "to_timestamp(text text) timestamptz": "server_read_time({all})",
    "to_timestamp(float8) timestamptz": "CAST(to_timestamp({0}) AS TIMESTAMP)",
    "to_date(text text) date": "CAST(server_read_time({all}) AS DATE)",
    "cardinality(array) int4": "len({0})",
    "array_length array_upper(array int4) int4": "CASE WHEN {1} = 1 THEN nullif(len({0}), 0) END",
    "array_lower(array int4) int4": "CASE WHEN {1} = 1 AND len({0}) > 0 THEN 1 END",
    "array_position(array any) int4": "list_position({all})",
    "array_append(array any) first": "list_append({all})",
    "array_remove(array any) first": "list_filter({0}, lambda x: x IS DISTINCT FROM {1})",
    "array_to_string(array text) text": (
        "CASE WHEN {0} IS NOT NULL THEN coalesce(list_aggregate({0}, 'string_agg', {1}), '') END"
    ),
    "string_to_array(text text) _text": "CASE WHEN {0} = '' THEN [] ELSE string_split({all}) END",
    "regexp_split_to_array(text text) _text": "string_split_regex({all})",
    "json_build_object(any...) json": "CAST(json_object({all}) AS VARCHAR)",
    "jsonb_build_object(any...) jsonb": "CAST(json_object({all}) AS VARCHAR)",
}

_AGGREGATES = {
    "count(any) int8": "count",
    "min max(any) first": "{name}",
    "sum(any) total": "sum",
    "avg stddev stddev_samp stddev_pop variance var_samp var_pop(any) mean": "{name}",
    "bool_and every(bool) bool": "bool_and",
    "bool_or(bool) bool": "bool_or",
    "string_agg(text text) text": "string_agg",
    "array_agg(any) array": "array_agg",
    "count row_number rank dense_rank() int8": "{name}",
    "lag lead first_value last_value(any) first": "{name}",
    "lag lead(any int4) first": "{name}",
}

# The SQL of each is a list, whose elements are its rows.
_SETS = {
    "unnest(array) element": "{0}",
    "generate_series(same same...) first": "generate_series({all})",
    "generate_subscripts(array int4) int4": "generate_series(1, len({0}))",
    "regexp_split_to_table(text text) text": "string_split_regex({all})",
    "pg_partition_ancestors(regclass) regclass": "CAST([] AS BIGINT[])",
    "_pg_expandarray(array) record": "list_transform({0}, lambda x, n: {{'x': x, 'n': n}})",
}


@dataclass(frozen=True)
class Signature:
    takes: tuple[str, ...]
    gives: str
    sql: str

    def arguments(self, given: int) -> list[str] | None:
        """The type of each, if the function takes so many."""
        extra = given - len(self.takes)
        kinds = [
            kind.removesuffix("...")
            for kind in self.takes
            for _ in range(1 + max(extra, 0) * kind.endswith("..."))
        ]
        return kinds if len(kinds) == given else None


def _by_name(table: dict[str, str]) -> dict[str, list[Signature]]:
    signatures = defaultdict(list)
    for written, sql in table.items():
        names, takes, gives = re.split(r"[()] ?", written)
        for name in names.split():
            signatures[name].append(Signature(tuple(takes.split()), gives, sql))
    return dict(signatures)


SERVER_FUNCTIONS = _by_name(_SERVER)
AGGREGATES = _by_name(_AGGREGATES)
SET_FUNCTIONS = _by_name(_SETS)
FUNCTIONS = _by_name(_SERVER | _GENERAL | _AGGREGATES | _SETS)
