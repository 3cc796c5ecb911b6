"""The same statements on PostgreSQL, holding the same tables."""

from pathlib import Path

import psycopg
import pytest

from epsiledger.gateway.catalogs.builtin.relations import BUDGET, RELATIONS
from epsiledger.gateway.catalogs.routing import is_catalog_query
from epsiledger.gateway.catalogs.statements import NamedOid

_, *_WRITTEN = Path(__file__).with_name("statements.sql").read_text().split("-- case: ")
CASES = dict(case.split("\n", 1) for case in _WRITTEN)


@pytest.fixture(scope="module")
def real(clinic_url):
    with psycopg.connect(clinic_url, autocommit=True) as connection:
        yield connection


@pytest.fixture(scope="module")
def real_15(real):
    if real.info.server_version // 10_000 != 15:
        pytest.skip("the catalogs have PostgreSQL 15's columns")
    return real


def columns_of(cursor):
    return [(column.name, column.type_code) for column in cursor.description]


@pytest.mark.parametrize("name", CASES)
def test_statement(name, catalogs, real_15):
    assert is_catalog_query(CASES[name])
    expected, result = real_15.execute(CASES[name]), catalogs.run(CASES[name])
    assert result.columns == columns_of(expected)
    if name.startswith("shape"):
        assert len(result.rows) == expected.rowcount
    else:
        rows = [tuple(str(v) if isinstance(v, NamedOid) else v for v in row) for row in result.rows]
        assert rows == expected.fetchall()


def test_every_catalog_has_postgresqls_columns(catalogs, real_15):
    for schema, name in RELATIONS.keys() - {(BUDGET.schema, BUDGET.name)}:
        sql = f"SELECT * FROM {schema}.{name} LIMIT 0"
        # Statistics have columns of no fixed type, which are always NULL here.
        expected = [
            (n, 1009 if oid == 2277 else oid) for n, oid in columns_of(real_15.execute(sql))
        ]
        assert catalogs.describe(sql)[1] == expected, name


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT 1 FROM pg_class WHERE oid = $1 AND relname = $2 AND relkind = $3 LIMIT $4",
        "SELECT 1 FROM pg_type WHERE oid = ANY($1) AND typname LIKE $2 AND typlen IN ($3)",
        "SELECT $1, $2::regclass, col_description($3, $4) FROM pg_am WHERE $5",
    ],
)
def test_parameters_get_the_types_that_postgresql_infers(sql, catalogs, real):
    real.pgconn.prepare(b"", sql.encode())
    described = real.pgconn.describe_prepared(b"")
    expected = [described.param_type(at) for at in range(described.nparams)]
    assert expected
    assert catalogs.describe(sql, [0])[0] == expected
