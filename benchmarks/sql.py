"""Five queries on the sample clinic, through HTTP with the ledger on, beside the peers.

Each is fresh, at epsilon 1 and delta 1e-6 in basic mode. Contenders take turns, run by run. A time
is the fastest run. An error is the median of |answer - truth| / truth over cells and runs, with a
missing key counting 100%.
"""

import re
import statistics
import tempfile
from collections import defaultdict
from contextlib import closing
from functools import partial
from pathlib import Path

import duckdb

from benchmarks.harness import gateway, peak_megabytes, peer, peer_python, report, timed
from epsiledger.cli.sample.clinic import RARE_DIAGNOSIS, write_clinic
from tests.support.gateways import clinic_policy
from tests.support.postgres import Postgres, find_programs

QUERIES = {
    "q1": "SELECT COUNT(*) AS n FROM visits",
    "q2": "SELECT SUM(cost) AS s FROM visits WHERE insured",
    "q3": "SELECT region, COUNT(*) AS n, AVG(cost) AS a FROM visits GROUP BY region",
    "q4": "SELECT date_trunc('month', visited_at) AS m, SUM(cost) AS s FROM visits GROUP BY 1",
    "q5": "SELECT diagnosis, COUNT(*) AS n FROM visits GROUP BY diagnosis",
}
# The least error of OpenDP, SmartNoise, Qrlew, PipelineDP and Tumult in each column, by this
# method, with 100 rows a patient declared.
BEST_PEER_ERRORS = {
    "q1": 0.0022,
    "q2": 0.0011,
    "q3": 0.002,
    "q3_avg": 0.044,
    "q4": 0.034,
    "q5": 0.04,
}
TIMED_RUNS = 15
SCORED_RUNS = {"q1": 301, "q2": 301, "q3": 101, "q4": 41, "q5": 21}  # few cells need many runs


def policy_on(source, **settings):
    """The sample policy in the peers' currency, with budget for every run."""
    policy = clinic_policy(source, unlimited=True)
    policy["populations"]["patients"]["composition"] = "basic"
    policy["datasets"]["clinic"] |= settings
    return policy


def ask(client, sql, fresh=True):
    request = {"sql": sql, "epsilon": 1.0, "delta": 1e-6, "fresh": fresh}
    return client.post("/v1/query", json=request).raise_for_status().json()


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


def coverage(sql, truth, answers):
    held = []
    for answer in answers:
        keyed = by_key(
            sql,
            [
                [row[0], *ends[1:]] if len(row) > 1 else ends
                for row, ends in zip(answer["rows"], answer["intervals"], strict=True)
            ],
        )
        cells = (
            pair
            for key in truth.keys() & keyed.keys()
            for pair in zip(truth[key], keyed[key], strict=True)
        )
        held += [ends[0] <= true <= ends[1] for true, ends in cells if ends]
    return statistics.fmean(held)


def fastest(contenders, runs):
    """Each contender gives the seconds that it took."""
    seconds = defaultdict(list)
    for _ in range(runs):
        for name, run in contenders.items():
            seconds[name].append(run())
    return {name: min(times) for name, times in seconds.items()}


def seconds_of(call, *arguments, **options):
    return lambda: timed(partial(call, *arguments, **options))[0]


def on_duckdb(name, sql, database, client, ask_qrlew):
    first, peer_rows = timed(partial(ask, client, sql))[0], []

    def qrlew():
        reply = ask_qrlew(sql)
        peer_rows.append(by_key(sql, reply["rows"]))
        return reply["seconds"]

    contenders = {
        "seconds": seconds_of(ask, client, sql),
        "first_replay_seconds": seconds_of(ask, client, sql, fresh=False),
        "replay_seconds": seconds_of(ask, client, sql, fresh=False),
        "duckdb_seconds": seconds_of(lambda: database.execute(sql).fetchall()),
        "qrlew_seconds": qrlew,
    }
    own = fastest(contenders, TIMED_RUNS) | {"first_seconds": first}
    own["over_qrlew"] = own["qrlew_seconds"] / own["seconds"]
    for replay in ("replay", "first_replay"):
        own[f"paid_over_{replay}"] = own["seconds"] / own[f"{replay}_seconds"]

    truth = by_key(sql, database.execute(sql).fetchall())
    truth.pop(RARE_DIAGNOSIS, None)
    answers = [ask(client, sql) for _ in range(SCORED_RUNS[name])]
    own["coverage"] = coverage(sql, truth, answers)
    for who, given in (
        ("", [by_key(sql, each["rows"]) for each in answers]),
        ("qrlew_", peer_rows),
    ):
        for column, error in zip(("", "avg_"), median_errors(truth, given), strict=False):
            own[f"{column}{who}error"] = error
    return own


def on_postgres(sql, pushed_down, snapshot, ask_smartnoise):
    contenders = {
        "postgres_seconds": seconds_of(ask, pushed_down, sql),
        "snapshot_seconds": seconds_of(ask, snapshot, sql),
        "smartnoise_seconds": lambda: ask_smartnoise(sql)["seconds"],
    }
    own = fastest(contenders, 4)
    for way in ("postgres", "snapshot"):
        own[f"{way}_over_smartnoise"] = own["smartnoise_seconds"] / own[f"{way}_seconds"]
    return own


def at_ten_times(small, large, small_url, large_url):
    """Time on DuckDB, and the gateway's memory with PostgreSQL as its source."""
    with gateway(policy_on(small)) as few, gateway(policy_on(large)) as many:
        times = [
            fastest({"few": seconds_of(ask, few, sql), "many": seconds_of(ask, many, sql)}, 5)
            for sql in QUERIES.values()
        ]
    ratios = [each["many"] / each["few"] for each in times]
    figures = {"time_at_10m_over_1m": statistics.geometric_mean(ratios)}
    figures["worst_time_at_10m_over_1m"] = max(ratios)
    for size, url in (("1m", small_url), ("10m", large_url)):
        with gateway(policy_on(url)) as client:
            for name in ("q3", "q5"):
                ask(client, QUERIES[name])
            figures[f"megabytes_at_{size}"] = peak_megabytes(client)
    return figures | {
        "memory_at_10m_over_1m": figures["megabytes_at_10m"] / figures["megabytes_at_1m"]
    }


def summary(figures):
    def over_queries(name):
        return [figures[f"{query}_{name}"] for query in QUERIES]

    ratios = (
        "over_qrlew",
        "postgres_over_smartnoise",
        "snapshot_over_smartnoise",
        "paid_over_replay",
        "paid_over_first_replay",
    )
    gains = [error / figures[f"{column}_error"] for column, error in BEST_PEER_ERRORS.items()]
    return {name: statistics.geometric_mean(over_queries(name)) for name in ratios} | {
        "least_over_qrlew": min(over_queries("over_qrlew")),
        "best_peer_error_over_ours": statistics.geometric_mean(gains),
        "coverage": statistics.fmean(over_queries("coverage")),
    }


def main():
    qrlew = peer_python("qrlew", "pyqrlew==0.9.27", f"duckdb=={duckdb.__version__}")
    smartnoise = peer_python("smartnoise", "smartnoise-sql==1.0.10", "psycopg2-binary")
    programs, figures = find_programs(), {}
    if programs is None:
        raise SystemExit("This benchmark needs PostgreSQL's server programs.")

    def note(name, own):
        print(name, *(f"{key}={value:.3g}" for key, value in own.items()), flush=True)
        figures.update({f"{name}_{key}": value for key, value in own.items()})

    def clinic(visits):
        return write_clinic(Path(tempfile.mkdtemp(dir=folder)), visits).with_name("clinic.duckdb")

    with tempfile.TemporaryDirectory() as folder, closing(Postgres(programs)) as postgres:
        small = clinic(1_000_000)
        with (
            duckdb.connect(small, read_only=True) as database,
            gateway(policy_on(small)) as client,
            peer(qrlew, "qrlew_on_duckdb.py", small) as ask_qrlew,
        ):
            for name, sql in QUERIES.items():
                note(name, on_duckdb(name, sql, database, client, ask_qrlew))
        url = postgres.copy_of(small)
        with (
            gateway(policy_on(url)) as pushed_down,
            gateway(policy_on(url, snapshot=True)) as snapshot,
            peer(smartnoise, "smartnoise_on_postgres.py", url) as ask_smartnoise,
        ):
            figures["snapshot_taking_seconds"] = timed(partial(ask, snapshot, QUERIES["q1"]))[0]
            for name, sql in QUERIES.items():
                note(name, on_postgres(sql, pushed_down, snapshot, ask_smartnoise))
        large = clinic(10_000_000)
        figures |= at_ten_times(small, large, url, postgres.copy_of(large))
    figures |= {f"{column}_best_peer_error": error for column, error in BEST_PEER_ERRORS.items()}
    report(figures | summary(figures))


if __name__ == "__main__":
    main()
