"""Draw the plots of docs/benchmarks.md from what the sql and dashboard benchmarks printed."""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.ticker import PercentFormatter

IMAGES = Path(__file__).parent.parent / "docs" / "images"
QUERIES = {
    "q1": "count",
    "q2": "filtered sum",
    "q3": "by region",
    "q4": "by month",
    "q5": "by diagnosis",
}
OURS, THEIRS = "#1f6fb2", "#a0a7ad"


def figures_in(path):
    return json.loads(Path(path).read_text().splitlines()[-1])


def pairs(axes, title, labels, ours, theirs, peer):
    places = range(len(labels))
    axes.barh([at - 0.2 for at in places], ours, 0.4, color=OURS, label="epsiledger")
    axes.barh([at + 0.2 for at in places], theirs, 0.4, color=THEIRS, label=peer)
    axes.set(title=title, yticks=places, yticklabels=labels)
    axes.invert_yaxis()
    axes.legend(frameon=False, ncols=2, loc="upper center", bbox_to_anchor=(0.5, -0.1))


def draw_sql(figures):
    def of(name, scale=1, queries=QUERIES):
        return [figures[f"{query}_{name}"] * scale for query in queries]

    figure, (duckdb, postgres, error) = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
    labels = list(QUERIES.values())
    pairs(duckdb, "DuckDB, ms", labels, of("seconds", 1e3), of("qrlew_seconds", 1e3), "Qrlew")
    ours, theirs = of("postgres_seconds", 1e3), of("smartnoise_seconds", 1e3)
    pairs(postgres, "PostgreSQL, pushed down, ms", labels, ours, theirs, "SmartNoise")
    columns = dict(sorted((QUERIES | {"q3_avg": "mean by region"}).items()))
    ours, theirs = of("error", 1, columns), of("best_peer_error", 1, columns)
    pairs(error, "Median error", list(columns.values()), ours, theirs, "best peer")
    error.xaxis.set_major_formatter(PercentFormatter(1, 0))
    figure.savefig(IMAGES / "benchmark-sql.png", dpi=90)


def draw_dashboard(figures):
    ways = {
        "exact_replay": "exact replay alone",
        "undeclared": "epsiledger",
        "declared": "epsiledger, dashboard declared",
    }
    shares = [1, *(figures[f"{way}_share_of_paying_every_query"] for way in ways)]
    figure, axes = plt.subplots(figsize=(8, 2.4), layout="constrained")
    axes.barh(["paying for every query", *ways.values()], shares, color=[THEIRS] * 2 + [OURS] * 2)
    axes.set_title("Budget spent in a month, at equal error")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.invert_yaxis()
    figure.savefig(IMAGES / "benchmark-dashboard.png", dpi=90)


if __name__ == "__main__":
    draw_sql(figures_in(sys.argv[1]))
    draw_dashboard(figures_in(sys.argv[2]))
