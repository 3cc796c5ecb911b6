"""Real drivers, whose answers must be those that PostgreSQL gives on the same rows."""

import asyncio
import subprocess
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import asyncpg
import pandas as pd
import psycopg
import pytest
import sqlalchemy

from tests.wire.clients import BY_REGION, require

JDBC_JAR = "/usr/share/java/postgresql.jar"
COUNT = "SELECT count(*) FROM visits WHERE "
EVERY_TYPE = """
    SELECT date_trunc('year', visited_at) AS year, CAST(date_trunc('year', visited_at) AS date),
        CAST(date_trunc('year', visited_at) AS timestamptz) AS zoned, insured, count(*),
        date_trunc('year', visited_at) - timestamp '2024-06-01 01:30:00.5' AS since,
        round(CAST(avg(age) AS numeric), 2) AS age, CAST(count(*) AS float8) / 8, NULL AS nothing
    FROM visits GROUP BY date_trunc('year', visited_at), insured HAVING count(*) > 0 ORDER BY 1, 4
"""


def psql(wire, *commands):
    require("psql")
    arguments = ["psql", wire.url(), "-XAt", *(f"--command={each}" for each in commands)]
    return subprocess.run(arguments, capture_output=True, text=True, timeout=60)


def test_psql_queries(wire, truth):
    done = psql(wire, "SET fresh = on", BY_REGION, "SELECT age FROM visits")
    expected = [f"{region}|{count}" for region, count in truth.execute(BY_REGION)]
    assert done.stdout.splitlines() == ["SET", *expected]
    assert "NOTICE:  Charged epsilon" in done.stderr
    assert "HINT:  Aggregate" in done.stderr


def test_psql_lists_and_describes(wire):
    done = psql(wire, r"\dt", r"\d visits", r"\l")
    assert done.stderr == ""
    for expected in ("public|patients|table", "cost|double precision", "clinic|"):
        assert expected in done.stdout


@pytest.mark.parametrize("binary", [False, True])
def test_psycopg_reads_every_type(connection, truth, binary):
    ours, theirs = connection.execute(EVERY_TYPE, binary=binary), truth.execute(EVERY_TYPE)
    assert [each.type_code for each in ours.description] == [
        each.type_code for each in theirs.description
    ]
    assert ours.fetchall() == theirs.fetchall()


@pytest.mark.parametrize("placeholder", ["%t", "%b"])
@pytest.mark.parametrize(
    ("condition", "value"),
    [
        ("age > ?", 40),
        ("age > ?", Decimal("40.5")),
        ("age - ? > 50", -3),
        ("cost < ?", 120.5),
        ("insured = ?", True),
        ("region = ?", "north"),
        ("region = ?", None),
        ("visited_at < ?", date(2024, 7, 1)),
        ("visited_at < ?", datetime(2024, 7, 1, 12, 0, 0, 5)),
        ("visited_at < ?", datetime.fromisoformat("2024-07-01T12:00+05:30")),
        ("visited_at + ? < '2024-07-01'", timedelta(days=-3, seconds=5)),
        ("age = ANY(?)", [30, 40]),
        ("region <> ALL(?)", ["north", "it's, {not} here"]),
        ("region = ANY(?::text[])", ["north", None]),
        ("age = ANY(CAST(? AS double precision[])) AND insured", [30.0]),
        ("region = ANY(?)", []),
    ],
)
def test_psycopg_sends_parameters(connection, truth, placeholder, condition, value):
    sql = COUNT + condition.replace("?", placeholder)
    expected = truth.execute(sql, [value]).fetchall()
    assert connection.execute(sql, [value], prepare=True).fetchall() == expected


@pytest.mark.parametrize(
    "text", ["' OR true --", "\\", "\\' OR true --", "$1", "$$", "a\nb", "/* epsilon = x */", "é😀"]
)
def test_a_parameter_stays_text(connection, text):
    sql = "SELECT %t AS a, %b AS b, '$1' AS c, count(*) FROM visits WHERE region = %t"
    assert connection.execute(sql, [text] * 3).fetchall() == [(text, text, "$1", 0)]


def test_parameters_stand_where_constants_must(connection, truth):
    sql = """SELECT date_trunc(%s, visited_at), count(*) FROM visits
        GROUP BY 1 ORDER BY 1 LIMIT %s OFFSET %s"""
    values = ["quarter", 3, "1"]
    assert connection.execute(sql, values).fetchall() == truth.execute(sql, values).fetchall()


@pytest.mark.parametrize("binary", [False, True])
def test_a_long_result_arrives_whole(connection, truth, binary):
    sql = "SELECT n, CAST(n AS text), n * 0.5 FROM generate_series(1, 40000) AS t (n) ORDER BY 1"
    assert connection.execute(sql, binary=binary).fetchall() == truth.execute(sql).fetchall()


@pytest.mark.parametrize(
    ("condition", "values"),
    [
        ("age - 30 = ANY(%t)", [-5, 0, 7, None, 2**62]),
        ("age - 30 <> ALL(%b)", [-5, 0, 7]),
        ("age = ANY(%t::int[])", [20, 30]),
        ("region = ANY(%b)", ["west", "it's", "1) OR (true", None]),
    ],
)
def test_an_arrays_elements_stay_values(connection, truth, condition, values):
    answered, true = (each.execute(COUNT + condition, [values]) for each in (connection, truth))
    assert answered.fetchall() == true.fetchall() != [(0,)]


def test_another_time_zone_is_refused_and_never_reported(wire):
    with pytest.raises(psycopg.OperationalError, match="always in UTC"):
        wire.connect(options="-c TimeZone=Asia/Tokyo")
    with wire.connect(options="-c TimeZone=Etc/UTC") as connection:
        with pytest.raises(psycopg.errors.InvalidParameterValue) as refusal:
            connection.execute("SET TIME ZONE 'Asia/Tokyo'")
        assert "AT TIME ZONE" in refusal.value.diag.message_hint
        for spelling in ("'Etc/UTC'", "gmt", "0", "INTERVAL '+00:00' HOUR TO MINUTE", "LOCAL"):
            connection.execute(f"SET TIME ZONE {spelling}")
        assert connection.info.parameter_status("TimeZone") == "UTC"


def test_asyncpg(wire, truth):
    def true_count(condition):
        return truth.execute(COUNT + condition).fetchone()[0]

    async def drive(pool):
        sql = COUNT + "age > $1 AND visited_at < $2 AND region = $3 AND cost > $4"
        async with pool.acquire() as connection:
            statement = await connection.prepare(sql)
            inferred = [each.name for each in statement.get_parameters()]
            assert inferred == ["int8", "timestamp", "text", "float8"]
            assert await statement.fetchval(30, datetime(2025, 1, 1), "east", 9.5) == true_count(
                "age > 30 AND visited_at < '2025-01-01' AND region = 'east' AND cost > 9.5"
            )
            await connection.execute("SET fresh = on")
            with wire.charging() as entries:
                async with connection.transaction(readonly=True):
                    rows = [tuple(row) async for row in connection.cursor(BY_REGION, prefetch=3)]
            assert (rows, len(entries)) == (truth.execute(BY_REGION).fetchall(), 1)
        assert await pool.fetchval("SHOW fresh") == "off"  # the pool has reset it
        rows = await pool.fetch(EVERY_TYPE)
        assert list(map(tuple, rows)) == truth.execute(EVERY_TYPE).fetchall()
        for among in ("$1", "$1::bigint[]"):
            found = await pool.fetchval(COUNT + f"age = ANY({among})", [30, 40])
            assert found == true_count("age IN (30, 40)")
        moment = datetime(2025, 1, 1, tzinfo=UTC)
        found = await pool.fetchval(COUNT + "visited_at < $1::timestamptz", moment)
        assert found == true_count("visited_at < '2025-01-01'")
        with pytest.raises(asyncpg.PostgresError, match="one person"):
            await pool.fetch("SELECT age FROM visits")

    async def main():
        async with asyncpg.create_pool(wire.url(), min_size=1, max_size=1) as pool:
            await drive(pool)

    asyncio.run(main())


def test_sqlalchemy_with_pandas(wire, truth):
    engine = sqlalchemy.create_engine(wire.url(scheme="postgresql+psycopg"), pool_pre_ping=True)
    assert {"patients", "regions", "visits"} <= set(sqlalchemy.inspect(engine).get_table_names())
    visits = sqlalchemy.Table("visits", sqlalchemy.MetaData(), autoload_with=engine)
    assert isinstance(visits.c.visited_at.type, sqlalchemy.DateTime)
    count = sqlalchemy.select(sqlalchemy.func.count()).where(visits.c.age.in_([30, 40]))
    expected = truth.execute(COUNT + "age IN (30, 40)").fetchone()[0]
    assert pd.read_sql(count, engine).iat[0, 0] == expected
    frame = pd.read_sql(BY_REGION, engine)
    assert list(frame.itertuples(index=False, name=None)) == truth.execute(BY_REGION).fetchall()
    engine.dispose()


def test_jdbc(wire, clinic_url, postgres):
    require("javac", JDBC_JAR)
    database = clinic_url.rpartition("/")[2]
    urls = (
        f"jdbc:postgresql://127.0.0.1:{wire.port}/clinic?user=ana&password={wire.tokens['ana']}",
        f"jdbc:postgresql://127.0.0.1:{postgres.port}/{database}?user=postgres",
    )
    program = Path(__file__).with_name("Jdbc.java")
    command = ["java", "-Duser.timezone=Asia/Tokyo", "-cp", JDBC_JAR, program, *urls]
    with wire.charging() as entries:
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    ours, theirs, _ = done.stdout.split("end\n")
    assert ours == theirs
    assert "column visited_at" in ours
    assert len(entries) == 2  # the statement that ran eight times, and the one read in pages
