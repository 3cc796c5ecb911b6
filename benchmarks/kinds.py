"""Each protocol as a whole job on untidy synthetic files, checked against plain SQL. Linux only.

    python -m benchmarks.kinds [PEOPLE [CASE ...]]

A shop's CSV files have text ids, and some people with many rows. A bank's Parquet file is wide, and
a club is a hundredth of the size. Models learn from a tenth of the people, and score them all.
Paillier's dot product and scores have a tenth of the people too.
"""

import json
import os
import re
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import duckdb
import numpy as np

from benchmarks.harness import report
from epsiledger.cli.trials.trial import Trial

FEATURES = [f"f{at}" for at in range(12)]
WIDE = {
    party: f"SELECT {', '.join(FEATURES)} FROM {table}"
    for party, table in (("bank", "accounts"), ("shop", "profiles"))
}
REGIONS = [f"region {at}" for at in range(300)]


def write_files(folder, people):
    """They stay in the database that is returned, for the plain answers."""
    database = duckdb.connect()
    features = ", ".join(f"(hash(member, '{{0}}{f}') % 1000) / 10 AS {f}" for f in FEATURES)
    email = "'person' || hash(member) || '@example.org' AS email"
    database.execute(f"""
        CREATE TABLE orders AS SELECT *, {email} FROM (
            SELECT 1 + floor({people} * (hash(i) % 1e9 / 1e9) ** 1.5)::int AS member,
                (hash(i, 'price') % 20000 / 100)::decimal(9, 2) AS price,
                'region ' || hash(i, 'region') % {len(REGIONS)} AS region
            FROM range({5 * people}) t(i));
        CREATE TABLE profiles AS SELECT member, {email}, {features.format("shop")}
            FROM range(1, {people}) t(member);
        CREATE TABLE accounts AS SELECT member, {email}, {features.format("bank")},
                f0 + hash(member, 'shopf0') % 1000 / 5 + hash(member, 'luck') % 200 > 330 AS bad
            FROM range({people // 4}, {people + people // 4}) t(member);
        CREATE TABLE members AS SELECT member, {email} FROM range(1, {2 * people}, 200) t(member);
    """)
    files = "shop/orders.csv", "shop/profiles.csv", "bank/accounts.parquet", "club/members.csv"
    for path in (folder / each for each in files):
        path.parent.mkdir(exist_ok=True)
        database.execute(f"COPY {path.stem} TO '{path}'")
    (folder / "other").mkdir()
    database.execute(f"COPY orders TO '{folder}/other/orders.parquet'")
    model = {"weights": dict.fromkeys(FEATURES, 0.005), "intercept": -3}
    (folder / "model.json").write_text(json.dumps(model))
    return database


def trial_section(parties, people, person, sql):
    numbered = {"type": "integer", "bounds": [1, 2 * people]}
    ids = {person: numbered if person == "member" else {"type": "text"}}
    numbers = ids | {name: {"type": "real", "bounds": [0, 100]} for name in FEATURES}
    bought = ids | {
        "price": {"type": "numeric", "bounds": [0, 200]},
        "region": {"type": "text", "values": REGIONS},
    }
    orders = {"person": person, "columns": bought}
    one_row = {"person": person, "max_rows": 1}
    tables = {
        "shop": {"orders": orders, "profiles": one_row | {"columns": numbers}},
        "other": {"orders": orders},
        "bank": {"accounts": one_row | {"columns": numbers | {"bad": {"type": "boolean"}}}},
        "club": {"members": {"person": person, "columns": ids}},
    }
    tables = {
        party: {name: table for name, table in own.items() if name in str(sql)}
        for party, own in tables.items()
    }
    extras = {"vault": {"simulates": "nitro"}, "vendor": {"files": {"risk": "model.json"}}}
    return {
        "datasets": {name: {"source": name, "tables": tables[name]} for name in tables & parties},
        "parties": {name: extras[name] for name in extras & parties},
        "populations": {"people": {"budget": {"epsilon": 100, "delta": 1e-5}}},
    }


def cases():
    """Each with its parties, its settings, and any plain SQL that must give its result."""
    features, exact, private = ", ".join(FEATURES), {"exact": True}, {"epsilon": 3}
    by_region = "SELECT region, COUNT(*), SUM(price) FROM orders GROUP BY 1 ORDER BY 1"
    twice = "SELECT 2 * COUNT(*), 2 * SUM(price) FROM orders GROUP BY region ORDER BY region"
    ids = {"shop": "SELECT email FROM orders", "bank": "SELECT email FROM accounts"}
    few = {"shop": ids["shop"], "club": "SELECT email FROM members"}
    shared = "SELECT COUNT(DISTINCT email) FROM orders JOIN {} USING (email)"
    summed = {"sql": ids | {"shop": "SELECT price FROM orders"}}
    summed |= {"values_from": "shop", "column": "price"}
    spent = {
        "shop": "SELECT LEAST(SUM(price), 999) AS spent FROM orders GROUP BY member",
        "bank": "SELECT bad FROM accounts",
    }
    spent_by_bad = """SELECT SUM(spent) FROM accounts JOIN (
        SELECT member, LEAST(SUM(price), 999) AS spent FROM orders GROUP BY member) USING (member)
        WHERE bad"""
    pairs = " UNION ALL ".join(
        f"SELECT covar_samp(a.{x}, p.{y}) FROM accounts a JOIN profiles p USING (member)"
        for x in FEATURES
        for y in FEATURES
    )
    joined = """SELECT region, COUNT(*), AVG(price) FROM orders JOIN accounts USING (email)
        WHERE bad GROUP BY 1"""
    scoring = {"sql": WIDE["bank"], "model": "risk", "score_bounds": [-3, 3]}
    learning = {"sql": WIDE | {"bank": f"SELECT bad, {features} FROM accounts WHERE f11 < 10"}}
    learning |= {"label_holder": "bank", "label": "bad"}
    return {
        "aggregate": ("shop other", exact | {"sql": by_region}, twice),
        "aggregate/private": ("shop other", private | {"sql": by_region}, None),
        "encrypted-sum": ("shop other", exact | {"sql": by_region}, twice),
        "larger": ("shop other dealer", private | {"sql": "SELECT SUM(price) FROM orders"}, None),
        "inner-product": ("shop bank dealer", exact | {"sql": spent}, spent_by_bad),
        "covariance": ("bank shop dealer", exact | {"sql": WIDE}, pairs),
        "encrypted-dot": ("shop bank", exact | {"sql": spent}, spent_by_bad),
        "encrypted-dot/ckks": ("shop bank", exact | {"sql": spent, "scheme": "ckks"}, spent_by_bad),
        "encrypted-scores": ("bank vendor", exact | scoring, "SELECT COUNT(*) FROM accounts"),
        "intersection": ("shop bank", exact | {"sql": ids}, shared.format("accounts")),
        "intersection-size/unequal": (
            "shop club dealer",
            exact | {"sql": few},
            shared.format("members"),
        ),
        "intersection-sum": (
            "shop bank dealer",
            exact | summed,
            "SELECT SUM(price) FROM orders JOIN accounts USING (email)",
        ),
        "intersection-sum/private": ("shop bank dealer", private | summed, None),
        "enclave": ("shop bank vault", private | {"sql": joined}, None),
        "features": ("bank shop", private | learning, None),
        "trees": ("bank shop", exact | learning | {"trees": 5}, None),
        "trees/private": ("bank shop", private | learning, None),
        "logistic": ("bank shop", exact | learning, None),
        "logistic/private": ("bank shop", private | learning, None),
        "split-network": ("bank shop", private | learning, None),
        "transfer": ("bank shop", private | learning, None),
    }


def descendants(process):
    for children in Path(f"/proc/{process}/task").glob("*/children"):
        with suppress(OSError):
            for child in children.read_text().split():
                yield child
                yield from descendants(child)


def usage():
    """The CPU seconds of all the trial's processes, and the peak megabytes of the largest."""
    ticks, peak = 0, 0
    for process in descendants(os.getpid()):
        with suppress(OSError, TypeError):
            ticks += sum(map(int, Path(f"/proc/{process}/stat").read_text().split()[-39:-35]))
            status = Path(f"/proc/{process}/status").read_text()
            peak = max(peak, int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024)
    return ticks / os.sysconf("SC_CLK_TCK"), peak


def measured(name, trial, spec):
    (before, peak), start = usage(), time.perf_counter()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(trial.run, spec)
        while not running.done():
            peak = max(peak, usage()[1])
            time.sleep(0.05)
    found, seconds = running.result(), time.perf_counter() - start
    time.sleep(0.3)  # for the job's processes to be reaped
    figures = {"seconds": seconds, "cpu": usage()[0] - before, "peak_mb": peak}
    figures["sent_mb"] = found.bytes / 1e6
    if isinstance(found.result, dict) and found.result.get("auc"):
        figures["auc"] = found.result["auc"]
    print(f"{name:28}", *(f"{key} {value:<8.4g}" for key, value in figures.items()), flush=True)
    return found, {f"{name}_{key}": value for key, value in figures.items()}


def check(result, expected):
    width = len(expected[0])
    rows = result["rows"] if isinstance(result, dict) else [[result]]
    found = np.array([row[-width:] for row in rows if row[0] is not None], float)
    assert np.allclose(found, np.array(expected, float), rtol=1e-9, atol=1e-4), (found, expected)


def run(case, folder, database, people):
    names, settings, plain = cases()[case]
    kind = case.partition("/")[0]
    parties = {name: name if (folder / name).exists() else None for name in names.split()}
    person = "member" if kind in ("inner-product", "covariance", "encrypted-dot") else "email"
    spec = {"kind": kind, "parties": parties} | settings
    document = spec | {"try": trial_section(parties.keys(), people, person, spec["sql"])}
    with Trial(document, folder) as trial:
        time.sleep(1)  # for the agents to start
        found, figures = measured(case, trial, spec)
        if plain:
            check(found.result, database.execute(plain).fetchall())
        if kind in ("trees", "logistic", "split-network"):
            scoring = {"kind": "predict", "exact": True, "model": trial.last_job}
            scoring |= {"parties": parties, "sql": WIDE}
            figures |= measured(f"{case}/predict", trial, scoring)[1]
    return figures


def main(people="200000", *chosen):
    figures, written = {}, {}
    with tempfile.TemporaryDirectory() as root:
        for case in chosen or cases():
            size = int(people) // (10 if case in ("encrypted-dot", "encrypted-scores") else 1)
            folder = Path(root, str(size))
            if size not in written:
                folder.mkdir()
                written[size] = write_files(folder, size)
            figures |= run(case, folder, written[size], size)
    report(figures)


if __name__ == "__main__":
    main(*sys.argv[1:])
