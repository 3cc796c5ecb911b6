"""The rows of information_schema. A column that a row leaves out is NULL."""

from collections.abc import Callable

from epsiledger.gateway.catalogs.builtin.relations import SCHEMAS, Relation
from epsiledger.gateway.catalogs.builtin.types import TYPES
from epsiledger.gateway.catalogs.pg_catalog import Rows
from epsiledger.gateway.catalogs.published import OWNER, Published

_BINARY_DIGITS = {"int2": 16, "int4": 32, "int8": 64, "float4": 24, "float8": 53}
_SECOND_DIGITS = {"date": 0, "timestamp": 6, "timestamptz": 6}


def _path(published: Published, relation: Relation) -> dict[str, str]:
    return {
        "table_catalog": published.database,
        "table_schema": relation.schema,
        "table_name": relation.name,
    }


def _schemata(published: Published) -> Rows:
    for name in SCHEMAS:
        yield {"catalog_name": published.database, "schema_name": name, "schema_owner": OWNER}


def _tables(published: Published) -> Rows:
    for relation in published.relations:
        yield _path(published, relation) | {
            "table_type": "BASE TABLE" if relation.kind == "r" else "VIEW",
            "is_insertable_into": "NO",
            "is_typed": "NO",
        }


def _views(published: Published) -> Rows:
    cannot = dict.fromkeys(("is_updatable", "is_insertable_into"), "NO")
    for relation in published.relations:
        if relation.kind == "v":
            yield _path(published, relation) | cannot | {"check_option": "NONE"}


def _columns(published: Published) -> Rows:
    for relation in published.relations:
        for number, (name, kind) in enumerate(relation.columns.items(), 1):
            radix = 2 if kind in _BINARY_DIGITS else 10 if kind == "numeric" else None
            yield {
                **_path(published, relation),
                "column_name": name,
                "ordinal_position": number,
                "is_nullable": "YES",
                "data_type": "ARRAY" if TYPES[kind].category == "A" else TYPES[kind].sql_name,
                "character_octet_length": 2**30 if kind == "text" else None,
                "numeric_precision": _BINARY_DIGITS.get(kind),
                "numeric_precision_radix": radix,
                "numeric_scale": 0 if kind in ("int2", "int4", "int8") else None,
                "datetime_precision": _SECOND_DIGITS.get(kind),
                "udt_catalog": published.database,
                "udt_schema": "pg_catalog",
                "udt_name": kind,
                "dtd_identifier": str(number),
                "is_self_referencing": "NO",
                "is_identity": "NO",
                "identity_cycle": "NO",
                "is_generated": "NEVER",
                "is_updatable": "NO",
            }


def _privileges(published: Published) -> Rows:
    for relation in published.relations:
        yield _path(published, relation) | {
            "grantor": OWNER,
            "grantee": published.user,
            "privilege_type": "SELECT",
            "is_grantable": "NO",
            "with_hierarchy": "YES",
        }


def _character_sets(_: Published) -> Rows:
    yield {"character_set_name": "UTF8", "character_repertoire": "UCS", "form_of_use": "UTF8"}


INFORMATION_SCHEMA: dict[str, Callable[[Published], Rows]] = {
    "character_sets": _character_sets,
    "columns": _columns,
    "schemata": _schemata,
    "table_privileges": _privileges,
    "tables": _tables,
    "views": _views,
}
