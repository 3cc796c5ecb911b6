"""Types go by their names in pg_type, where an array's begins with an underscore."""

from dataclasses import dataclass, replace

from epsiledger.gateway.catalogs.builtin import paragraphs

UNKNOWN = "unknown"  # a quoted literal, NULL or parameter that has not met a type yet
INTEGERS = ("int2", "int4", "int8")
NUMBERS = (*INTEGERS, "numeric", "float4", "float8")  # each widens to those after it
NAMED_OIDS = ("regclass", "regtype", "regnamespace", "regrole", "regproc")
TIMES = ("date", "timestamp", "timestamptz")
VECTORS = {"int2vector": "int2", "oidvector": "oid"}


@dataclass(frozen=True)
class PgType:
    name: str
    oid: int
    array_oid: int
    length: int
    category: str
    alignment: str
    storage: str
    held_as: str | None
    sql_name: str


def _read(line: str) -> PgType:
    name, oid, array, length, category, alignment, storage, held, sql_name = line.split(maxsplit=8)
    held_as = None if held == "-" else held
    return PgType(
        name, int(oid), int(array), int(length), category, alignment, storage, held_as, sql_name
    )


def _array_of(element: PgType) -> PgType:
    return replace(
        element,
        name=f"_{element.name}",
        oid=element.array_oid,
        array_oid=0,
        length=-1,
        category="A",
        alignment="d" if element.alignment == "d" else "i",
        storage="x",
        held_as=element.held_as and f"{element.held_as}[]",
        sql_name=f"{element.sql_name}[]",
    )


_SCALARS = [_read(line) for line in paragraphs("types.txt")[0]]
_ARRAYS = [_array_of(each) for each in _SCALARS if each.array_oid]
TYPES = {each.name: each for each in (*_SCALARS, *_ARRAYS)}
TYPES_BY_OID = {each.oid: each for each in TYPES.values()}

_SPELLINGS = {each.sql_name: each.name for each in _SCALARS} | {
    "int": "int4",
    "decimal": "numeric",
    "float": "float8",
    "char": "bpchar",
}


def type_named(written: str) -> str | None:
    """The type that SQL calls `integer[]`, `pg_catalog.int4` or the like."""
    name = written.strip().lower().removeprefix("pg_catalog.")
    if name.endswith("[]"):
        name = f"_{type_named(name[:-2])}"
    name = _SPELLINGS.get(name, name.strip('"'))
    return name if name in TYPES else None


def element_of(kind: str) -> str | None:
    return kind[1:] if kind.startswith("_") else VECTORS.get(kind)
