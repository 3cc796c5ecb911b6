"""Real Superset draws a dashboard through the wire door. Run it with `make test-superset`.

Its name keeps it out of `make test`, since it takes minutes and needs Superset and Chromium.
"""

import json
import re
import subprocess
from contextlib import closing
from pathlib import Path

import duckdb
import pytest
import yaml

from epsiledger.cli.sample.clinic import write_clinic
from tests.superset.dashboard import BUDGET_CHART, CHARTS, add_dashboard, add_datasets
from tests.superset.server import PROGRAMS, USER, Superset
from tests.support.gateways import Served

SCREENSHOT = PROGRAMS.parents[1] / "superset-dashboard.png"


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    """The sample clinic with its own budgets, at a price that makes small groups readable."""
    policy = write_clinic(tmp_path_factory.mktemp("clinic"))
    dearer = yaml.safe_load(policy.read_text())
    dearer["datasets"]["clinic"]["query"]["epsilon"] = 0.25
    policy.write_text(yaml.safe_dump(dearer))
    served = Served(policy, ("--state", policy.with_name("state")), "--pg-port", "0")
    yield served
    served.kill()


@pytest.fixture(scope="module")
def superset(tmp_path_factory):
    with closing(Superset(tmp_path_factory.mktemp("superset"))) as started:
        started.log_in()
        yield started


@pytest.fixture(scope="module")
def database(superset, gateway):
    address = re.search(r"postgresql://(\S+)", gateway.banner)[1]
    uri = f"postgresql://ana:{gateway.token('ana')}@{address}/clinic"
    settings = {"database_name": "clinic", "sqlalchemy_uri": uri}
    superset.call("POST", "database/test_connection/", **settings)
    return superset.call("POST", "database/", **settings)["id"]


@pytest.fixture(scope="module")
def datasets(superset, database):
    return add_datasets(superset, database)


def entries(gateway):
    page = gateway.call("GET", "/v1/audit/entries", "cora").json()
    assert page["next"] is None
    return page["entries"]


def browse(superset, dashboard, charts, **orders):
    orders |= {"url": superset.url, "user": USER, "password": superset.password}
    browser = subprocess.run(
        [PROGRAMS / "python", Path(__file__).with_name("browser.py")],
        input=json.dumps(orders | {"dashboard": dashboard, "charts": len(charts)}),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return json.loads(browser.stdout)


def load(superset, dashboard, charts, **orders):
    """The rows that each chart got last. None may show an error, or come from a cache."""
    seen = browse(superset, dashboard, charts, **orders)
    assert seen["errors"] == []
    rows = {}
    for reply in seen["replies"]:
        assert reply["status"] == 200, reply["body"]
        result = reply["body"]["result"][0]
        assert result["data"] and not result["is_cached"]
        rows[reply["request"]["form_data"].get("slice_id")] = result["data"]
    return {name: rows[chart] for name, chart in charts.items()}


def true_visits(gateway, condition="true"):
    with duckdb.connect(gateway.policy_path.with_name("clinic.duckdb"), read_only=True) as source:
        return source.execute(f"SELECT count(*) FROM visits WHERE {condition}").fetchone()[0]


def test_a_dashboard_is_paid_for_once(superset, gateway, datasets):
    dashboard, charts = add_dashboard(superset, datasets, CHARTS)
    assert entries(gateway) == [], "connecting and finding the datasets' columns are free"

    first = load(superset, dashboard, charts)
    paid = entries(gateway)
    assert len(paid) == len(CHARTS) - 1, "each chart but the budget's pays once"
    assert first["Visits"][0]["Visits"] == pytest.approx(true_visits(gateway), rel=0.05)
    months = first["Visits a month, with 95% interval"]
    assert len(months) == 24
    assert all(month["Low"] < month["Visits"] < month["High"] for month in months)

    second = load(superset, dashboard, charts, screenshot=str(SCREENSHOT))
    assert entries(gateway) == paid
    assert second | {BUDGET_CHART: None} == first | {BUDGET_CHART: None}
    accounts = gateway.call("GET", "/v1/budget").json()["accounts"]
    assert second[BUDGET_CHART] == [{"Left": min(each["queries_left"] for each in accounts)}]

    filtered = load(superset, dashboard, charts, region="centre")
    in_centre = true_visits(gateway, "region = 'centre'")
    assert filtered["Visits"][0]["Visits"] == pytest.approx(in_centre, rel=0.1)
    bought = [" ".join(entry["query"].split()) for entry in entries(gateway)[len(paid) :]]
    assert not any(sql.startswith("SELECT region") for sql in bought), "those two are slices"
    # The total is a roll-up too, unless the bound that was drawn puts it past the tolerance.
    assert sum(not sql.startswith("SELECT COUNT(*)") for sql in bought) == len(paid) - 3
    assert len(bought) <= len(paid) - 2


def test_a_refused_chart_shows_why(superset, datasets):
    rows = ("visits", "table", {"query_mode": "raw", "all_columns": ["age", "cost"]})
    (error,) = browse(superset, *add_dashboard(superset, datasets, {"Rows": rows}))["errors"]
    assert "aggregate" in error.lower()


def test_sql_lab_browses_the_schema_and_explains_a_refusal(superset, database):
    tables = superset.call("GET", f"database/{database}/tables/?q=(schema_name:public)")["result"]
    assert {table["value"] for table in tables} == {"visits", "patients", "regions"}
    path = f"database/{database}/table_metadata/?schema=public&name=visits"
    comments = {each["name"]: each["comment"] for each in superset.call("GET", path)["columns"]}
    assert comments["age"] == "From 0 to 100."

    def execute(sql):
        return superset.send("POST", "sqllab/execute/", database_id=database, sql=sql).json()

    assert len(execute("SELECT * FROM epsiledger.budget")["data"]) == 2
    assert "aggregate" in execute("SELECT * FROM visits")["errors"][0]["message"].lower()
