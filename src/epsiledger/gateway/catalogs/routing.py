"""Tell a statement for the catalogs from one for the planner."""

import re
from functools import lru_cache

from sqlglot import exp

from epsiledger.analytics_backends.binder.parse import Node, name_of
from epsiledger.errors import Problem
from epsiledger.gateway.catalogs.builtin.relations import RELATIONS, SCHEMAS
from epsiledger.gateway.catalogs.builtin.types import NAMED_OIDS
from epsiledger.gateway.catalogs.parsing import parse
from epsiledger.gateway.catalogs.translation.calls import call_of
from epsiledger.gateway.catalogs.translation.signatures import SERVER_FUNCTIONS

_SCHEMAS = SCHEMAS.keys() - {"public"}
_TELLING_WORDS = frozenset({*_SCHEMAS, *SERVER_FUNCTIONS, *NAMED_OIDS})
_WORD = re.compile(r"\w+")
_LONGEST_KEPT_SQL = 20_000


def is_catalog_query(sql: str) -> bool:
    """Whether it reads a catalog, or asks the server about itself and reads no table."""
    words = set(_WORD.findall(sql.lower()))
    if words.isdisjoint(_TELLING_WORDS) and not any(word.startswith("pg_") for word in words):
        return False
    return (_remembered if len(sql) <= _LONGEST_KEPT_SQL else _by_syntax)(sql)


def _by_syntax(sql: str) -> bool:
    try:
        syntax = parse(sql)
    except Problem:
        return False  # the planner says what is wrong with it
    ctes = {name_of(cte.args["alias"].this) for cte in syntax.find_all(exp.CTE)}
    tables = {
        (table.db.lower(), name_of(table.this))
        for table in syntax.find_all(exp.Table)
        if isinstance(table.this, exp.Identifier)
    } - {("", name) for name in ctes}
    if any(
        schema in _SCHEMAS or (schema or "pg_catalog", name) in RELATIONS for schema, name in tables
    ):
        return True
    return not tables and any(map(_asks_the_server, syntax.walk()))


_remembered = lru_cache(maxsize=512)(_by_syntax)


def _asks_the_server(node: Node) -> bool:
    if isinstance(node, exp.DataType):
        return node.sql().lower() in NAMED_OIDS
    called = call_of(node)
    return called is not None and (called[0] in SERVER_FUNCTIONS or called[0].startswith("pg_"))
