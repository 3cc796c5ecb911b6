import gc
import stat
from datetime import timedelta

import psycopg
import pytest

from tests.support.cases import cases_in, check
from tests.support.gateways import clinic_policy, policy_for


def snapshot_of(site):
    return site.gateway.edition(
        site.gateway.caller("ana"), next(iter(site.gateway.stored.policy.datasets))
    ).source


def test_a_snapshot_answers_as_its_source_does(clinic_file, on_engine, clinic_url, open_site):
    policy = clinic_policy(on_engine(clinic_file), unlimited=True)
    policy["datasets"]["clinic"]["snapshot"] = True
    site = open_site(policy)
    for case in cases_in("cases")[::9]:
        check(case.values[0], site, lambda: clinic_url)


@pytest.fixture
def live(postgres, open_site):
    url = postgres.new_database()
    execute(
        url,
        "CREATE TABLE t (p INT, x TEXT); INSERT INTO t VALUES (1, ''), (2, NULL), (3, E'a,\"b\\n')",
    )
    policy = policy_for(url, {"t": {"person": "p", "columns": {"x": {"type": "text"}}}})
    policy["datasets"]["data"]["snapshot"] = True
    return url, open_site(policy)


def execute(url, script):
    with psycopg.connect(url) as connection:
        connection.execute(script)


def test_a_snapshot_is_exact_private_and_lasts_one_epoch(live):
    (url, site), sql = (
        live,
        "SELECT count(*), count(x), count(*) FILTER (WHERE x = E'a,\"b\\n') FROM t",
    )
    assert site.rows(sql) == [[3, 2, 1]]
    folder = snapshot_of(site).folder
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700 and list(folder.iterdir())
    execute(url, "INSERT INTO t VALUES (4, 'new')")
    assert site.rows(sql, fresh=True) == [[3, 2, 1]]
    site.clock.now += timedelta(days=1)
    assert site.rows(sql) == [[4, 3, 1]]
    gc.collect()
    assert not folder.exists()
    folder = snapshot_of(site).folder
    site.close()
    assert not folder.exists()
