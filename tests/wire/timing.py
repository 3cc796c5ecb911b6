"""Time the wire against HTTP, through to the client's rows: `python -m tests.wire.timing`."""

import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

import httpx

from epsiledger.cli.sample.clinic import write_clinic
from tests.support.gateways import clinic_policy
from tests.wire.clients import Wire

SMALL = "SELECT region, count(*), avg(cost) FROM visits GROUP BY 1"
LARGE = """SELECT n, days.* FROM generate_series(1, 32) AS copies (n) CROSS JOIN (
    SELECT date_trunc('day', visited_at), region, count(*), avg(cost) FROM visits GROUP BY 1, 2
) AS days LIMIT 100000"""
CASES = (("replayed", SMALL, False, 100), ("paid", SMALL, True, 30), ("replayed", LARGE, False, 5))


def compare(http, connection, label, sql, fresh, runs):
    """The doors take turns, so that a busy machine slows them alike."""
    connection.execute(f"SET fresh = {fresh}")
    doors = {
        "HTTP": lambda: http.post("/v1/query", json={"sql": sql, "fresh": fresh}).json()["rows"],
        "simple, text": lambda: connection.execute(sql).fetchall(),
        "extended, binary": lambda: connection.execute(sql, binary=True).fetchall(),
    }
    (count,) = {len(ask()) for ask in doors.values()}
    seconds = {door: [] for door in doors}
    for _ in range(runs):
        for door, ask in doors.items():
            began = time.perf_counter()
            ask()
            seconds[door].append(time.perf_counter() - began)
    medians = (f"{door} {statistics.median(each) * 1000:.1f} ms" for door, each in seconds.items())
    print(f"{count:,} rows, {label}: {'; '.join(medians)}")


def main(folder):
    source = write_clinic(folder, visits=20_000).with_name("clinic.duckdb")
    with closing(Wire(clinic_policy(source, unlimited=True), folder)) as wire:
        headers = {"Authorization": f"Bearer {wire.tokens['ana']}"}
        with (
            httpx.Client(base_url=wire.served.url, headers=headers, timeout=60) as http,
            wire.connect(prepare_threshold=None) as connection,
        ):
            for case in CASES:
                compare(http, connection, *case)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
