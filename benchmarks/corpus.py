"""Time every answered SQL case through HTTP on a million visits, and name the slowest.

The shared corpus of BI queries is timed too, where it is there. A time is the faster of two fresh
runs at the sample policy's price.
"""

import json
import statistics
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import ROOT, gateway, report, timed
from epsiledger.cli.sample.clinic import write_clinic
from tests.support.cases import cases_in
from tests.support.gateways import clinic_policy

CORPUS = ROOT.parent / "shared" / "bi" / "queries.jsonl"


def groups():
    cases = (case.values[0] for case in cases_in("cases"))
    yield "cases", {c["name"]: c["sql"] for c in cases if c["kind"] in ("answer", "ordered")}
    if CORPUS.exists():
        queries = map(json.loads, CORPUS.read_text().splitlines())
        yield "corpus", {q["id"]: q["sql"] for q in queries if q["expect"] == "answer"}


def seconds(client, sql):
    post = partial(client.post, "/v1/query", json={"sql": sql, "epsilon": 0.1, "fresh": True})
    runs = [timed(post) for _ in range(2)]
    return min(took for took, _ in runs) if runs[0][1].is_success else None


def main():
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        warehouse = write_clinic(Path(folder)).with_name("clinic.duckdb")
        with gateway(clinic_policy(warehouse, unlimited=True)) as client:
            for group, queries in groups():
                times = {n: took for n, sql in queries.items() if (took := seconds(client, sql))}
                for name in sorted(times, key=times.get)[-8:]:
                    print(f"{times[name]:6.2f} s  {group}: {name}")
                figures[f"{group}_answered"] = len(times)
                figures[f"{group}_median_seconds"] = statistics.median(times.values())
                figures[f"{group}_slowest_seconds"] = max(times.values())
    report(figures)


if __name__ == "__main__":
    main()
