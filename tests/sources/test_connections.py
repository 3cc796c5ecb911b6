"""Opening a source, and stopping its work. Real engines of the extras are in tests/engines."""

import sys
import threading
from contextlib import closing

import pytest

from epsiledger.analytics_backends.sources import postgres, private_duckdb
from epsiledger.analytics_backends.sources.opening import open_source
from epsiledger.errors import SetupError, SourceUnavailable

ENDLESS = "SELECT sum(a.cost * b.cost + c.cost) FROM {0}visits a, {0}visits b, {0}visits c"


@pytest.fixture
def opened(request, engine):
    location = request.getfixturevalue("clinic_file" if engine == "duckdb" else "clinic_url")
    with closing(open_source(str(location))) as source:
        yield source, ENDLESS.format("source." * (engine == "duckdb"))


def test_another_thread_cancels_every_shard(opened):
    source, endless = opened
    with source.session() as session:
        threading.Timer(0.3, session.cancel).start()
        for statements in ([endless, endless], ["SELECT 1"]):
            with pytest.raises(SourceUnavailable):
                session.fetch(*statements)
    with source.session() as later:
        session.cancel()
        assert later.fetch("SELECT 1") == [(1,)]


def test_a_statement_ends_when_its_time_is_up(opened, monkeypatch):
    source, endless = opened
    for adapter in (postgres, private_duckdb):
        monkeypatch.setattr(adapter, "STATEMENT_SECONDS", 1)
    with source.session() as session, pytest.raises(SourceUnavailable):
        session.fetch(endless)


@pytest.mark.parametrize(
    ("scheme", "driver", "extra"),
    [
        ("trino", "trino", "trino"),
        ("sc", "grpc", "spark"),
        ("clickhouse", "clickhouse_connect", "clickhouse"),
        ("mariadb", "pymysql", "mysql"),
    ],
)
def test_a_missing_driver_gives_the_command_to_install_it(monkeypatch, scheme, driver, extra):
    monkeypatch.setitem(sys.modules, driver, None)
    monkeypatch.delitem(
        sys.modules, f"epsiledger.analytics_backends.sources.{extra}", raising=False
    )
    with pytest.raises(SetupError, match=rf"pip install 'epsiledger\[{extra}\]'"):
        open_source(f"{scheme}://127.0.0.1/data")
