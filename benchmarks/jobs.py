"""What the job platform adds to a protocol, and what erasures add to a query."""

import statistics
import subprocess
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from benchmarks.harness import report, timed
from epsiledger.workflows.erasure_views import MOST_PEOPLE
from tests.erasure.test_queries import TABLES, erase, total
from tests.support.gateways import EPSILEDGER, Site, policy_for
from tests.support.jobs import EXAMPLES, probe, trial_of

RUNS = 9
MEGABYTES = 200


def empty_job_seconds(count):
    spec = probe([f"party{number}" for number in range(count)])
    with trial_of(spec) as trial:
        return statistics.median(timed(lambda: trial.run(spec))[0] for _ in range(RUNS))


def relayed_megabytes_a_second():
    """Two parties send to each other at once, and one publishes a file of the same size."""
    spec = probe(megabytes=MEGABYTES)
    with trial_of(spec) as trial:
        done = trial.run(spec)
    return done.bytes / 1e6 / done.seconds


def query_cpu_seconds(erased):
    """Of a sum over a million people in DuckDB, with so many of them erased."""
    with TemporaryDirectory() as name:
        with duckdb.connect(path := Path(name) / "data.duckdb") as database:
            database.execute("CREATE TABLE t AS SELECT i id, i % 64 x FROM range(1000000) t(i)")
        with closing(Site(policy_for(path, {"t": TABLES["t"]}), Path(name) / "state")) as site:
            for first in range(0, erased, MOST_PEOPLE):
                erase(site, *range(first, first + MOST_PEOPLE), at_once=True)
            total(site)
            before = time.process_time()
            total(site, fresh=True)
            return time.process_time() - before


def command_seconds(*arguments):
    command = [*EPSILEDGER, *arguments]
    return min(
        timed(lambda: subprocess.run(command, check=True, capture_output=True))[0] for _ in range(3)
    )


def main():
    report(
        {
            "overhead_seconds": empty_job_seconds(2),
            "overhead_seconds_10_parties": empty_job_seconds(10),
            "relayed_megabytes_a_second": relayed_megabytes_a_second(),
            "query_cpu_seconds": query_cpu_seconds(0),
            "query_cpu_seconds_100000_erased": query_cpu_seconds(100_000),
            "job_try_seconds": command_seconds("job", "try", EXAMPLES / "sum.yaml"),
            "help_seconds": command_seconds("--help"),
        }
    )


if __name__ == "__main__":
    main()
