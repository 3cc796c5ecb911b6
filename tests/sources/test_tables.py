"""How stored tables are matched to the policy, and whose rows they hold, on each engine."""

import duckdb
import psycopg
import pytest

from epsiledger.errors import QueryRefused, SetupError
from tests.support.gateways import policy_for

DIGIT = {"type": "integer", "bounds": [0, 9]}


@pytest.fixture
def site_of(request, engine, tmp_path, open_site):
    def site_of(script, tables, **dataset):
        script = script[engine] if isinstance(script, dict) else script
        if engine == "duckdb":
            source = tmp_path / f"{len(list(tmp_path.iterdir()))}.duckdb"
        else:
            source = request.getfixturevalue("postgres").new_database()
        with (duckdb if engine == "duckdb" else psycopg).connect(source) as connection:
            connection.execute(script)
        policy = policy_for(source, tables)
        policy["datasets"]["data"] |= dataset
        return open_site(policy)

    return site_of


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        ({"u": {"person": "p"}}, "no table `u`. It has: t"),
        ({"t": {"person": "q"}}, "Table `t` has no column `q`"),
        ({"t": {"person": "p", "columns": {"y": DIGIT}}}, "Table `t` has no column `y`"),
        (
            {"t": {"person": "p", "columns": {"x": DIGIT}}},
            "Table `t`, column `x` is integer in the policy",
        ),
    ],
)
def test_a_policy_that_does_not_match_names_the_table_and_column(site_of, tables, words):
    with pytest.raises(SetupError, match=f"Dataset `data`: .*{words}"):
        site_of("CREATE TABLE t (p INT, x TEXT)", tables)


def test_columns_that_are_not_listed_do_not_exist(site_of):
    site = site_of(
        "CREATE TABLE t (p INT, x INT, secret INT)", {"t": {"person": "p", "columns": {"x": DIGIT}}}
    )
    assert [column.name for column in site.ask("SELECT * FROM t LIMIT 0").columns] == ["p", "x"]
    with pytest.raises(QueryRefused, match=r"no column `secret`.* is: p, x\.$"):
        site.ask("SELECT count(secret) FROM t")


def test_stored_types_keep_their_meaning(site_of):
    script = """
        CREATE SCHEMA "Shop"; CREATE TYPE mood AS ENUM ('up', 'down');
        CREATE TABLE "Shop"."Odd ""name" (
            p UUID, price DECIMAL(8, 2), big DECIMAL(30, 0), m mood, z TIMESTAMPTZ, "it's" INT2);
        INSERT INTO "Shop"."Odd ""name" VALUES
            ('00000000-0000-0000-0000-000000000001', 0.30, 5, 'up', '2024-01-01 00:30+02', 32767),
            ('00000000-0000-0000-0000-000000000002', 0.70, 1e25, 'up', '2024-01-01', 32767)"""
    columns = {
        "price": {"type": "numeric", "bounds": [0, 1]},
        "big": DIGIT,
        "m": {"type": "text", "values": ["up", "down"]},
        "z": {"type": "timestamp"},
        "it's": {"type": "integer"},
    }
    site = site_of(script, {'Odd "name': {"person": "p", "columns": columns}}, schema="Shop")
    sql = """SELECT sum(floor(price / 0.1)), sum(price), count(big),
             count(*) FILTER (WHERE m = 'up'),
             count(*) FILTER (WHERE z AT TIME ZONE 'Europe/Oslo' < '2024-01-01 01:00'),
             count("it's" * "it's" * "it's") FROM "Odd ""name" """
    assert site.rows(sql) == [[10, 1, 1, 2, 1, 2]]


def test_a_collation_neither_merges_keys_nor_splits_people(site_of):
    blind = """CREATE COLLATION nocase (
        provider = icu, locale = 'und-u-ks-level2', deterministic = false);"""
    table = """CREATE TABLE t (p INT, x TEXT COLLATE nocase);
        INSERT INTO t SELECT i, CASE WHEN i = 1 THEN 'FLU' ELSE 'flu' END
        FROM generate_series(1, 9) g(i)"""
    script = {"duckdb": table, "postgres": blind + table}
    site = site_of(script, {"t": {"person": "p", "columns": {"x": {"type": "text"}}}})
    assert site.rows("SELECT x, count(*) FROM t WHERE x LIKE '%' GROUP BY x") == [["flu", 8]]
    with pytest.raises(SetupError, match="one person could pass for several"):
        site_of(script, {"t": {"person": "x"}})


GAPS = """CREATE TABLE t (p INT, x INT);
          INSERT INTO t VALUES (1, 1), (1, 1), (NULL, 2), (NULL, 2), (2, 50), (3, NULL)"""


def test_unlisted_values_stay_in_totals_and_are_clamped_in_sums(site_of):
    site = site_of(GAPS, {"t": {"person": "p", "columns": {"x": DIGIT}}})
    answer = site.ask("SELECT x, count(*), sum(x) FROM t GROUP BY x HAVING count(*) > 0")
    assert answer.rows == [[1, 2, 2], [None, 2, 9]]
    for words in ("under 0 or over 9", "unlisted values share", "no person are left out"):
        assert words in " ".join(answer.notes)
    assert site.rows("SELECT count(*), sum(x) FROM t WHERE x > 20") == [[1, 9]]


@pytest.mark.parametrize(
    ("whose", "count"),
    [
        ({"person": "p", "rows_without_person": "own_person", "max_rows": 1}, 5),
        ({"person_per_row": True}, 6),
    ],
)
def test_rows_can_be_their_own_people_but_are_then_read_once(site_of, whose, count):
    site = site_of(GAPS, {"t": whose | {"columns": {"x": DIGIT}}})
    answer = site.ask("SELECT count(*) FROM t")
    assert answer.rows == [[count]] and "left out" not in " ".join(answer.notes)
    with pytest.raises(QueryRefused, match="read twice"):
        site.ask("SELECT count(*) FROM (SELECT x FROM t UNION ALL SELECT x FROM t) u")


def test_a_person_is_reached_through_foreign_keys(site_of):
    script = """
        CREATE TABLE orders (id INT, customer INT);
        INSERT INTO orders VALUES (1, 1), (2, 1), (3, 2), (4, NULL);
        CREATE TABLE lines (id INT, order_id INT);
        INSERT INTO lines VALUES (1, 1), (2, 2), (3, 3), (4, 4), (5, 9);
        CREATE TABLE parts (line INT); INSERT INTO parts VALUES (1), (2), (3), (4), (5)"""
    tables = {
        "orders": {"person": "customer"},
        "lines": {"person_through": {"column": "order_id", "table": "orders", "key": "id"}},
        "parts": {
            "person_through": {"column": "line", "table": "lines", "key": "id"},
            "max_rows": 1,
        },
    }
    site = site_of(script, tables)
    joined = "SELECT count(*), count(DISTINCT customer) FROM lines JOIN orders o ON o.id = order_id"
    assert site.rows(joined) == [[3, 2]]
    assert site.rows("SELECT count(*) FROM parts") == [[2]]  # customer 1's two count as one
    for unsafe in ("FROM lines JOIN orders USING (id)", "FROM lines GROUP BY order_id"):
        with pytest.raises(QueryRefused):
            site.ask(f"SELECT count(*) {unsafe}")


def test_a_key_that_is_not_unique_gives_a_row_to_one_person_or_none(site_of):
    script = """
        CREATE TABLE orders (id INT, customer INT);
        INSERT INTO orders VALUES (1, 1), (1, 1), (2, 2), (2, 3), (3, 4), (3, NULL);
        CREATE TABLE lines (id INT, order_id INT);
        INSERT INTO lines VALUES (1, 1), (2, 2), (3, 3), (2, 3);
        CREATE TABLE parts (line INT); INSERT INTO parts VALUES (1), (2), (3)"""
    tables = {
        "orders": {"person": "customer"},
        "lines": {"person_through": {"column": "order_id", "table": "orders", "key": "id"}},
        "parts": {"person_through": {"column": "line", "table": "lines", "key": "id"}},
    }
    site = site_of(script, tables)
    for table, key in (("lines", "order_id"), ("parts", "line")):
        counts = ", ".join(f"count(*) FILTER (WHERE {key} = {at})" for at in (1, 2, 3))
        assert site.rows(f"SELECT {counts} FROM {table}") == [[1, 0, 2 if table == "lines" else 1]]


@pytest.mark.parametrize("kind", ["INT", "TEXT"])
def test_a_foreign_key_leads_to_the_same_person_where_some_rows_are_their_own(site_of, kind):
    script = f"""
        CREATE TABLE orders (id INT, customer {kind}); INSERT INTO orders VALUES (1, '7'), (2, '8');
        CREATE TABLE lines (order_id INT); INSERT INTO lines VALUES (1), (1), (2);
        CREATE TABLE clicks (customer {kind})"""
    link = {"column": "order_id", "table": "orders", "key": "id"}
    tables = {
        "orders": {"person": "customer", "max_rows": 1},
        "lines": {"person_through": link, "max_rows": 2},
        "clicks": {"person": "customer", "rows_without_person": "own_person"},
    }
    site = site_of(script, tables)
    assert site.rows("SELECT count(*) FROM lines JOIN orders ON id = order_id") == [[3]]
    both = "SELECT id FROM orders UNION ALL SELECT order_id FROM lines"
    assert site.rows(f"SELECT count(*) FROM (SELECT DISTINCT id FROM ({both}) b) d") == [[2]]


def test_person_columns_of_different_types_do_not_join(site_of):
    site = site_of(
        "CREATE TABLE a (p INT); CREATE TABLE b (p FLOAT8)",
        {"a": {"person": "p"}, "b": {"person": "p"}},
    )
    with pytest.raises(QueryRefused, match="of the same type"):
        site.ask("SELECT count(*) FROM a JOIN b USING (p)")


@pytest.mark.parametrize("snapshot", [False, True])
def test_listed_text_is_found_where_its_accents_are_stored_apart(
    on_engine, open_site, tmp_path, snapshot
):
    composed, apart = "Malm\u00f6", "Malmo\u0308"
    with duckdb.connect(tmp_path / "towns.duckdb") as database:
        database.execute(
            f"""CREATE TABLE t AS FROM (VALUES (1, '{composed}'), (2, '{apart}'), (3, 'Lund'))
                v(id, town);
                CREATE TABLE towns AS SELECT '{apart}' AS name, 'coast' AS place"""
        )
    columns = {"town": {"type": "text", "values": [composed]}}
    tables = {"t": {"person": "id", "columns": columns}, "towns": {"public": True}}
    policy = policy_for(on_engine(tmp_path / "towns.duckdb"), tables)
    policy["datasets"]["data"]["snapshot"] = snapshot
    site = open_site(policy)
    assert site.rows("SELECT town, count(*) FROM t GROUP BY 1") == [[composed, 2], [None, 1]]
    assert site.rows(f"SELECT count(*) FROM t WHERE town = '{composed}'", fresh=True) == [[2]]
    assert site.rows("SELECT count(*) FROM t JOIN towns ON town = name") == [[2]]
