"""Data unlike the clinic, so that nothing is tuned to it: error, and how often intervals hold.

Each query is at epsilon 1 and delta 1e-6, with each mechanism. An error is measured in least
possible deviations: the root-mean-square error that the whole price would give at the best bound
in hindsight. Where all people are alike, that is the noise at exactly one person's norm.
"""

import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np

from benchmarks.harness import ROOT, report
from tests.support.gateways import Site, policy_for

RUNS = 150
RETAIL = ROOT.parent / "shared" / "data" / "online_retail" / "online_retail.csv.gz"


def shapes(folder):
    """For each: rows of (p, x), the bounds of x, and max_rows."""
    generator = Path(sys.executable).with_name("tpchgen-cli")
    subprocess.run([generator, "parquet", "-s", "0.05", "--output-dir", folder], check=True)
    lines = f"'{folder}/lineitem.parquet' JOIN '{folder}/orders.parquet' ON l_orderkey = o_orderkey"
    yield "alike", "SELECT i % 20000, 7.0 FROM range(100000) r(i)", (0, 1e6), 1000
    yield "alike_few", "SELECT i % 2000, 3.3 FROM range(66000) r(i)", (0, 1e4), 100_000
    yield "alike_one_row", "SELECT i, 1.0 FROM range(5000) r(i)", (-1e5, 1e5), 1000
    yield (
        "two_kinds",
        "SELECT if(i < 50000, i, -(i % 500)), 9.0 FROM range(150000) r(i)",
        (0, 100),
        1000,
    )
    yield "tpch", f"SELECT o_custkey, l_extendedprice FROM {lines}", (0, 105_000), 1000
    if RETAIL.exists():
        rows = f"SELECT CustomerID, Quantity * UnitPrice FROM '{RETAIL}' WHERE CustomerID > 0"
        yield "retail", rows, (-200_000, 200_000), 10_000


def least_deviation(totals, noise):
    sizes = np.abs(totals)
    bounds = np.geomspace(sizes[sizes > 0].min(), sizes.max(), 200)
    return min(
        np.hypot(noise.deviation * b, (totals - np.clip(totals, -b, b)).sum()) for b in bounds
    )


def measure(site, database, aggregate, mechanism):
    sql = f"SELECT {aggregate} FROM t"
    totals = np.array(database.execute(f"{sql} GROUP BY p").fetchall(), float).ravel()
    answers = [
        site.ask(sql, epsilon=1, delta=1e-6, mechanism=mechanism, fresh=True) for _ in range(RUNS)
    ]
    errors = [abs(answer.rows[0][0] - totals.sum()) for answer in answers]
    held = [low <= totals.sum() <= high for ((low, high),) in (a.intervals[0] for a in answers)]
    return np.array(errors) / least_deviation(totals, site.entries()[-1].price.noise), held


def main():
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, rows, bounds, max_rows in shapes(folder):
            path = Path(folder, f"{name}.duckdb")
            with duckdb.connect(path) as database:
                database.execute(
                    f"CREATE TABLE t AS SELECT p, x::DOUBLE AS x FROM ({rows}) r(p, x)"
                )
            table = {
                "person": "p",
                "max_rows": max_rows,
                "columns": {"x": {"type": "real", "bounds": bounds}},
            }
            site = Site(policy_for(path, {"t": table}, composition="basic"), Path(folder, name))
            with closing(site), duckdb.connect(path, read_only=True) as database:
                results = [
                    measure(site, database, aggregate, mechanism)
                    for aggregate in ("count(*)", "sum(x)")
                    for mechanism in ("laplace", "gaussian")
                ]
            figures[f"{name}_p95_over_least"] = max(
                np.quantile(errors, 0.95) for errors, _ in results
            )
            figures[f"{name}_median_over_least"] = np.median([errors for errors, _ in results])
            figures[f"{name}_coverage"] = np.mean([held for _, held in results])
    worst = max(value for name, value in figures.items() if name.endswith("p95_over_least"))
    report(figures | {"p95_over_least": worst})


if __name__ == "__main__":
    main()
