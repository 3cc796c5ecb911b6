import gc
import stat
import subprocess
import sys
from datetime import timedelta
from pathlib import Path
from subprocess import PIPE

import psycopg
import pytest

from epsiledger.analytics_backends.sources.private_folders import PrivateFolder
from epsiledger.errors import BudgetSpent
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
    policy = policy_for(
        url,
        {"t": {"person": "p", "columns": {"x": {"type": "text"}}}},
        budget=1e18,
        composition="basic",
    )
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


def test_a_snapshot_is_taken_only_after_a_charge_and_dates_its_answers(live):
    url, site = live
    with pytest.raises(BudgetSpent):
        site.ask("SELECT count(*) FROM t", epsilon=1e300)
    execute(url, "INSERT INTO t VALUES (4, 'new')")
    first = site.ask("SELECT count(*) FROM t")
    site.clock.now += timedelta(minutes=9)
    assert first.rows == [[4]] and site.ask("SELECT count(x) FROM t").as_of == first.as_of


def test_the_folder_of_a_killed_gateway_is_deleted_and_a_living_one_is_not():
    script = f"""from {PrivateFolder.__module__} import *
print((kept := PrivateFolder()).path, flush=True); input()"""
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=PIPE, stdout=PIPE, text=True
    ) as other:
        theirs = Path(other.stdout.readline().strip())
        assert PrivateFolder().path != theirs and theirs.exists()
        other.kill()
    PrivateFolder()
    assert not theirs.exists()
