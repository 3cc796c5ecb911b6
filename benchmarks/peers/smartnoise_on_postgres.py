"""Answer SQL from standard input with SmartNoise on PostgreSQL, timing the run.

It refuses date_trunc, so it gets the month as a column of a view.
"""

import json
import sys
import time

import psycopg2
import snsql

EPSILON, DELTA = 1.0, 1e-6


def reader(connection, selects_keys, epsilon, delta):
    table = {
        "max_ids": 100,
        "censor_dims": selects_keys,
        "patient_id": {"type": "int", "private_id": True},
        "region": {"type": "string"},
        "diagnosis": {"type": "string"},
        "cost": {"type": "float", "lower": 0.0, "upper": 5000.0},
        "insured": {"type": "boolean"},
        "ym": {"type": "int"},
    }
    return snsql.from_connection(
        connection,
        privacy=snsql.Privacy(epsilon=epsilon, delta=delta),
        metadata={"": {"public": {"flat": table}}},
        engine="postgres",
    )


def main():
    connection = psycopg2.connect(sys.argv[1])
    connection.autocommit = True
    connection.cursor().execute(
        "CREATE VIEW flat AS SELECT *, "
        "(extract(year FROM visited_at) * 100 + extract(month FROM visited_at))::bigint AS ym "
        "FROM visits"
    )
    for line in sys.stdin:
        sql = line.replace("date_trunc('month', visited_at)", "ym").replace("visits", "public.flat")
        sql, selects_keys = sql.replace("GROUP BY 1", "GROUP BY ym"), "diagnosis" in sql
        # It spends its epsilon once for each noisy column, so that is scaled down to the query's.
        epsilon, delta = reader(connection, selects_keys, EPSILON, DELTA).get_privacy_cost(sql)
        scaled = reader(
            connection, selects_keys, EPSILON**2 / epsilon, DELTA**2 / max(delta, DELTA)
        )
        start = time.perf_counter()
        rows = scaled.execute(sql)[1:]
        print(json.dumps({"seconds": time.perf_counter() - start, "rows": rows}, default=float))
        sys.stdout.flush()


if __name__ == "__main__":
    main()
