"""Five queries on a million clinic visits: time and error through HTTP, beside Qrlew and DuckDB.

Each is at epsilon 1 and delta 1e-6, fresh, with the ledger on. The three take turns, run by run.
A time is the fastest run. An error is the median of |answer - truth| / truth over cells and runs,
with a missing key counting 100%.
"""

import json
import re
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import duckdb

from benchmarks.harness import gateway, peer, peer_python
from epsiledger.cli.sample.clinic import RARE_DIAGNOSIS, write_clinic

RUNS = 15
QUERIES = {
    "q1": "SELECT COUNT(*) AS n FROM visits",
    "q2": "SELECT SUM(cost) AS s FROM visits WHERE insured",
    "q3": "SELECT region, COUNT(*) AS n, AVG(cost) AS a FROM visits GROUP BY region",
    "q4": "SELECT date_trunc('month', visited_at) AS m, SUM(cost) AS s FROM visits GROUP BY 1",
    "q5": "SELECT diagnosis, COUNT(*) AS n FROM visits GROUP BY diagnosis",
}


def with_room(policy):
    """The sample policy in the peers' currency, with budget for every run."""
    text = policy.read_text().replace("epsilon: 3, delta: 1.0e-6", "epsilon: 1000, delta: 0.01")
    text = text.replace("composition: gdp", "composition: basic").replace(", epsilon: 2}", "}")
    policy.write_text(text)
    return policy


def by_key(sql, rows):
    """Aggregates by their group, with a month spelled as 202401 whoever gave it."""
    if "GROUP BY" not in sql:
        return {None: rows[0]}
    return {re.sub(r"^(\d{4})-(\d\d).*", r"\1\2", str(key)): values for key, *values in rows}


def median_errors(truth, answers):
    """One for each aggregate."""

    def error(answer, key, column):
        value = answer[key][column] if key in answer else None
        return 1.0 if value is None else abs(value - truth[key][column]) / truth[key][column]

    columns = range(len(next(iter(truth.values()))))
    return [
        statistics.median(error(answer, key, column) for answer in answers for key in truth)
        for column in columns
    ]


def timed(call):
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def measure(name, sql, database, client, ask_qrlew):
    request = {"sql": sql, "epsilon": 1.0, "delta": 1e-6}

    def ask(fresh):
        return client.post("/v1/query", json=request | {"fresh": fresh}).raise_for_status().json()

    seconds, answers, intervals = defaultdict(list), defaultdict(list), []
    for _ in range(RUNS):
        plain, true_rows = timed(lambda: database.execute(sql).fetchall())
        ours, answer = timed(lambda: ask(fresh=True))
        replay, _ = timed(lambda: ask(fresh=False))
        qrlew = ask_qrlew(sql)
        for who, took in {"": ours, "replay_": replay, "duckdb_": plain}.items():
            seconds[who].append(took)
        seconds["qrlew_"].append(qrlew["seconds"])
        answers[""].append(by_key(sql, answer["rows"]))
        answers["qrlew_"].append(by_key(sql, qrlew["rows"]))
        pairs = zip(answer["rows"], answer["intervals"], strict=True)
        intervals.append(
            by_key(
                sql, [[ends or cell for cell, ends in zip(*pair, strict=True)] for pair in pairs]
            )
        )

    truth = by_key(sql, true_rows)
    truth.pop(RARE_DIAGNOSIS, None)
    figures = {f"{name}_{who}seconds": min(times) for who, times in seconds.items()}
    figures[f"{name}_first_seconds"] = seconds[""][0]
    figures[f"{name}_over_qrlew"] = min(seconds["qrlew_"]) / min(seconds[""])
    for who, given in answers.items():
        for suffix, error in zip(("", "_avg"), median_errors(truth, given), strict=False):
            figures[f"{name}{suffix}_{who}error"] = error
    covered = [
        ends[0] <= true <= ends[1]
        for run in intervals
        for key in truth.keys() & run.keys()
        for true, ends in zip(truth[key], run[key], strict=True)
        if ends
    ]
    figures[f"{name}_coverage"] = statistics.fmean(covered)
    return figures


def main():
    qrlew_python = peer_python("qrlew", "pyqrlew==0.9.27", f"duckdb=={duckdb.__version__}")
    figures = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        policy, warehouse = with_room(write_clinic(folder)), folder / "clinic.duckdb"
        with (
            duckdb.connect(warehouse, read_only=True) as database,
            gateway(policy, folder / "state", "ana") as client,
            peer(qrlew_python, "qrlew_on_duckdb.py", warehouse) as ask_qrlew,
        ):
            for query, sql in QUERIES.items():
                own = measure(query, sql, database, client, ask_qrlew)
                print(*(f"{key}={value:.3g}" for key, value in own.items()), flush=True)
                figures |= own
    ratios = [figures[f"{query}_over_qrlew"] for query in QUERIES]
    figures |= {"over_qrlew": statistics.geometric_mean(ratios), "least_over_qrlew": min(ratios)}
    print(json.dumps({key: float(f"{value:.4g}") for key, value in figures.items()}))


if __name__ == "__main__":
    main()
