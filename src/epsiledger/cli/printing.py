"""Show a gateway's replies as a table, CSV or JSON."""

import csv
import json
import math
import sys
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, Literal

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from epsiledger.client.calls import Reply
from epsiledger.texts import printable, without_formulas

Style = Literal["table", "csv", "json"]


def chosen_style(as_json: bool, as_csv: bool) -> Style:
    if as_json and as_csv:
        raise typer.BadParameter("give --json or --csv, not both")
    return "json" if as_json else "csv" if as_csv else "table"


def print_answer(answer: Reply, style: Style = "table") -> None:
    if style == "json":
        return print(json.dumps(answer))
    noisy = [any(row[at] for row in answer["intervals"]) for at in range(len(answer["columns"]))]
    header: list[str] = []
    for column, is_noisy in zip(answer["columns"], noisy, strict=True):
        name = column["name"]
        ends = [f"{name}_low", f"{name}_high"] if style == "csv" else ["95% interval"]
        header += [name, *ends * is_noisy]
    rows = (
        [cell for each in zip(row, intervals, noisy, strict=True) for cell in _cells(*each, style)]
        for row, intervals in zip(answer["rows"], answer["intervals"], strict=True)
    )
    print_rows(header, rows, style)
    charge = answer["charge"]
    paid = f"Charged {_price(charge)}." if charge else f"Free, as of {answer['as_of'][:19]} UTC."
    return _print_remarks(f"{paid} {_left(answer['budget'])}", answer["notes"], style)


def print_estimate(estimate: Reply, style: Style) -> None:
    if style == "json":
        return print(json.dumps(estimate))
    fields = ["aggregate", "measure", "deviation_for_one_row", "deviation_at_most"]
    rows = [[each[name] for name in fields] for each in estimate["noise"]]
    if style == "table":
        fields[2:] = ["noise if the bound is one row", "noise if it is the ceiling"]
        rows = [
            [*row[:2], *(f"{each:,.0f}" if each >= 100 else f"{each:.3g}" for each in row[2:])]
            for row in rows
        ]
    print_rows(fields, rows, style)
    price = "This would be free."
    if not estimate["free"]:
        price = (
            f"This would cost {_price(estimate)}: {estimate['share_of_budget']:.2%} of the budget."
        )
    price += "" if estimate["affordable"] else " It would be refused."
    return _print_remarks(f"{price} {_left(estimate['budget'])}", estimate["notes"], style)


def print_accounts(reply: Reply, style: Style) -> None:
    if style == "json":
        return print(json.dumps(reply))
    fields = ["dataset", "account", "epsilon_limit", "epsilon_spent", "queries_left", "renews_at"]
    if style == "csv":
        print_rows(fields, ([each[name] for name in fields] for each in reply["accounts"]), style)
    else:
        header = ["dataset", "account", "epsilon spent", "used", "queries left", "renews (UTC)"]
        print_rows(header, map(_account_row, reply["accounts"]), style)
    promises = dict.fromkeys(account["promise"] for account in reply["accounts"])
    return _print_remarks(" ".join(promises), [], style)


def _account_row(account: Reply) -> list[str]:
    return [
        account["dataset"],
        account["account"],
        _spent(account),
        f"{account['share_used']:.1%}",
        _queries_left(account),
        (account["renews_at"] or "never")[:10],
    ]


def _spent(budget: Reply) -> str:
    return f"{budget['epsilon_spent']:.3g} of {budget['epsilon_limit']:g}"


def _queries_left(budget: Reply) -> str:
    return f"{budget['queries_left']:,}" if budget["queries_left"] < 10**9 else "over a billion"


def _price(charge: Reply) -> str:
    return f"epsilon {charge['epsilon']:g}, delta {charge['delta']:g} ({charge['mechanism']})"


def _left(budget: Reply) -> str:
    return (
        f"The account of {budget['account']} is at {_spent(budget)}. "
        f"Queries left at this price: {_queries_left(budget)}."
    )


def _cells(value: Any, interval: list[Any] | None, is_noisy: bool, style: Style) -> list[Any]:
    if not is_noisy:
        return [value]
    if style == "csv":
        return [value, *(interval or (None, None))]
    if interval is None:
        return [value, ""]
    if isinstance(value, float) and (width := interval[1] - interval[0]) > 0:
        places = min(max(2 - math.floor(math.log10(width)), 0), 12)  # the rest is noise
        value, *interval = (f"{each:,.{places}f}" for each in (value, *interval))
    elif isinstance(value, int):
        value, *interval = (f"{each:,}" for each in (value, *interval))
    return [value, Text(f"{interval[0]} to {interval[1]}", "dim")]


def _for_table(value: Any) -> Text:
    if isinstance(value, Text):
        return value
    if value is None:
        return Text("NULL", "dim")
    if isinstance(value, bool):
        return Text(str(value).lower())
    return Text(f"{value:.10g}" if isinstance(value, float) else printable(str(value)))


def _for_spreadsheet(value: Any) -> Any:
    return without_formulas(value) if isinstance(value, str) else value


def print_rows(header: Sequence[str], rows: Iterable[Sequence[Any]], style: Style) -> None:
    if style == "csv":
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerows(map(_for_spreadsheet, row) for row in chain([header], rows))
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for name in header:
        table.add_column(_for_table(name), justify="right", overflow="fold")
    for row in rows:
        table.add_row(*map(_for_table, row))
    Console(width=None if sys.stdout.isatty() else 1000).print(table)


def _print_remarks(cost: str, notes: Sequence[str], style: Style) -> None:
    console = Console(stderr=style == "csv", soft_wrap=True)
    console.print()
    for note in notes:
        console.print(Text(f"Note: {printable(note)}", "dim"))
    console.print(Text(printable(cost)))
