"""Answer SQL from standard input with Qrlew on DuckDB, timing the rewrite and the run.

Qrlew cannot group by a truncated date, so it gets the month as a ready-made column.
"""

import json
import sys
import time

import duckdb
import pyqrlew
import sqlalchemy

ROWS_A_PATIENT = 100.0
MONTHS = [f"{year}{month:02}" for year in (2024, 2025) for month in range(1, 13)]


def describe(database):
    """Qrlew reads only the columns and the row count, so a SQLite stand-in tells it those."""
    ((rows,),) = database.execute("SELECT COUNT(*) FROM visits").fetchall()
    regions = [name for (name,) in database.execute("SELECT region FROM regions").fetchall()]
    engine = sqlalchemy.create_engine("sqlite://")
    with engine.begin() as stand_in:
        stand_in.exec_driver_sql(
            "CREATE TABLE flat (patient_id BIGINT NOT NULL, region TEXT NOT NULL,"
            " diagnosis TEXT NOT NULL, cost FLOAT, insured BOOLEAN NOT NULL, ym TEXT NOT NULL)"
        )
        stand_in.exec_driver_sql(
            f"WITH RECURSIVE i(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM i WHERE n < {rows})"
            " INSERT INTO flat SELECT n, '', '', 0, 0, '' FROM i"
        )
    return (
        pyqrlew.Dataset.from_database("clinic", engine)
        .with_range(None, "flat", "cost", 0.0, 5000.0)
        .with_possible_values(None, "flat", "region", regions)
        .with_possible_values(None, "flat", "ym", MONTHS)
    )


def main():
    database = duckdb.connect(sys.argv[1], read_only=True)
    database.execute(
        "SET enable_progress_bar = false; CREATE TEMP VIEW flat AS "
        "SELECT *, (year(visited_at) * 100 + month(visited_at))::TEXT AS ym FROM visits"
    )
    dataset = describe(database)
    for line in sys.stdin:
        sql = line.replace("date_trunc('month', visited_at)", "ym").replace("visits", "flat")
        sql = sql.replace("GROUP BY 1", "GROUP BY ym")
        start = time.perf_counter()
        private = dataset.relation(sql).rewrite_with_differential_privacy(
            dataset,
            [("flat", [], "patient_id")],
            {"epsilon": 1.0, "delta": 1e-6},
            max_multiplicity=ROWS_A_PATIENT,
            max_multiplicity_share=1.0,
        )
        rows = database.execute(private.relation().to_query()).fetchall()
        seconds = time.perf_counter() - start
        print(json.dumps({"seconds": seconds, "rows": rows}, default=float), flush=True)


if __name__ == "__main__":
    main()
