import csv
import io
import json
import os
import re
import signal
import subprocess
import sys

import httpx
import pytest
import yaml

from epsiledger.cli.drafting import _source
from epsiledger.gateway.advice.spending import Wish
from epsiledger.mechanisms.fixed_steps import Steps, price_steps
from epsiledger.policy.parse import parse_policy
from tests.support.gateways import EPSILEDGER, clinic_policy, run

ROWS = "Who,Town,Spend,Seen\n" + "".join(
    f"id{n},=Secretville,{n}731.5,2031-07-19\n" for n in range(300)
)


@pytest.fixture
def people(tmp_path):
    (tmp_path / "my people.csv").write_text(ROWS)
    return tmp_path / "my people.csv"


def test_init_copies_names_and_types_and_no_value(people):
    draft = run("init", people, "--person", "who", check=True).stdout
    table = yaml.safe_load(draft)["datasets"]["my_people"]["tables"]["my people"]
    types = {"Who": "text", "Town": "text", "Spend": "real", "Seen": "date"}
    assert (table["person"], table["columns"]) == (
        "Who",
        {n: {"type": t} for n, t in types.items()},
    )
    assert not re.search("Secretville|731|2031|id1", draft.replace(str(people), ""))


def test_a_draft_suits_ten_million_people_and_buys_what_the_advisor_says(people):
    draft = run("init", people, "--person", "who", check=True).stdout
    policy = parse_policy(draft.replace("# size: 100000", "size: 10000000"))
    (population,) = policy.populations.values()
    assert population.size == 10**7 and not policy.warnings()
    budget = population.budget_of(population.budget.epsilon)
    assert budget == Wish(epsilon=3).budget
    sampled = price_steps(budget, 1, None, Steps(count=100, rate=0.01))
    assert sampled.price.curve is not None


def test_init_makes_no_table_public_and_keeps_passwords_out(clinic_url):
    url = clinic_url.replace("postgres@", "postgres:hunter2@")
    draft = run("init", url, "--person", "patient_id", check=True).stdout
    (dataset,) = yaml.safe_load(draft)["datasets"].values()
    assert (
        sorted(dataset["tables"]) == ["patients", "visits"] and "# regions: {public: true}" in draft
    )
    assert "hunter2" not in draft and dataset["source"] == "${EPSILEDGER_SOURCE}"


def test_a_newcomer_gets_from_a_csv_to_answers(people, serve):
    served = serve(run("init", people, "--person-per-row", check=True).stdout)
    sql = 'SELECT town, count(*) AS n FROM "my people" GROUP BY 1'
    table = served.run("query", sql, user="analyst", check=True).stdout
    assert "95% interval" in table and "=Secretville" in table and "Charged epsilon 1" in table

    answer = json.loads(served.run("query", "-", "--json", user="analyst", input=sql).stdout)
    sheet = csv.reader(io.StringIO(served.run("query", sql, "--csv", user="analyst").stdout))
    numbers = map(str, [answer["rows"][0][1], *answer["intervals"][0][1]])
    assert list(sheet) == [["Town", "n", "n_low", "n_high"], ["'=Secretville", *numbers]]

    refused = served.run("query", 'SELECT sum(spend) FROM "my people"', user="analyst")
    assert refused.returncode == 1 and "add `bounds: [low, high]`" in refused.stderr
    assert "would be free" in served.run("query", sql, "--estimate", user="analyst").stdout
    run("refresh", "my people", *served.where, check=True)
    assert "would cost" in served.run("query", sql, "--estimate", user="analyst").stdout
    environment = {"EPSILEDGER_URL": served.url, "EPSILEDGER_TOKEN": served.token("analyst")}
    assert "population my people rows" in run("budget", env=os.environ | environment).stdout


def test_faults_are_one_clear_line(people, tmp_path, clinic_file, serve):
    policy = clinic_policy(clinic_file, unlimited=True)
    served = serve(policy)
    assert "is weak" in served.log_path.read_text()
    policy["datasets"]["clinic"]["tables"]["visits"]["columns"]["weight"] = {"type": "real"}
    (tmp_path / "wrong.yaml").write_text(yaml.safe_dump(policy))
    faults = {
        (
            "serve",
            tmp_path / "wrong.yaml",
            *served.where,
            "--port",
            0,
        ): "`visits` has no column `weight`",
        (
            "serve",
            served.policy_path,
            *served.where,
            "--port",
            served.url.rsplit(":")[2],
        ): "another port",
        ("token", "nobody", *served.where): "Its users are: ana, ben, cora",
        ("audit", "verify", "--state", tmp_path / "elsewhere"): "There is no ledger",
        ("init", people, "--person", "name"): "There are: Who, Town",
        ("init", tmp_path / "missing.csv", "--person", "id"): "does not exist",
        ("query", "SELECT 1", "--url", served.url, "--token", "wrong"): "unauthenticated",
    }
    for arguments, words in faults.items():
        result = run(*arguments)
        assert (result.returncode, result.stdout) == (1, "")
        assert words in result.stderr and "Traceback" not in result.stderr


def test_the_demo_shows_answers_a_replay_and_a_refusal_and_stays_up(tmp_path):
    command = [*EPSILEDGER, "demo"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=tmp_path) as demo:
        try:
            shown = ""
            while "/docs" not in shown and (line := demo.stdout.readline()):
                shown += line
            assert all(
                words in shown for words in ("Charged epsilon", "Free, as of", "budget_spent")
            )
            assert httpx.get(re.search(r"URL=(\S+)", shown)[1] + "/healthz").status_code == 200
        finally:
            demo.send_signal(signal.SIGTERM)
    assert demo.returncode == 0 and list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("url", ["sc://spark/;token=s3cret", "trino://a@b/c?access_token=s3cret"])
def test_a_draft_names_a_variable_for_a_url_with_a_token(url):
    assert "s3cret" not in _source(url) and "${" in _source(url)


@pytest.mark.parametrize("command", [("audit", "export"), ("policy", "show")])
def test_a_named_gateway_is_never_swapped_for_the_ledger_at_hand(command, tmp_path):
    ran = run(*command, "--url", "http://127.0.0.1:0", "--token", "", cwd=tmp_path)
    assert "Set EPSILEDGER_TOKEN" in ran.stderr


@pytest.mark.parametrize(
    ("module", "unneeded"),
    [
        ("main", {"duckdb", "fastapi", "numpy", "sqlalchemy", "sqlglot"}),
        ("audit_sources", {"numpy", "sqlalchemy"}),
        ("issuing", {"duckdb", "fastapi", "sqlglot"}),
        ("verifying", {"duckdb", "fastapi", "reportlab", "sqlglot"}),
        ("owner_desk", {"fastapi", "reportlab", "uvicorn"}),
        ("policy_checking", {"fastapi", "reportlab", "uvicorn"}),
        ("serve", {"tenseal", "torch"}),
    ],
)
def test_a_command_loads_only_what_it_needs(module, unneeded):
    script = f"import sys, epsiledger.cli.{module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert unneeded.isdisjoint(loaded)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (("query", "--jsn", "SELECT 1"), "no option --jsn"),
        (("audit", "report", "-o", "report.xlsx"), "end the file's name in"),
    ],
)
def test_a_slip_is_named_before_anything_is_done(command, words, tmp_path):
    ran = run(*command, "--url", "http://127.0.0.1:0", cwd=tmp_path)
    assert (ran.returncode, words in ran.stderr) == (2, True), ran.stderr
