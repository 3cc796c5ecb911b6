"""The time of each page of the console on a long ledger.

python -m benchmarks.console [--postgres] [ENTRIES]
"""

import argparse
import statistics
import tempfile
from contextlib import ExitStack, closing
from datetime import timedelta
from functools import partial
from pathlib import Path

import yaml

from benchmarks.audit import DAYS, policy_of_a_firm
from benchmarks.harness import report, timed
from epsiledger.cli.owner import open_ledger
from tests.console.visitors import Visitor
from tests.support.big_ledger import fill_ledger
from tests.support.gateways import Served
from tests.support.postgres import Postgres, find_programs

TRIES = 7
SQL = "SELECT region, COUNT(*) FROM visits GROUP BY 1"


def requests(analyst, officer, today):
    def get(visitor, page, **fields):
        return partial(visitor.http.get, f"/console/{page}", params=fields)

    def post(visitor, page, button, changed, to=None):
        action, fields = visitor.open(page).form(button)
        return partial(visitor.http.post, to or action, data=fields | changed)

    week = {"since": today - timedelta(days=300), "until": today - timedelta(days=293)}
    query = {"sql": SQL, "dataset": "clinic"}
    plain = (
        "overview",
        "spending",
        "entries",
        "events",
        "reports",
        "policy",
        "approvals",
        "freeze",
    )
    return {
        **{page: get(analyst, page) for page in ("query", "schema", "history", "budget", "tokens")},
        "price": post(analyst, "query", "Run", query, "/console/price"),
        "answer": partial(analyst.http.get, analyst.run(**query).path),
        **{page: get(officer, page) for page in plain},
        "cap": get(officer, "overview/cap", name="team team0 on clinic"),
        "entry": get(officer, "entries/1"),
        "entries_of_a_user": get(officer, "entries", user="analyst49", dataset="billing"),
        "entries_of_an_old_week": get(officer, "entries", **week),
        "entries_with_rare_text": get(officer, "entries", text="chart 54321"),
        "entries_with_absent_text": get(officer, "entries", text="salary"),
        "versions": get(officer, "policy/versions"),
        "form": get(officer, "policy/edit/table", key="visits", within="clinic"),
        "preview_of_a_budget": post(
            officer, "policy/edit/population?key=patients", "Preview", {"budget.epsilon": "4"}
        ),
        "preview_of_a_new_cap": post(
            officer, "policy/edit/grant", "Preview", {"holder": "user analyst0", "epsilon": "1"}
        ),
    }


def measure(served, today):
    analyst, officer = Visitor(served.url), Visitor(served.url)
    analyst.sign_in(served.token("analyst0"))
    officer.sign_in(served.token("cora"))
    for name, send in requests(analyst, officer, today).items():
        tries = [timed(send) for _ in range(TRIES)]
        assert all(reply.status_code == 200 and not reply.history for _, reply in tries), name
        milliseconds = 1000 * statistics.median(seconds for seconds, _ in tries)
        first = 1000 * tries[0][0]
        print(f"{name:<26} {milliseconds:7.0f} ms, and at first {first:.0f}", flush=True)
        yield f"{name}_ms", milliseconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("entries", nargs="?", type=int, default=1_000_000)
    parser.add_argument("--postgres", action="store_true", help="Keep the ledger there.")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "policy.yaml").write_text(yaml.safe_dump(policy_of_a_firm(folder)))
        state, url = folder / "state", None
        if options.postgres:
            state, url = (
                None,
                stack.enter_context(closing(Postgres(find_programs()))).new_database(),
            )
        served = Served(folder / "policy.yaml", ("--ledger", url) if url else ("--state", state))
        stack.callback(served.kill)
        ledger = stack.enter_context(closing(open_ledger(state, url, may_create=False)))
        fill_ledger(ledger, options.entries, DAYS)
        if url:  # as autovacuum would have, over a year
            with ledger.engine.begin() as connection:
                connection.exec_driver_sql("ANALYZE")
        report(dict(measure(served, ledger.now().date())))


if __name__ == "__main__":
    main()
