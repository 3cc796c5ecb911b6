"""PostgreSQL's type OIDs, and how they pair with the planner's types."""

from epsiledger.analytics_backends.algebra.expressions import Type

UNSPECIFIED = 0
BOOL, BYTEA, CHAR, NAME, INT8, INT2, INT2VECTOR, INT4, REGPROC, TEXT, OID = range(16, 27)
XID, CID, OIDVECTOR = 28, 29, 30
JSON, FLOAT4, FLOAT8, UNKNOWN, ACLITEM, BPCHAR, VARCHAR = 114, 700, 701, 705, 1033, 1042, 1043
DATE, TIMESTAMP, TIMESTAMPTZ, INTERVAL, NUMERIC = 1082, 1114, 1184, 1186, 1700
REGCLASS, REGTYPE, UUID, JSONB, REGNAMESPACE, REGROLE = 2205, 2206, 2950, 3802, 4089, 4096

UNSIGNED = (OID, XID, CID)
OBJECT_NAMES = (REGPROC, REGCLASS, REGTYPE, REGNAMESPACE, REGROLE)  # a name in text, else an OID

ARRAY_OF = {
    JSON: 199,
    BOOL: 1000,
    BYTEA: 1001,
    CHAR: 1002,
    NAME: 1003,
    INT2: 1005,
    INT4: 1007,
    TEXT: 1009,
    BPCHAR: 1014,
    VARCHAR: 1015,
    INT8: 1016,
    FLOAT4: 1021,
    FLOAT8: 1022,
    OID: 1028,
    ACLITEM: 1034,
    TIMESTAMP: 1115,
    DATE: 1182,
    TIMESTAMPTZ: 1185,
    INTERVAL: 1187,
    NUMERIC: 1231,
    REGCLASS: 2210,
    REGTYPE: 2211,
    UUID: 2951,
    JSONB: 3807,
}
ELEMENT_OF = {array: element for element, array in ARRAY_OF.items()}
VECTORS = {INT2VECTOR: INT2, OIDVECTOR: OID}  # the catalogs' arrays, which count from 0

SIZES = {  # in bytes; any other type's varies
    **dict.fromkeys((BOOL, CHAR), 1),
    INT2: 2,
    **dict.fromkeys((INT4, FLOAT4, DATE, *UNSIGNED, *OBJECT_NAMES), 4),
    **dict.fromkeys((INT8, FLOAT8, TIMESTAMP, TIMESTAMPTZ), 8),
    **dict.fromkeys((INTERVAL, UUID), 16),
    NAME: 64,
}

OF_TYPE = {
    Type.BOOLEAN: BOOL,
    Type.INTEGER: INT8,
    Type.NUMERIC: NUMERIC,
    Type.REAL: FLOAT8,
    Type.TEXT: TEXT,
    Type.DATE: DATE,
    Type.TIMESTAMP: TIMESTAMP,
    Type.TIMESTAMPTZ: TIMESTAMPTZ,
    Type.INTERVAL: INTERVAL,
}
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
