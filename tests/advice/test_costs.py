"""Estimates, against the bytes that real jobs send and the queries that a real ledger admits."""

import json
import random
import subprocess
import sys

import duckdb
import pytest

from epsiledger.errors import BudgetSpent
from epsiledger.gateway.advice.spending import Wish, what_it_buys
from epsiledger.gateway.advice.traffic import traffic_of
from epsiledger.gateway.advice.workloads import Workload
from tests.support.gateways import Site, policy_for, run
from tests.support.jobs import trial_of

IDS, VALUES = 3000, 2000
COLUMNS = {
    "id": {"type": "integer", "bounds": [1, IDS]},
    "x": {"type": "integer", "bounds": [0, 100]},
    "cell": {"type": "integer", "bounds": [1, VALUES]},
    "is_odd": {"type": "boolean"},
}
ROWS = f"SELECT i AS id, i % 100 AS x, i AS cell, i % 2 = 1 AS is_odd FROM range(1, {IDS + 1}) t(i)"
DATASET = {
    "rows": {"t": ROWS},
    "tables": {"t": {"person": "id", "max_rows": 1, "columns": COLUMNS}},
}
TWO = {"a": "a_rows", "b": "b_rows"}
THREE, DEALT = TWO | {"c": "c_rows"}, TWO | {"dealer": None}
GROUPED = f"SELECT cell, COUNT(*) FROM t WHERE cell BETWEEN 1 AND {VALUES} GROUP BY cell"


@pytest.fixture(scope="module")
def trial():
    roomy = {"people": {"budget": {"epsilon": 1000, "delta": 1e-5}}}
    data = {"datasets": dict.fromkeys(THREE.values(), DATASET), "populations": roomy}
    with trial_of({"parties": THREE | DEALT, "try": data}) as started:
        yield started


@pytest.mark.parametrize(
    ("load", "spec"),
    [
        (
            {"work": "sum", "values": VALUES, "parties": 3},
            {"kind": "aggregate", "parties": THREE, "sql": GROUPED},
        ),
        ({"work": "products", "ids": IDS}, {"kind": "inner-product", "parties": DEALT}),
        (
            {"work": "intersection", "ids": IDS, "parties": 3},
            {"kind": "intersection", "parties": THREE, "exact": True, "epsilon": None},
        ),
        (
            {"work": "overlap", "ids": IDS, "method": "ecdh"},
            {"kind": "intersection-size", "parties": TWO},
        ),
        (
            {"work": "overlap-sum", "ids": IDS},
            {"kind": "intersection-sum", "parties": DEALT, "values_from": "a", "column": "x"},
        ),
    ],
    ids=lambda each: each.get("work", ""),
)
def test_traffic_is_what_a_job_sends(trial, load, spec):
    sent = trial.run({"sql": "SELECT x FROM t", "epsilon": 1} | spec).bytes
    assert traffic_of(Workload(**load)).bytes == pytest.approx(sent, rel=0.05)


def test_traffic_is_what_training_sends(trial):
    spec = {"kind": "train", "parties": THREE | DEALT, "epsilon": 1, "rounds": 5}
    spec |= {"sql": "SELECT x, is_odd FROM t", "label": "is_odd"}
    spec["model"] = {"type": "mlp", "hidden": [140, 140]}
    weights = trial.client().estimate(spec).terms.figures["weights"]
    estimate = traffic_of(Workload(model_mb=weights * 4e-6, rounds=5, clients=3))
    scored = 3 * 4 * weights  # the last model goes out once more
    assert estimate.bytes + scored == pytest.approx(trial.run(spec).bytes, rel=0.05)


def test_twenty_terabytes_without_importing_the_gateway():
    options = ["--model-mb", "100", "--rounds", "1000", "--clients", "100", "--json"]
    command = [sys.executable, "-X", "importtime", "-m", "epsiledger", "advise", "traffic"]
    done = subprocess.run([*command, *options], capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["bytes"] == 20 * 10**12
    assert not {"numpy", "sqlglot", "duckdb", "fastapi"} & set(done.stderr.split())


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("traffic --model-mb nan --rounds 1 --clients 1", "--model-mb"),
        ("traffic sum --values 5 --rounds 2", "--rounds: `sum` has no use for it"),
        ("traffic --rounds 2", "--model-mb, --clients: `training` needs it"),
        ("budget --epsilon 1 --price 1 --error 1", "at most one"),
        ("attack --budget nan", "--budget"),
        ("--json budget --epsilon 1", "after `budget`"),
    ],
)
def test_bad_options_are_named(arguments, words):
    done = run("advise", *arguments.split())
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize(
    "wished",
    [
        {"composition": "basic", "price": 0.1},
        {"composition": "advanced", "queries": 12},
        {"composition": "gdp", "error": 14},
        {"composition": "gdp", "mechanism": "laplace", "queries": 9},
    ],
)
def test_a_ledger_admits_so_many_queries_at_that_error(wished, tmp_path):
    wish = Wish(epsilon=1, delta=0.01, **wished)
    (bought,) = what_it_buys(wish).purchases
    with duckdb.connect(tmp_path / "t.duckdb") as database:
        database.execute(f"CREATE TABLE t AS {ROWS}")
    tables, mode = DATASET["tables"], wished["composition"]
    site = Site(policy_for(tmp_path / "t.duckdb", tables, budget=1, composition=mode), tmp_path)
    asked = {"epsilon": bought.epsilon, "mechanism": wish.mechanism, "fresh": True}
    assert bought.queries > 1
    for _ in range(bought.queries):
        answer = site.ask("SELECT COUNT(*) FROM t", **asked)
        low, high = answer.intervals[0][0]
        assert (high - low) / 2 == pytest.approx(bought.error, abs=1)
        assert answer.charge.mechanism == bought.mechanism
    with pytest.raises(BudgetSpent):
        site.ask("SELECT COUNT(*) FROM t", **asked)
    site.close()


def test_the_price_found_meets_the_wish_and_is_the_best():
    draw = random.Random(1)
    for _ in range(40):
        limit = {"epsilon": 10 ** draw.uniform(-2, 2), "delta": 10 ** draw.uniform(-12, -2)}
        limit["composition"] = draw.choice(["basic", "advanced", "gdp"])

        def bought(limit=limit, **wished):
            return what_it_buys(Wish(**limit, **wished)).purchases[0]

        queries, error = draw.randint(1, 5000), 10 ** draw.uniform(0, 4)
        found = bought(queries=queries)
        assert bought(price=found.epsilon * 1.002).queries < queries <= found.queries
        found = bought(error=error)
        assert found.error <= error < bought(price=found.epsilon * 0.998).error


def test_it_says_when_a_budget_does_not_buy_that():
    for wished in ({"price": 2}, {"mechanism": "gaussian", "queries": 20_000}):
        spending = what_it_buys(Wish(epsilon=1, composition="basic", **wished))
        assert spending.notes[0] == "The budget does not buy that."
