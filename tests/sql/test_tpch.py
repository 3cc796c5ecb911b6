"""TPC-H, with the customer as the person."""

import subprocess
import sys
from contextlib import closing
from pathlib import Path

import duckdb
import psycopg
import pytest
import yaml

from tests.support.cases import cases_in, check
from tests.support.gateways import Site, policy_for


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, generator = (
        tmp_path_factory.mktemp("tpch"),
        Path(sys.executable).with_name("tpchgen-cli"),
    )
    subprocess.run([generator, "parquet", "-s", "0.01", "--output-dir", folder], check=True)
    return folder


@pytest.fixture(scope="module")
def url(files, postgres):
    with duckdb.connect(files / "copy.duckdb") as database:
        for path in files.glob("*.parquet"):
            database.execute(f"CREATE TABLE {path.stem} AS FROM '{path}'")
    url = postgres.copy_of(files / "copy.duckdb")
    with psycopg.connect(url) as copy:  # or the plain query 20 scans it for each part
        copy.execute("CREATE INDEX ON lineitem (l_partkey)")
    return url


@pytest.fixture(scope="module")
def site(engine, files, url, tmp_path_factory):
    tables = yaml.safe_load(Path(__file__).with_name("tpch").joinpath("policy.yaml").read_text())
    policy = policy_for(files if engine == "duckdb" else url, tables)
    with closing(Site(policy, tmp_path_factory.mktemp("state"))) as site:
        yield site


@pytest.mark.parametrize("case", cases_in("tpch"))
def test_query(case, site, url):
    check(case, site, lambda: url)
