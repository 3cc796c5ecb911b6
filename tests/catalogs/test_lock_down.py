"""A catalog statement is an analyst's SQL, and reaches nothing but the catalogs."""

import pickle
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from epsiledger.errors import QueryRefused, TooLarge
from epsiledger.gateway.catalogs.sandbox import limits, pool
from epsiledger.gateway.catalogs.sandbox.server_functions import Directory
from epsiledger.gateway.catalogs.sandbox.worker import Job


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("SELECT * FROM pg_class, visits", "not one of the catalogs"),
        ("SELECT * FROM published_pg_class", "not one of the catalogs"),
        ("SELECT * FROM system.main.duckdb_databases", "not one of the catalogs"),
        ("SELECT * FROM pg_authid", "not one of the catalogs"),
        ("SELECT * FROM duckdb_settings()", "no function"),
        ("SELECT * FROM query('SELECT 1')", "no function"),
        ("SELECT getenv('HOME')", "no function"),
        ("SELECT server_setting('jit', true)", "no function"),
        ("SELECT pg_sleep(9)", "no function"),
        ("SELECT current_setting('temp_directory')", "no setting"),
        ("SELECT rowid FROM pg_class", "no column"),
        ("SELECT 'nowhere'::regclass", "no relation `nowhere`"),
        ("SELECT 1::hugeint", "not supported"),
        ("SELECT * INTO kept FROM pg_class", "not supported"),
        ("SELECT * FROM pg_class FOR UPDATE", "not supported"),
        ("DELETE FROM pg_class", "only be read"),
        ("WITH gone AS (DELETE FROM pg_class RETURNING *) SELECT 1", "only be read"),
        ("SELECT version(); SELECT 2", "one SELECT"),
        ("SELECT oid FROM pg_class, pg_type", "ambiguous"),
        ("SELECT 1 / 0.0 FROM pg_am", "division by zero"),
        ("SELECT $1 FROM pg_am", "takes 1 parameters"),
        ("SELECT $0", "Parameters are"),
    ],
)
def test_refused(sql, reason, catalogs):
    with pytest.raises(QueryRefused, match=reason):
        catalogs.run(sql)


def test_files_are_out_of_reach_even_past_the_translation(catalogs, tmp_path):
    file = tmp_path / "rows.csv"
    file.write_text("a\n1\n")
    for sql in (f"SELECT * FROM '{file}'", f"SELECT * FROM read_text('{file}')"):
        with pytest.raises(QueryRefused, match=r"not one of the catalogs|no function"):
            catalogs.run(sql)
    for sql, reason in {
        f"SELECT * FROM read_text('{file}')": "disabled",
        f"COPY (SELECT 2) TO '{file}'": "one SELECT",
        "SET enable_external_access = true": "one SELECT",
    }.items():
        with pytest.raises(QueryRefused, match=reason):
            pool.rows_of(pool.ask(pickle.dumps(Job(sql, {}, {}, Directory({}, {}, {})))))
    assert file.read_text() == "a\n1\n"


@pytest.mark.parametrize("text", ["'); SELECT 1 --", "\\' || version() || '", '{0} $user "', "é\n"])
def test_parameters_literals_and_names_stay_what_they_are(text, catalogs):
    literal, name = text.replace("'", "''"), text.replace('"', '""')
    result = catalogs.run(f"""SELECT $1 AS "{name}", lower('{literal}')""", [text])
    assert (result.columns[0][0], result.rows) == (text, [(text, text.lower())])


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT * FROM generate_series(0, {limits.ROWS})",
        "SELECT repeat('x', 1000000) || n FROM generate_series(1, 40) n",
        "SELECT " + "(" * 100 + "1" + ")" * 100,
        "SELECT 1" + " + 1" * 5000,
        "SELECT " + "1 / (" * 30 + "1" + ")" * 30,
        "SELECT " + ", ".join(["1 / (" * 12 + "1" + ")" * 12] * 1000),
        f"WITH w AS (SELECT {', '.join('1' * 1600)}) SELECT 1 FROM {', '.join('w' * 9000)}",
    ],
    ids=["rows", "bytes", "parentheses", "chain", "doubling", "many doublings", "many columns"],
)
def test_too_large(sql, catalogs):
    with pytest.raises(TooLarge):
        catalogs.run(sql)


@pytest.mark.skipif(sys.platform != "linux", reason="the limit on a process's memory is Linux's")
def test_memory_is_limited(catalogs):
    sql = "SELECT max(length(repeat('x', {} + n))) FROM generate_series(1, 1) n"
    assert catalogs.rows(sql.format(9)) == [(10,)]
    with pytest.raises(TooLarge, match="memory"):
        catalogs.run(sql.format(limits.MEMORY_BYTES))


def test_an_endless_statement_is_stopped_and_holds_up_no_other(catalogs, monkeypatch):
    monkeypatch.setattr(limits, "SECONDS", 1.5)
    endless = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n FROM r) SELECT count(*) FROM r"
    started = time.monotonic()
    with ThreadPoolExecutor() as threads:
        running = threads.submit(catalogs.run, endless)
        assert catalogs.rows("SELECT 'meanwhile'") == [("meanwhile",)]
        with pytest.raises(TooLarge, match="seconds"):
            running.result()
    assert time.monotonic() - started < 10
    assert catalogs.rows("SELECT 'afterwards'") == [("afterwards",)]
