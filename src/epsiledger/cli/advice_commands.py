"""`epsiledger advise`. It needs no gateway, and each command imports only what it uses."""

import json
import re
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from epsiledger.errors import SetupError
from epsiledger.gateway.advice import starters
from epsiledger.gateway.advice.questions import (
    FEWEST_PEOPLE,
    QUESTIONS,
    TASKS,
    USUAL_BUDGET,
    USUAL_GAMES,
    Answers,
    Task,
    Unanswered,
    Work,
)
from epsiledger.policy.defaults import USUAL_DELTA

if TYPE_CHECKING:
    from pydantic import BaseModel

app = typer.Typer(invoke_without_command=True)

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Settings = TypeVar("Settings", bound="BaseModel")

# A script that is silent on these means the case that the routes are for, and is told so.
_UNLESS_TOLD: dict[str, tuple[Any, str]] = {
    "people": (FEWEST_PEOPLE, f"The data has at least {FEWEST_PEOPLE:,} people."),
    "trusted_readers": (False, "Those who get the results may not see the rows."),
    "one_owner": (False, "Several organisations hold the rows."),
}
_TASK_HELP = f"{QUESTIONS['task']} One of: {', '.join(Task)}."


def add_to(main: typer.Typer) -> None:
    main.add_typer(app, name="advise")


def _option(name: str) -> str:
    return "--" + name.replace("_", "-")


def _yes_or_no(name: str) -> Any:
    flags = f"{_option(name)}/{_option(f'no_{name}')}"
    return typer.Option(flags, help=QUESTIONS[name], show_default=False)


def _whole_number(typed: str) -> int:
    if not re.fullmatch(r"\d{1,12}|\d{1,3}([,. ]\d{3}){1,3}", typed):
        raise typer.BadParameter("Give a whole number, such as 50,000.")
    return int(re.sub(r"\D", "", typed))


@app.callback()
def advise(
    context: typer.Context,
    task: Annotated[Task | None, typer.Option("--task", metavar="TASK", help=_TASK_HELP)] = None,
    people: Annotated[
        int | None, typer.Option(parser=_whole_number, metavar="N", help=QUESTIONS["people"])
    ] = None,
    trusted_readers: Annotated[bool | None, _yes_or_no("trusted_readers")] = None,
    one_owner: Annotated[bool | None, _yes_or_no("one_owner")] = None,
    may_leave: Annotated[bool | None, _yes_or_no("may_leave")] = None,
    trusted_hardware: Annotated[bool | None, _yes_or_no("trusted_hardware")] = None,
    error_ok: Annotated[bool | None, _yes_or_no("error_ok")] = None,
    as_json: AsJson = False,
) -> None:
    """Choose a route, see what it costs, and see why there is a ledger.

    Without a command, it recommends a route. At a terminal it asks what the options leave open.
    """
    from epsiledger.cli.advice_printing import print_advice
    from epsiledger.gateway.advice.routes import recommend

    answers = Answers(
        task, people, trusted_readers, one_owner, may_leave, trusted_hardware, error_ok
    )
    if context.invoked_subcommand:
        if as_json or answers != Answers():
            raise typer.BadParameter(f"put the options after `{context.invoked_subcommand}`")
        return
    can_ask, assumed = sys.stdin.isatty() and not as_json, dict[str, str]()
    while True:
        try:
            advice = recommend(answers)
            break
        except Unanswered as question:
            if can_ask:
                answer = _ask(question.name)
            else:
                answer, assumed[_option(question.name)] = _assumption(question.name)
            answers = replace(answers, **{question.name: answer})
    if as_json:
        print(json.dumps(asdict(advice) | {"assumed": assumed}))
    else:
        print_advice(advice, assumed)


def _ask(name: str) -> Any:
    """On standard error, so that the questions are seen when the advice goes to a file."""
    from rich.console import Console
    from rich.prompt import Confirm, IntPrompt, Prompt

    console, question = Console(stderr=True, highlight=False), QUESTIONS[name]
    try:
        while name == "people":
            try:
                return _whole_number(Prompt.ask(question, console=console))
            except typer.BadParameter as fault:
                console.print(fault.message)
        if name != "task":
            return Confirm.ask(question, console=console)
        numbers = [str(number) for number in range(1, len(TASKS) + 1)]
        console.print(*map("{:>3}. {}".format, numbers, TASKS.values()), sep="\n")
        chosen = IntPrompt.ask(question, console=console, choices=numbers, show_choices=False)
        return list(TASKS)[chosen - 1]
    except EOFError:
        raise typer.Abort from None


def _assumption(name: str) -> tuple[Any, str]:
    if name in _UNLESS_TOLD:
        return _UNLESS_TOLD[name]
    options = f"{_option(name)} or {_option(f'no_{name}')}"
    if name == "task":
        options = f"--task, as one of {', '.join(Task)}"
    raise typer.BadParameter(f"{QUESTIONS[name]} Give {options}.")


@app.command()
def starter(
    name: Annotated[str, typer.Argument(help=f"One of: {', '.join(starters.NAMES)}.")],
    folder: Annotated[Path, typer.Argument(file_okay=False)] = Path(),
) -> None:
    """Write a starter spec, which `epsiledger job try` runs."""
    files = {folder / each: text for each, text in starters.job_starter(name).files.items()}
    for path, text in files.items():
        if path.exists() and path.read_bytes() != text.encode():
            raise SetupError(f"There is already another {path}. Name another folder.")
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        print(path)


def _checked(model: type[Settings], **options: Any) -> Settings:
    from pydantic import ValidationError

    try:
        return model(**{name: value for name, value in options.items() if value is not None})
    except ValidationError as error:
        faults = error.errors()
        message = faults[0]["msg"]
        alike = [_option(str(f["loc"][0])) for f in faults if f["loc"] and f["msg"] == message]
        message = message.removeprefix("Value error, ")
        raise typer.BadParameter(message, param_hint=", ".join(alike) or None) from None


@app.command()
def traffic(
    work: Annotated[
        Work, typer.Argument(metavar="WORK", help=f"One of: {', '.join(Work)}.")
    ] = Work.TRAINING,
    model_mb: Annotated[float | None, typer.Option(help="Training: the model's size.")] = None,
    rounds: Annotated[int | None, typer.Option(help="Training.")] = None,
    clients: Annotated[int | None, typer.Option(help="Training: in each round.")] = None,
    aggregation: Annotated[
        str | None, typer.Option(help="Training: masks, or else paillier, ckks or plain.")
    ] = None,
    values: Annotated[int | None, typer.Option(help="A sum: how many totals.")] = None,
    ids: Annotated[int | None, typer.Option(help="Products, or a match: at each party.")] = None,
    parties: Annotated[int | None, typer.Option(help="With data, if more than 2.")] = None,
    method: Annotated[str | None, typer.Option(help="A match: kkrt, or else ecdh.")] = None,
    as_json: AsJson = False,
) -> None:
    """Say how many bytes a job sends."""
    from epsiledger.gateway.advice.traffic import traffic_of
    from epsiledger.gateway.advice.workloads import Workload

    training = {"model_mb": model_mb, "rounds": rounds, "clients": clients}
    others = {"values": values, "ids": ids, "parties": parties, "method": method}
    found = traffic_of(_checked(Workload, work=work, aggregation=aggregation, **training, **others))
    print(json.dumps(asdict(found)) if as_json else f"{found.size} in all. {found.basis}")


@app.command()
def budget(
    epsilon: Annotated[float, typer.Option(help="The budget's.")],
    delta: Annotated[float, typer.Option(help="The budget's.")] = USUAL_DELTA,
    composition: Annotated[str, typer.Option(help="gdp, advanced or basic.")] = "gdp",
    mechanism: Annotated[str, typer.Option(help="auto, laplace or gaussian.")] = "auto",
    queries: Annotated[int | None, typer.Option(help="The error, if it must buy so many.")] = None,
    price: Annotated[float | None, typer.Option(help="How many at this epsilon each.")] = None,
    error: Annotated[float | None, typer.Option(help="How many within so many people.")] = None,
    as_json: AsJson = False,
) -> None:
    """Say how many queries a budget buys, and at what error."""
    from epsiledger.cli.advice_printing import print_spending
    from epsiledger.gateway.advice.spending import Wish, what_it_buys

    limit = {"epsilon": epsilon, "delta": delta, "composition": composition}
    wish = _checked(Wish, **limit, mechanism=mechanism, queries=queries, price=price, error=error)
    spending = what_it_buys(wish)
    print(json.dumps(asdict(spending))) if as_json else print_spending(spending)


@app.command()
def attack(
    games: Annotated[
        int, typer.Option(min=40, max=100_000, help="Without a ledger. More take longer.")
    ] = USUAL_GAMES,
    budget: Annotated[
        float, typer.Option(help="The gateway's epsilon, from 0.1 to 100.")
    ] = USUAL_BUDGET,
    svg: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Also plot it here.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Average away the noise on one person, and then try that on a temporary gateway."""
    if not 0.1 <= budget <= 100:
        raise typer.BadParameter("it must be from 0.1 to 100", param_hint="--budget")
    if svg and not svg.parent.is_dir():
        raise typer.BadParameter(f"there is no folder {svg.parent}", param_hint="--svg")
    from epsiledger.cli.advice_printing import print_attack, showing_progress
    from epsiledger.gateway.advice.attack import run_attack
    from epsiledger.gateway.advice.plots import as_svg, chart_of

    with showing_progress() as progress:
        found = run_attack(games, budget, progress)
    print(json.dumps(asdict(found))) if as_json else print_attack(found)
    if svg:
        svg.write_text(as_svg(chart_of(found)), encoding="utf-8")
