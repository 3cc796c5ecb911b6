"""PostgreSQL's type OIDs, and how they pair with the planner's types."""

from epsiledger.analytics_backends.algebra.expressions import Type
from epsiledger.gateway.catalogs.builtin.types import TYPES
from epsiledger.gateway.catalogs.published import TYPE_NAMES

UNSPECIFIED = 0
BOOL, BYTEA, CHAR, NAME, INT8, INT2, INT2VECTOR, INT4, REGPROC, TEXT, OID = range(16, 27)
XID, OIDVECTOR = 28, 30
JSON, FLOAT4, FLOAT8, UNKNOWN, BPCHAR, VARCHAR = 114, 700, 701, 705, 1042, 1043
DATE, TIMESTAMP, TIMESTAMPTZ, INTERVAL, NUMERIC = 1082, 1114, 1184, 1186, 1700
REGCLASS, REGTYPE, UUID, JSONB, REGNAMESPACE, REGROLE = 2205, 2206, 2950, 3802, 4089, 4096

UNSIGNED = (OID, XID)
OBJECT_NAMES = (REGPROC, REGCLASS, REGTYPE, REGNAMESPACE, REGROLE)  # a name in text, else an OID

ARRAY_OF = {each.oid: each.array_oid for each in TYPES.values() if each.array_oid}
ELEMENT_OF = {array: element for element, array in ARRAY_OF.items()}
VECTORS = {INT2VECTOR: INT2, OIDVECTOR: OID}  # the catalogs' arrays, which count from 0

SIZES = {each.oid: each.length for each in TYPES.values()}  # in bytes; negative if it varies

OF_TYPE = {kind: TYPES[name].oid for kind, name in TYPE_NAMES.items()}
TYPE_OF = {
    **{oid: kind for kind, oid in OF_TYPE.items()},
    **dict.fromkeys((INT2, INT4, OID), Type.INTEGER),
    FLOAT4: Type.REAL,
    **dict.fromkeys((CHAR, NAME, BPCHAR, VARCHAR, UUID), Type.TEXT),
}

NAMED = {  # as PREPARE writes them
    **dict.fromkeys(("bool", "boolean"), BOOL),
    **dict.fromkeys(("int2", "smallint"), INT2),
    **dict.fromkeys(("int", "int4", "integer"), INT4),
    **dict.fromkeys(("int8", "bigint"), INT8),
    **dict.fromkeys(("numeric", "decimal"), NUMERIC),
    **dict.fromkeys(("float4", "real"), FLOAT4),
    **dict.fromkeys(("float", "float8", "double precision"), FLOAT8),
    **dict.fromkeys(("varchar", "character varying"), VARCHAR),
    **dict.fromkeys(("timestamp", "timestamp without time zone"), TIMESTAMP),
    **dict.fromkeys(("timestamptz", "timestamp with time zone"), TIMESTAMPTZ),
    "text": TEXT,
    "name": NAME,
    "oid": OID,
    "date": DATE,
    "interval": INTERVAL,
    "unknown": UNSPECIFIED,
}

Column = tuple[str, int]  # a name and a type
