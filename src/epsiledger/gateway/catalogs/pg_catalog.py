"""The rows of pg_catalog. A column that a row leaves out is zero, false or NULL."""

from collections.abc import Callable, Iterator
from typing import Any

from epsiledger.gateway.catalogs.builtin.relations import RELATIONS, SCHEMAS, Relation
from epsiledger.gateway.catalogs.builtin.texts import KEYWORDS, quote_ident
from epsiledger.gateway.catalogs.builtin.types import TYPES, PgType, element_of
from epsiledger.gateway.catalogs.published import OWNER, OWNER_OID, USER_OID, Published

Rows = Iterator[dict[str, Any]]

# Drivers know an array type by these.
ARRAY_FUNCTIONS = {750: "array_in", 751: "array_out", 2400: "array_recv", 2401: "array_send"}

_CATALOG = SCHEMAS["pg_catalog"]
_HEAP, _DEFAULT_TABLESPACE, _UTF8 = 2, 1663, 6
_FIRST_DATABASE_OID = 1_000_000
_COLLATIONS = {"default": 100, "C": 950, "POSIX": 951}
_PREFERRED_TYPES = ("bool", "text", "oid", "float8", "timestamptz", "interval")


def _collation(kind: PgType) -> int:
    name = element_of(kind.name) or kind.name
    if name in ("text", "varchar", "bpchar", "pg_node_tree"):
        return _COLLATIONS["default"]
    return _COLLATIONS["C"] if name == "name" else 0


def comments(relation: Relation) -> Iterator[tuple[int, str]]:
    """By column number, where 0 is the relation itself."""
    written = [relation.comment, *map(relation.column_comments.get, relation.columns)]
    return ((number, comment) for number, comment in enumerate(written) if comment)


def _namespaces(_: Published) -> Rows:
    for name, oid in SCHEMAS.items():
        yield {"oid": oid, "nspname": name, "nspowner": OWNER_OID}


def _classes(published: Published) -> Rows:
    for relation in published.relations:
        is_table = relation.kind == "r"
        yield {
            "oid": relation.oid,
            "relname": relation.name,
            "relnamespace": SCHEMAS[relation.schema],
            "relowner": OWNER_OID,
            "relam": _HEAP if is_table else 0,
            "reltuples": -1,  # PostgreSQL's "never counted"
            "relpersistence": "p",
            "relkind": relation.kind,
            "relnatts": len(relation.columns),
            "relispopulated": True,
            "relacl": [f"{quote_ident(published.user)}=r/{OWNER}"],
            "relreplident": "d" if is_table and relation.schema == "public" else "n",
        }


def _attributes(published: Published) -> Rows:
    for relation in published.relations:
        for number, (name, type_name) in enumerate(relation.columns.items(), 1):
            kind = TYPES[type_name]
            yield {
                "attrelid": relation.oid,
                "attname": name,
                "atttypid": kind.oid,
                "attstattarget": -1,
                "attlen": kind.length,
                "attnum": number,
                "attndims": int(kind.category == "A"),
                "attcacheoff": -1,
                "atttypmod": -1,
                "attbyval": 0 < kind.length <= 8,
                "attalign": kind.alignment,
                "attstorage": kind.storage,
                "attislocal": True,
                "attcollation": _collation(kind),
            }


def _types(_: Published) -> Rows:
    for kind in TYPES.values():
        element = element_of(kind.name)
        functions = ("typinput", "typoutput", "typreceive", "typsend")
        yield {
            "oid": kind.oid,
            "typname": kind.name,
            "typnamespace": _CATALOG,
            "typowner": OWNER_OID,
            "typlen": kind.length,
            "typbyval": 0 < kind.length <= 8,
            "typtype": "p" if kind.category in "PX" else "b",
            "typcategory": kind.category,
            "typispreferred": kind.name in _PREFERRED_TYPES,
            "typisdefined": True,
            "typdelim": ",",
            "typelem": TYPES[element].oid if element else TYPES["char"].oid * (kind.name == "name"),
            "typarray": kind.array_oid,
            "typalign": kind.alignment,
            "typstorage": kind.storage,
            "typtypmod": -1,
            "typcollation": _collation(kind),
        } | (dict(zip(functions, ARRAY_FUNCTIONS, strict=True)) if kind.name[0] == "_" else {})


def _procedures(_: Published) -> Rows:
    for oid, name in ARRAY_FUNCTIONS.items():
        yield {"oid": oid, "proname": name, "pronamespace": _CATALOG, "prokind": "f"}


def _descriptions(published: Published) -> Rows:
    pg_class = RELATIONS["pg_catalog", "pg_class"].oid
    for relation in published.relations:
        for number, comment in comments(relation):
            yield {
                "objoid": relation.oid,
                "classoid": pg_class,
                "objsubid": number,
                "description": comment,
            }


def _databases(published: Published) -> Rows:
    for oid, name in enumerate(published.databases, _FIRST_DATABASE_OID):
        yield {
            "oid": oid,
            "datname": name,
            "datdba": OWNER_OID,
            "encoding": _UTF8,
            "datlocprovider": "c",
            "datallowconn": True,
            "datconnlimit": -1,
            "dattablespace": _DEFAULT_TABLESPACE,
            "datcollate": "C",
            "datctype": "C",
        }


def _roles(published: Published) -> Rows:
    for oid, name in published.roles.items():
        yield {
            "oid": oid,
            "rolname": name,
            "rolinherit": True,
            "rolcanlogin": oid == USER_OID,
            "rolconnlimit": -1,
        }


def _users(published: Published) -> Rows:
    yield {"usename": published.user, "usesysid": USER_OID}


def _access_methods(_: Published) -> Rows:
    yield {"oid": _HEAP, "amname": "heap", "amtype": "t"}
    yield {"oid": 403, "amname": "btree", "amtype": "i"}


def _collations(_: Published) -> Rows:
    for name, oid in _COLLATIONS.items():
        yield {
            "oid": oid,
            "collname": name,
            "collnamespace": _CATALOG,
            "collowner": OWNER_OID,
            "collprovider": "d" if name == "default" else "c",
            "collisdeterministic": True,
            "collencoding": -1,
        }


def _tablespaces(_: Published) -> Rows:
    yield {"oid": _DEFAULT_TABLESPACE, "spcname": "pg_default", "spcowner": OWNER_OID}


def _tables(published: Published) -> Rows:
    for each in published.relations:
        if each.kind == "r":
            yield {"schemaname": each.schema, "tablename": each.name, "tableowner": OWNER}


def _views(published: Published) -> Rows:
    for each in published.relations:
        if each.kind == "v":
            yield {"schemaname": each.schema, "viewname": each.name, "viewowner": OWNER}


def _statistics(published: Published) -> Rows:
    """Every count is NULL."""
    for each in published.relations:
        if each.schema == "public":
            yield {"relid": each.oid, "schemaname": each.schema, "relname": each.name}


def _keywords(_: Published) -> Rows:
    return ({"word": word, "catcode": KEYWORDS[word]} for word in sorted(KEYWORDS))


PG_CATALOG: dict[str, Callable[[Published], Rows]] = {
    "pg_am": _access_methods,
    "pg_attribute": _attributes,
    "pg_class": _classes,
    "pg_collation": _collations,
    "pg_database": _databases,
    "pg_description": _descriptions,
    "pg_get_keywords": _keywords,
    "pg_namespace": _namespaces,
    "pg_proc": _procedures,
    "pg_roles": _roles,
    "pg_stat_user_tables": _statistics,
    "pg_statio_user_tables": _statistics,
    "pg_tables": _tables,
    "pg_tablespace": _tablespaces,
    "pg_type": _types,
    "pg_user": _users,
    "pg_views": _views,
}
