"""Public data sets, each from `init` to answers to a refusal."""

import duckdb
import pytest
import yaml

from tests.support.comparing import assert_same_rows, plain_rows
from tests.support.gateways import policy_for, run

PUMS = (
    "pid",
    {"income": [0, 500_000], "age": [0, 100], "married": [0, 1]},
    [
        "SELECT count(*), count(DISTINCT pid), count(age), sum(income), avg(age) FROM {}",
        "SELECT age / 10 * 10, married, count(*), avg(income) FROM {} GROUP BY 1, 2",
        "SELECT sex, count(*) FROM {} WHERE educ > 8 GROUP BY sex",
    ],
)
RETAIL = (
    "CustomerID",
    {
        "Quantity": [-100_000, 100_000],
        "UnitPrice": [-20_000, 40_000],
        "InvoiceDate": ["2010-12-01", "2012-01-01"],
    },
    [
        'SELECT count(*), sum("Quantity"), avg("UnitPrice") FROM {}',
        """SELECT date_trunc('month', "InvoiceDate"), sum("Quantity" * "UnitPrice")
           FROM {} GROUP BY 1""",
        """SELECT "Country", sum("Quantity") FROM {}
           WHERE "Quantity" < 0 AND "Country" IN ('France', 'Spain') GROUP BY 1""",
    ],
)
FILES = {
    "pums/PUMS_dup.csv": PUMS,
    "pums/PUMS_null.csv": PUMS,
    "online_retail/online_retail.csv.gz": RETAIL,
}


@pytest.mark.parametrize("file", FILES)
def test_from_init_to_a_refusal_that_outlives_a_restart(shared, serve, file):
    draft = run(
        "init", shared / "data" / file, "--person", FILES[file][0].lower(), check=True
    ).stdout
    ((table, _),) = next(iter(yaml.safe_load(draft)["datasets"].values()))["tables"].items()
    served, sql = serve(draft), f"SELECT count(*) FROM {table}"
    statuses = [served.query(sql, "analyst", fresh=True).status_code for _ in range(13)]
    assert statuses == [200] * 12 + [403]
    served.kill()
    served.start()
    assert served.query(sql, "analyst", fresh=True).json()["code"] == "budget_spent"
    assert served.query(sql, "analyst").json()["charge"] is None


@pytest.mark.parametrize("file", FILES)
def test_answers_match_plain_sql_on_both_engines(shared, postgres, open_site, tmp_path, file):
    (person, bounds, queries), path = FILES[file], shared / "data" / file
    draft = yaml.safe_load(run("init", path, "--person", person, check=True).stdout)
    tables = next(iter(draft["datasets"].values()))["tables"]
    ((name, table),) = tables.items()
    table["max_rows"] = 10_000
    for column, ends in bounds.items():
        table["columns"][column]["bounds"] = ends
    with duckdb.connect(tmp_path / "copy.duckdb") as database:
        types = {
            column: "BIGINT"
            for column, each in table["columns"].items()
            if each["type"] == "integer"
        }
        database.execute(
            f'CREATE TABLE "{name}" AS FROM read_csv(?, sample_size = -1, types = {types})',
            [str(path)],
        )
    url = postgres.copy_of(tmp_path / "copy.duckdb")
    with_person = f'(SELECT * FROM "{name}" WHERE "{person}" IS NOT NULL) AS t'
    for source in (path, url):
        site = open_site(policy_for(source, tables))
        for sql in queries:
            answer = site.ask(sql.format(f'"{name}"'), mechanism="laplace")
            assert_same_rows(answer, plain_rows(url, sql.format(with_person)))


@pytest.mark.parametrize(
    ("file", "label", "counts"),
    [
        ("adult.data.gz", ">50K", [32561, 30725, 7841]),
        ("adult.test.gz", ">50K.", [16281, 15318, 3846]),
    ],
)
def test_the_census_file_is_read_as_it_was_published(shared, open_site, file, label, counts):
    path = shared / "data" / "adult" / file
    draft = yaml.safe_load(run("init", path, "--person-per-row", check=True).stdout)
    table = draft["datasets"]["adult"]["tables"]["adult"]
    columns = table["columns"]
    assert len(columns) == 15 and columns["column1"] == {"type": "integer", "position": 1}
    table["columns"] = {"work": columns["column2"] | {"missing": ["?"]}, "pay": columns["column15"]}
    sql = f"SELECT count(*), count(work), count(*) FILTER (WHERE pay = '{label}') FROM adult"
    assert open_site(policy_for(path, {"adult": table})).rows(sql) == [counts]
