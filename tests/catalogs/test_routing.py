import json

import pytest

from epsiledger.gateway.catalogs.routing import is_catalog_query


@pytest.mark.parametrize(
    "sql",
    [
        "select CURRENT_USER",
        "SELECT 'visits'::regclass",
        'SELECT * FROM "epsiledger"."budget"',
        "SELECT * FROM pg_catalog.pg_not_known",
        "SELECT pg_sleep(1)",
        "WITH v AS (SELECT version()) SELECT * FROM v",
        "SELECT count(*) FROM visits WHERE EXISTS (SELECT 1 FROM pg_class)",
    ],
)
def test_for_the_catalogs(sql):
    assert is_catalog_query(sql)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT 1",
        "SELECT now()",
        "SELECT pg_catalog.count(*) FROM visits",
        "SELECT version, count(*) FROM releases GROUP BY 1",
        "SELECT count(*) FROM pg_ratings",
        "SELECT count(*) FROM visits WHERE diagnosis = 'pg_catalog.pg_class' -- version()",
        "/* epsiledger.epsilon = 1 */ SELECT count(*) FROM public.visits",
        "WITH pg_class AS (SELECT * FROM visits) SELECT count(*) FROM pg_class",
        "SELECT 'version()",
    ],
)
def test_for_the_planner(sql):
    assert not is_catalog_query(sql)


def test_charts_are_for_the_planner(shared):
    cases = map(json.loads, (shared / "bi/queries.jsonl").read_text().splitlines())
    answered = [case["sql"] for case in cases if case["expect"] == "answer"]
    assert answered
    assert not list(filter(is_catalog_query, answered))
