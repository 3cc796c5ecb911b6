"""The attack as a chart, which the console draws, and that chart as an SVG file and as text."""

import math

import numpy as np
from rich.text import Text

from epsiledger.gateway.advice.attack import Attack, Run
from epsiledger.gateway.advice.guessing import Score
from epsiledger.gateway.console.charts import Axis, Lines, Point, Series
from epsiledger.gateway.templating import templates_in

TITLE = "How often the attacker is right, by the number of queries"

_COLOURS = ("#1f55b5", "#c96f0a", "#12866b", "#a8409b", "#3b9bd1", "#b5352e")  # the console's
_MARKS = "15#rf-"
_ROWS, _GUTTER = 25, 6


def with_error(score: Score) -> str:
    low, high = score.interval
    return f"{score.win_rate:.1%} ({low:.1%} to {high:.1%})"


def chart_of(attack: Attack) -> Lines:
    """Runs of one name make one line, through the scores that rest on the most games."""
    runs: list[Run] = [*attack.without_ledger, *attack.with_ledger]
    lines: dict[str, dict[int, Score]] = {}
    for run in sorted(runs, key=lambda run: run.last.games):
        lines.setdefault(run.name, {}).update({score.queries: score for score in run.scores})
    series = [
        Series(name, [_point(score) for _, score in sorted(lines[name].items())])
        for name in dict.fromkeys(run.name for run in runs)
    ]
    powers = round(math.log10(max(run.last.queries for run in runs)))
    title = f"The most that a budget of ε = {attack.budget:g} allows"
    series.append(Series(title, [Point(x, attack.bound, title=title) for x in (0, powers)]))
    x = Axis(0, powers, [(power, f"{10**power:,}") for power in range(powers + 1)])
    y = Axis(0.4, 1, [(tenths / 10, f"{tenths}0%") for tenths in range(4, 11)])
    return Lines(TITLE, x, y, series)


def _point(score: Score) -> Point:
    title = f"After {score.queries:,}: {with_error(score)}"
    return Point(math.log10(score.queries), score.win_rate, score.interval, title)


def as_svg(chart: Lines) -> str:
    template = templates_in("epsiledger.gateway.advice", ".").get_template("plot.svg.jinja")
    return template.render(chart=chart, colours=_COLOURS) + "\n"


def as_text(chart: Lines, width: int) -> Text:
    columns = min(max(width, 40), 90) - _GUTTER - 3
    cells = [[Text(" ")] * columns for _ in range(_ROWS)]
    marks = [Text(mark, colour) for mark, colour in zip(_MARKS, _COLOURS, strict=True)]

    def column_of(x: float) -> int:
        return round(chart.x.at(x) / 100 * (columns - 1))

    def row_of(y: float) -> int:
        return round(chart.y.down(y) / 100 * (_ROWS - 1))

    for series, mark in reversed(list(zip(chart.series, marks, strict=True))):
        places = [column_of(point.x) for point in series.points]
        heights = np.interp(range(places[-1] + 1), places, [point.y for point in series.points])
        for column, height in enumerate(heights):
            cells[row_of(height)][column] = mark
    labels = {row_of(value): label for value, label in chart.y.labels}
    lines = [
        Text.assemble(f"{labels.get(number, ''):>{_GUTTER - 2}} │", *row)
        for number, row in enumerate(cells)
    ]
    ticks = ""
    for value, label in chart.x.labels:
        ticks = ticks.ljust(_GUTTER + column_of(value) - len(label) // 2) + label
    legend = [
        Text.assemble("  ", m, f" {s.name}") for s, m in zip(chart.series, marks, strict=True)
    ]
    foot = Text(f"{'└':>{_GUTTER}}{'─' * columns}"), Text(ticks)
    return Text("\n").join([Text(chart.title, "bold"), *lines, *foot, *legend])
