"""The statements that real clients sent to PostgreSQL, with the shape of its replies."""

import json
import re

from epsiledger.gateway.catalogs.routing import is_catalog_query

# Here the server has one more schema, one database, comments, and no domains or operator classes.
OTHER_ROW_COUNTS = re.compile(
    r"FROM (pg_catalog\.)?(pg_database|pg_opclass|pg_description)\b|typtype = 'd'\s*$"
    r"|nspname( AS [\w\"]+|\s+FROM)(?!.*JOIN)(?!.*pg_class)",
    re.DOTALL,
)


def test_every_captured_read_has_postgresqls_columns_and_row_count(shared, catalogs):
    lines = (shared / "bi/catalog.jsonl").read_text().splitlines()
    reads = [
        case
        for case in map(json.loads, lines)
        if case.get("columns") and re.match(r"\s*(select|with) (?!1$)", case["sql"], re.IGNORECASE)
    ]
    assert len(reads) > 75
    counted = 0
    for case in reads:
        sql, oids = case["sql"], case.get("param_oids", ())
        assert is_catalog_query(sql), sql
        inferred, columns = catalogs.describe(sql, oids)
        result = catalogs.run(sql, case["params"], inferred)
        assert columns == result.columns == list(map(tuple, case["columns"])), sql
        if not OTHER_ROW_COUNTS.search(sql):
            assert len(result.rows) == case["row_count"], sql
            counted += 1
    assert counted > 65
