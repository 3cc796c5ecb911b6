"""What an owner relies on: types, snapshots, drafts, limits and failures."""

import logging
import socket
import threading
import time

import duckdb
import pytest
import yaml

from epsiledger.cli.drafting import draft_policy
from epsiledger.errors import QueryRefused, SetupError, SourceUnavailable
from tests.engines.sites import compare_exactly, edition_of, policy_on
from tests.support.cases import cases_in, check

ENDLESS = (
    "SELECT sum(a.cost * b.cost + c.cost * sqrt(a.age + b.age + c.age)) FROM {0} a, {0} b, {0} c"
)
COUNT = "SELECT count(*) FROM visits"

# By engine: a table of two people with unusual types, and how its names are quoted. Column c is a
# text that the engine compares loosely, where it has such texts.
_MYSQL = """
    CREATE TABLE odd (p BINARY(2), price DECIMAL(8, 2), big BIGINT UNSIGNED, m ENUM('up', 'down'),
        z TIMESTAMP NULL, d DATE, c CHAR(4) CHARACTER SET latin1, `it's ``"\\${x}` SMALLINT);
    SET time_zone = '+00:00', sql_mode = '';
    INSERT INTO odd VALUES (x'ff01', 0.3, 5, 'up', '2023-12-31 22:30', '2024-00-10', 'é', 32767),
        (x'fe01', 0.7, 18446744073709551615, 'up', '2024-01-01', '2024-01-10', 'É', 32767)"""
ODD_TABLES = {
    "mysql": _MYSQL,
    "mariadb": _MYSQL,
    "clickhouse": r"""
        CREATE TABLE odd (p FixedString(2), price Decimal(8, 2), big UInt64,
            m Enum8('up' = 1, 'down' = 2), z DateTime('Asia/Tokyo'), d Nullable(Date),
            c LowCardinality(Nullable(String)), `it's ``"\\${x}` Int16) ENGINE MergeTree ORDER BY p;
        INSERT INTO odd VALUES (x'ff01', 0.3, 5, 'up', '2024-01-01 07:30:00', NULL, 'é', 32767),
            (x'fe01', 0.7, 18446744073709551615, 'up', '2024-01-01 09:00:00',
             '2024-01-10', 'É', 32767)""",
    "trino": r"""
        CREATE TABLE odd (p VARBINARY, price DECIMAL(8, 2), big DECIMAL(30, 0), m CHAR(4),
            z TIMESTAMP(9) WITH TIME ZONE, d DATE, c VARCHAR(4), "it's `""\${x}" SMALLINT);
        INSERT INTO odd VALUES
            (x'ff01', 0.3, 5, 'up', TIMESTAMP '2024-01-01 07:30 Asia/Tokyo',
             DATE '99999-01-01', 'é', 32767),
            (x'fe01', 0.7, 1e25, 'up', TIMESTAMP '2024-01-01 00:00 UTC',
             DATE '2024-01-10', 'É', 32767)""",
    "spark": r"""
        SET spark.sql.variable.substitute = false;
        CREATE TABLE odd (p BINARY, price DECIMAL(8, 2), big DECIMAL(30, 0), m CHAR(4), z TIMESTAMP,
            d DATE, c STRING COLLATE UTF8_LCASE, `it's ``"\${x}` SMALLINT) USING parquet;
        INSERT INTO odd VALUES
            (x'ff01', 0.3, 5, 'up', TIMESTAMP '2024-01-01 07:30:00+09:00',
             DATE '+99999-01-01', 'é', 32767),
            (x'fe01', 0.7, 1e25, 'up', TIMESTAMP '2024-01-01 00:00:00Z',
             DATE '2024-01-10', 'É', 32767)""",
}
# Each fails on the first row, and names its value or its column.
FAILING = {
    "mysql": "9223372036854775807 + birth_year",
    "mariadb": "9223372036854775807 + birth_year",
    "clickhouse": "toInt64(assumeNotNull(plan))",
    "trino": "CAST(plan AS BIGINT)",
    "spark": "to_number(plan, '9')",
}


@pytest.fixture(scope="module")
def odd_schema(server, engine):
    schema = "default" if engine == "trino" else server.new_schema()
    server.run(schema, *ODD_TABLES[engine].split(";"))
    return schema


@pytest.mark.parametrize("snapshot", [False, True])
def test_stored_types_and_names_keep_their_meaning(server, odd_schema, open_site, snapshot):
    columns = {
        "price": {"type": "numeric", "bounds": [0, 1]},
        **{name: {"type": "integer"} for name in ("big", "it's `\"\\${x}")},
        **{name: {"type": "text"} for name in "mc"},
        "z": {"type": "timestamp"},
        "d": {"type": "date"},
    }
    tables = {"odd": {"person": "p", "columns": columns}}
    site = open_site(policy_on(server, odd_schema, tables, snapshot=snapshot))
    sql = """SELECT count(DISTINCT p), sum(floor(price / 0.1)), count(big), count(d),
             count(*) FILTER (WHERE m = 'up'), count(*) FILTER (WHERE z = '2023-12-31 22:30Z'),
             count(DISTINCT c), count(*) FILTER (WHERE c = 'é'),
             count(*) FILTER (WHERE "it's `""\\${x}" * "it's `""\\${x}" > 1e9) FROM odd"""
    assert site.rows(sql) == [[2, 10, 1, 1, 2, 1, 2, 1, 2]]


def test_a_loosely_compared_id_is_refused(server, engine, odd_schema, open_site):
    if engine in ("trino", "clickhouse"):
        pytest.skip("its texts have no collation")
    with pytest.raises(SetupError, match="one person could pass for several"):
        open_site(policy_on(server, odd_schema, {"odd": {"person": "c"}}))


def test_long_texts_neither_merge_as_keys_nor_fail_a_pattern(server, tmp_path, open_site):
    with duckdb.connect(tmp_path / "long.duckdb") as database:
        database.execute(
            "CREATE TABLE notes AS SELECT i AS p, repeat('a', 15990) || (i % 3) AS x "
            "FROM range(60) AS numbers(i)"
        )
    tables = {"notes": {"person": "p", "columns": {"x": {"type": "text"}}}}
    site = open_site(policy_on(server, server.copy_of(tmp_path / "long.duckdb"), tables))
    counts = site.rows("SELECT x, count(*) FROM notes GROUP BY 1 ORDER BY 1")
    assert [(key[-2:], count) for key, count in counts] == [("a0", 20), ("a1", 20), ("a2", 20)]
    patterns = [
        f"LIKE '{'%a' * 40}%b'",
        "LIKE '%a%a%a_%2'",
        "~ '(a|a)(a|a|a)a?b'",
        "~ '^a*a?a?a?b'",
        "~ '(a|a)(a|a)(a|a|a)a{99}[bc]'",
    ]
    tests = ", ".join(f"count(*) FILTER (WHERE x {each})" for each in patterns)
    assert site.rows(f"SELECT {tests}, count(x::float), count(rtrim(x, 'a')) FROM notes") == [
        [0, 20, 0, 0, 0, 0, 60]
    ]


def test_a_snapshot_answers_as_its_source_does(clinic_on, clinic_schema, clinic_url, open_site):
    site = open_site(clinic_on(clinic_schema, snapshot=True))
    for case in cases_in("cases")[::9]:
        check(case.values[0], site, lambda: clinic_url)


def test_a_draft_policy_serves(server, clinic_file, open_site):
    dataset = server.dataset(server.copy_of(clinic_file))
    policy = yaml.safe_load(draft_policy(dataset["source"], dataset["schema"], "patient_id"))
    (drafted,) = policy["datasets"].values()
    types = [column["type"] for column in drafted["tables"]["visits"]["columns"].values()]
    assert types == ["text", "text", "integer", "real", "timestamp", "boolean"]
    people = open_site(policy).rows(
        "SELECT count(DISTINCT patient_id) FROM patients", user="analyst"
    )
    assert people[0][0] == pytest.approx(4000, abs=50)


def test_a_pattern_that_could_take_long_is_refused_free(clinic, engine):
    charges, sql = len(clinic.entries()), f"{COUNT} WHERE diagnosis ~ '(A+)+0'"
    if engine == "clickhouse":
        assert clinic.rows(sql)[0][0] > 1000
        return
    with pytest.raises(QueryRefused, match=f"(?i)regular expression.* cannot run .* in {engine}"):
        clinic.ask(sql)
    assert len(clinic.entries()) == charges


def test_a_frame_that_an_engine_lacks_is_found_without_reading(clinic, engine):
    if engine in ("trino", "spark"):
        pytest.skip("it has the frame")
    window = "PARTITION BY patient_id ORDER BY cost RANGE 1 PRECEDING"
    sql = f"SELECT sum(n) FROM (SELECT count(*) OVER ({window}) AS n FROM visits) t"
    before = len(clinic.entries())
    with pytest.raises(QueryRefused, match="RANGE"):
        clinic.ask(sql)
    assert len(clinic.entries()) == before


def endless(site):
    edition = edition_of(site)
    with edition.source.session() as session:
        if session.dialect.name == "Spark":  # a task sees that it is killed only when it reads
            return f"SELECT sum(sqrt(id)) FROM range({10**15})"
        return ENDLESS.format(session.dialect.identifier(*edition.catalog["visits"].source_path))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def test_another_thread_cancels_at_the_source(server, clinic):
    sql = endless(clinic)
    with edition_of(clinic).source.session() as session:
        watcher = threading.Thread(target=lambda: (wait_until(server.running), session.cancel()))
        watcher.start()
        with pytest.raises(SourceUnavailable):
            session.fetch(sql)
        watcher.join()
    wait_until(lambda: not server.running())
    assert clinic.rows(COUNT, fresh=True) == [[20_000]]


def test_a_statement_ends_at_the_source_when_its_time_is_up(
    server, clinic_on, clinic_schema, open_site
):
    site = open_site(clinic_on(clinic_schema, "timeout=8"))
    sql = endless(site)
    with edition_of(site).source.session() as session, pytest.raises(SourceUnavailable):
        session.fetch(sql)
    wait_until(lambda: not server.running())


def test_a_session_cannot_write(server, engine, clinic_schema, clinic):
    if engine in ("trino", "spark"):
        pytest.skip("only grants make it read-only")
    with edition_of(clinic).source.session() as session, pytest.raises(SourceUnavailable):
        session.fetch(f"INSERT INTO {clinic_schema}.visits SELECT * FROM {clinic_schema}.visits")
    assert clinic.rows(COUNT, fresh=True) == [[20_000]]


def test_an_engines_error_is_neither_shown_nor_logged(
    server, engine, clinic_schema, open_site, caplog, capfd
):
    server.run(clinic_schema, f"CREATE VIEW failing AS SELECT {FAILING[engine]} AS p FROM patients")
    with pytest.raises(Exception) as own:
        server.run(clinic_schema, "SELECT sum(p) FROM failing")
    site = open_site(policy_on(server, clinic_schema, {"failing": {"person": "p"}}))
    capfd.readouterr(), caplog.clear()
    with caplog.at_level(logging.DEBUG), pytest.raises(SourceUnavailable) as shown:
        site.ask("SELECT count(*) FROM failing")
    telling = ("basic", "plus", "premium", "birth_year")
    assert any(word in str(own.value) for word in telling)
    assert not any(word in f"{shown.value}{caplog.text}{capfd.readouterr()}" for word in telling)
    assert shown.value.__suppress_context__


def test_a_source_that_is_down_costs_nothing_and_is_used_again_later(server, engine, clinic):
    if engine == "clickhouse":
        pytest.skip("chDB is in this process")
    clinic.ask(COUNT, fresh=True)
    charges = len(clinic.entries())
    server.stop()
    try:
        for _ in range(2):
            with pytest.raises(SourceUnavailable):
                clinic.ask(COUNT, fresh=True)
        assert len(clinic.entries()) == charges
    finally:
        server.start()
    with edition_of(clinic).source.session() as session:
        assert session.fetch("SELECT 1") == [(1,)]


def test_a_user_with_a_password_and_only_select_is_enough(
    server, engine, clinic_on, clinic_schema, open_site
):
    if engine not in ("mysql", "mariadb"):
        pytest.skip("this server has no logins")
    server.run(
        None,
        "CREATE USER reader@localhost IDENTIFIED BY 'p@ss/wörd'",
        f"GRANT SELECT ON {clinic_schema}.* TO reader@localhost",
    )
    url = server.url(clinic_schema).replace("root", "reader:p%40ss%2Fw%C3%B6rd")
    assert open_site(clinic_on(clinic_schema, source=url)).rows(COUNT) == [[20_000]]


URLS = {
    "mysql": "mysql://ana:{secret}@{place}/data",
    "mariadb": "mariadb://ana:{secret}@{place}/data",
    "clickhouse": "clickhouse://ana:{secret}@{place}/data",
    "trino": "trino://ana:{secret}@{place}/files/data",
    "spark": "sc://{place}/;token={secret}",
}


@pytest.mark.parametrize("secret", ["hunter2", "hunter2/x#y"])
def test_a_server_that_refuses_is_explained_without_the_password(engine, secret, caplog):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = URLS[engine].format(secret=secret, place=f"127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(SetupError, match="source cannot be read") as shown:
            draft_policy(url, None, "p")
    assert "hunter2" not in f"{shown.value}{caplog.text}"


def test_a_geometry_is_text(server, engine, open_site):
    if engine not in ("mysql", "mariadb"):
        pytest.skip("its tables here have no such type")
    schema = server.new_schema()
    rows = "INSERT INTO spots VALUES (1, POINT(1, 2)), (2, POINT(1, 2)), (3, POINT(0, 9))"
    server.run(schema, "CREATE TABLE spots (p INT, g POINT)", rows)
    tables = {"spots": {"person": "p", "columns": {"g": {"type": "text"}}}}
    site = open_site(policy_on(server, schema, tables))
    assert site.rows("SELECT count(*), count(DISTINCT g) FROM spots") == [[3, 2]]


def test_listed_text_is_found_where_its_accents_are_stored_apart(server, open_site, tmp_path):
    composed, apart = "Malm\u00f6", "Malmo\u0308"
    rows = f"(1, '{composed}'), (2, '{apart}'), (3, 'Malmo'), (4, NULL)"
    with duckdb.connect(tmp_path / "towns.duckdb") as database:
        database.execute(f"CREATE TABLE t AS FROM (VALUES {rows}) v(id, town)")
    tables = {"t": {"person": "id", "columns": {"town": {"type": "text", "values": [composed]}}}}
    site = open_site(policy_on(server, server.copy_of(tmp_path / "towns.duckdb"), tables))
    assert site.rows("SELECT town, count(*) FROM t GROUP BY 1") == [[composed, 2], [None, 2]]


@pytest.mark.parametrize("person", ["INT", "TEXT"])
def test_a_foreign_key_leads_to_one_person_or_none(engine, server, open_site, tmp_path, person):
    with duckdb.connect(tmp_path / "shop.duckdb") as database:
        database.execute(
            f"CREATE TABLE orders (id INT, customer {person});"
            "INSERT INTO orders VALUES (1, 1), (1, 1), (2, 2), (2, 3), (3, 4), (3, NULL);"
            "CREATE TABLE items AS FROM (VALUES (1, 10), (2, 90), (3, 30), (3, 50)) v(sale, price)"
        )
    link = {"column": "sale", "table": "orders", "key": "id"}
    price = {"price": {"type": "integer", "bounds": [0, 100]}}
    tables = {"orders": {"person": "customer"}, "items": {"person_through": link, "columns": price}}
    schema = server.copy_of(tmp_path / "shop.duckdb")
    if person == "TEXT":
        compare_exactly(engine, server, schema, "orders", "customer")
    site = open_site(policy_on(server, schema, tables))
    assert site.rows("SELECT count(*), sum(price) FROM items") == [[3, 90]]
    assert site.rows("SELECT max(price) - min(price) FROM items") == [[40]]
