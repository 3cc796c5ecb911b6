"""An erased person is left out, whether the engine is read directly or copied."""

from contextlib import closing

import duckdb
import pytest

from tests.engines.sites import compare_exactly, policy_on
from tests.erasure.test_queries import TABLES, erase, total
from tests.support.gateways import Site


@pytest.mark.parametrize(
    ("stored", "snapshot"),
    [("7, 70, 17", False), ("' 007', 'Éva', 'z'", False), ("' 007', 'Éva', 'z'", True)],
)
def test_a_request_of_many_ids(engine, server, tmp_path, stored, snapshot):
    with duckdb.connect(path := tmp_path / "data.duckdb") as database:
        database.execute(
            f"CREATE TABLE t AS SELECT unnest([{stored}]) id, unnest([1, 2, 4]) x, x AS k;"
            "CREATE TABLE child AS SELECT k, x FROM t"
        )
    schema = server.copy_of(path)
    if "Éva" in stored:
        compare_exactly(engine, server, schema, "t", "id")
    policy = policy_on(server, schema, TABLES, snapshot=snapshot)
    with closing(Site(policy, tmp_path / "state")) as site:
        others = range(1000, 1100)
        erase(site, 7, "70", *["éva"] * ("Éva" in stored), *others, at_once=True)
        assert total(site) == total(site, "child") == 4
