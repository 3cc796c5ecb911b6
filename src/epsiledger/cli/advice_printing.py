"""Show the advisor's findings at a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Console

from epsiledger.cli.printing import print_rows

if TYPE_CHECKING:
    from epsiledger.gateway.advice.attack import Attack, Progress
    from epsiledger.gateway.advice.routes import Advice
    from epsiledger.gateway.advice.spending import Spending

# In a pipe each paragraph stays one line, so that it can be searched, and its commands copied.
_console = Console(markup=False, highlight=False, emoji=False, soft_wrap=not sys.stdout.isatty())


def print_advice(advice: "Advice", assumed: dict[str, str]) -> None:
    route = advice.route
    _console.print(f"\n{route.name if route else 'None of these routes fits'}", style="bold")
    _console.print(advice.reason)
    if assumed:
        said = (f"  {words} ({option})" for option, words in assumed.items())
        _console.print("\nAssumed, unless you say otherwise:", *said, sep="\n")
    if not route:
        return
    for heading, text in (("Trust", route.trust), ("Cost", route.cost), ("Pitfall", route.pitfall)):
        _console.print(f"\n{heading}: {text}")
    if advice.alternatives:
        _console.print("\nWhat also fits:", *(f"  {e.name}" for e in advice.alternatives), sep="\n")
    name, text = next(iter(route.starter.files.items()))
    _console.print(f"\nA starter, {name}:\n", style="bold")
    print(text)
    _console.print("To run it:", style="bold")
    print(*(f"  {command}" for command in route.starter.commands), sep="\n")
    print(f"\nThere is more in docs/{route.docs}.md.")


def print_spending(spending: "Spending") -> None:
    rows = (
        [f"{each.queries:,}", f"{each.epsilon:g}", each.mechanism, f"±{each.error:,.1f}"]
        for each in spending.purchases
    )
    print_rows(["queries", "epsilon of each", "noise", "error of a count"], rows, "table")
    for note in spending.notes:
        _console.print(f"\n{note}")


def print_attack(attack: "Attack") -> None:
    from epsiledger.gateway.advice.plots import as_text, chart_of, with_error

    _console.print(
        "Two tables differ by one person. An attacker asks for their count again and again, "
        "averages the noisy answers, and says which table it was. A coin wins 50% of the time.\n"
    )
    _console.print(as_text(chart_of(attack), _console.width), "", sep="\n")
    rows = (
        [
            *(run.name, f"{run.last.queries:,}", f"{run.last.games:,}"),
            *(with_error(run.last), f"{run.last.expected:.1%}"),
        ]
        for run in (*attack.without_ledger, *attack.with_ledger)
    )
    print_rows(["against", "queries", "games", "won (95% interval)", "expected"], rows, "table")
    longest = attack.without_ledger[-1].last
    _console.print(
        "\nThe attacker clamps each answer to between the two counts first. A plain average won "
        f"{longest.plain_average_win_rate:.1%} after {longest.queries:,} queries."
    )
    _console.print(f"\n{attack.summary}")


@contextmanager
def showing_progress() -> Iterator["Progress"]:
    """A bar on a terminal. Elsewhere, a line for each step."""
    from rich.progress import Progress

    console, said = Console(stderr=True, highlight=False), set[str]()

    def show(step: str, share: float) -> None:
        bar.update(task, description=step, completed=share)
        if step not in said and not console.is_terminal:
            said.add(step)
            console.print(f"{share:.0%}: {step}")

    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=1)
        yield show
