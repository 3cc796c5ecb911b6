"""Real clients discover the schema through the wire door."""

import os
import re
import shutil
import subprocess
from datetime import timedelta
from pathlib import Path

import psycopg
import pytest
import sqlalchemy
import yaml

from tests.support.gateways import Served, clinic_policy

JDBC_DRIVER = Path("/usr/share/java/postgresql.jar")
PSQL_COMMANDS = r"""
    \d \d+ \dt \dt+ \dtS \dv+ \dm \di+ \ds \dE \dP \dn \dn+ \l \l+ \df \df+ \dfS \da \du \du+ \dp
    \ddp \dT \dT+ \dD \dx \db \dO \do \dC \dc \dL \des \det \dew \dy \dX \dRp
"""


@pytest.fixture(scope="module")
def door(clinic_file, tmp_path_factory):
    """The wire door's address, and Ana's token."""
    policy = tmp_path_factory.mktemp("served") / "policy.yaml"
    policy.write_text(yaml.safe_dump(clinic_policy(clinic_file)))
    served = Served(policy, ("--state", policy.with_name("state")), "--pg-port", "0")
    yield re.search(r"postgresql://(\S+)", served.banner)[1], served.token("ana")
    served.kill()


def run(command, token=""):
    environment = os.environ | {"PGPASSWORD": token}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=60)
    assert (done.returncode, re.findall("ERROR.*", done.stderr)) == (0, []), done.stderr
    return done.stdout


@pytest.fixture
def psql(postgres_programs, door):
    def send(*commands, url=f"postgresql://ana@{door[0]}/clinic"):
        options = [f"--command={command}" for command in commands]
        return run([postgres_programs / "psql", "--no-psqlrc", *options, url], door[1])

    return send


def test_psql_describes_tables_as_postgresql_does(psql, clinic_url):
    assert psql(r"\d public.*") == psql(r"\d public.*", url=clinic_url)


def test_psql_lists_everything(psql):
    printed = psql(*PSQL_COMMANDS.split(), r"\d+ visits", r"\d+ epsiledger.budget")
    assert re.search(r"public +\| patients +\| table +\| epsiledger", printed)
    assert re.search(r"age +\| bigint .*\| From 0 to 100\.", printed)
    assert re.search(r"queries_left +\| bigint", printed)


def test_values_cross_the_wire_in_both_formats(door):
    sql = "SELECT 'pg_class'::regclass, now() - (now() - %s) FROM epsiledger.budget"
    span = timedelta(days=2, seconds=5)
    with psycopg.connect(f"postgresql://ana:{door[1]}@{door[0]}/clinic") as connection:
        assert connection.execute(sql, [span]).fetchone() == ("pg_class", span)
        in_binary = connection.execute(sql, [span], binary=True).fetchone()
    assert in_binary == ((1259).to_bytes(4), span)


def test_sqlalchemy_reflects_tables_and_the_budget(door):
    engine = sqlalchemy.create_engine(f"postgresql+psycopg://ana:{door[1]}@{door[0]}/clinic")
    schema = sqlalchemy.MetaData()
    schema.reflect(engine)
    schema.reflect(engine, schema="epsiledger", views=True)
    assert set(schema.tables) == {"visits", "patients", "regions", "epsiledger.budget"}
    assert isinstance(schema.tables["visits"].c.visited_at.type, sqlalchemy.TIMESTAMP)
    budget = schema.tables["epsiledger.budget"]
    with engine.connect() as connection:
        tightest = sqlalchemy.select(sqlalchemy.func.min(budget.c.epsilon_limit))
        assert connection.scalar(tightest.where(budget.c.dataset == "clinic")) == 2
    engine.dispose()


@pytest.mark.skipif(not (shutil.which("java") and JDBC_DRIVER.exists()), reason="there is no JDBC")
def test_jdbc_metadata(door):
    program = Path(__file__).with_name("Metadata.java")
    url = f"jdbc:postgresql://{door[0]}/clinic"
    printed = set(run(["java", "-cp", JDBC_DRIVER, program, url, "ana"], door[1]).splitlines())
    assert printed >= {
        "catalog clinic",
        "schema epsiledger",
        "table visits TABLE",
        "table budget VIEW",
        "column cost float8",
        "type int8",
        "privilege ana SELECT",
        "longest name 63",
    }
    assert printed.isdisjoint({"key", "index", "routine", "own type"})
