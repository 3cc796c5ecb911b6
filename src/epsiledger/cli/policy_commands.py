"""The commands for the policy."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from epsiledger.cli import policy_printing as printing
from epsiledger.cli.gateway_desk import GatewayDesk
from epsiledger.cli.options import (
    DEFAULT_URL,
    AsJson,
    Entries,
    LedgerUrl,
    State,
    Token,
    Url,
    goes_to_ledger,
)
from epsiledger.cli.supplying import client_of, supplied_by
from epsiledger.client.calls import Client

if TYPE_CHECKING:
    from epsiledger.cli.owner_desk import OwnerDesk

    Desk = GatewayDesk | OwnerDesk

policy = typer.Typer(
    help="Check, change and approve the policy. With a token, a command goes through the gateway. "
    "With --state or --ledger, or with no token, it goes straight to the ledger, as its owner.",
    short_help="Check, change and approve the policy.",
    no_args_is_help=True,
)

File = Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A policy file.")]
Reason = Annotated[str, typer.Option(help="Why. It is kept for auditors.")]
Number = Annotated[int, typer.Argument(min=1, help="Of a proposal or budget request.")]
Version = Annotated[int | None, typer.Option(min=1, max=2**31 - 1, help="An earlier version.")]
Datasets = Annotated[list[str] | None, typer.Argument(help="By default, all.")]


def add_to(app: typer.Typer) -> None:
    app.add_typer(policy, name="policy")


def _desk(
    state: State = None, ledger: LedgerUrl = None, url: Url = DEFAULT_URL, token: Token = ""
) -> "Desk":
    if not goes_to_ledger(state, ledger, url, token):
        return GatewayDesk(Client(url, token))
    from epsiledger.cli.owner_desk import OwnerDesk

    return OwnerDesk(state, ledger)


@policy.command()
def check(
    file: File,
    offline: Annotated[bool, typer.Option("--offline", help="Open no source.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on a warning too.")] = False,
) -> None:
    """Find faults, weak budgets and rows without a person. It needs no ledger."""
    from epsiledger.cli.policy_checking import check_file

    findings = check_file(file, offline)
    printing.print_findings(findings.model_dump())
    raise typer.Exit(1 if strict and findings.warnings else 0)


@policy.command()
def schema() -> None:
    """Print the JSON Schema of a policy file."""
    from epsiledger.policy.writing import json_schema

    print(json.dumps(json_schema(), indent=2))


@policy.command()
@supplied_by(_desk)
def show(
    desk: "Desk",
    version: Version = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Print the policy, without its secrets, as a file to edit and apply."""
    view = desk.show(version)
    print(json.dumps(view["document"], indent=2) if as_json else view["yaml"].rstrip())


@policy.command()
@supplied_by(_desk)
def enrol(
    desk: "Desk",
    entries: Entries,
    grant: Annotated[
        list[str] | None, typer.Option(metavar="USER", help="Who may use their datasets.")
    ] = None,
    population: Annotated[str | None, typer.Option(help="Needed if there are several.")] = None,
) -> None:
    """Print the policy with new parties and their datasets, as a file to edit and apply."""
    from epsiledger.cli.entries import Entry, with_parties

    shown = desk.show(None)["document"]
    print(with_parties(shown, map(Entry.load, entries), population, grant or ()), end="")


@policy.command()
@supplied_by(_desk)
def history(
    desk: "Desk",
    before: Annotated[int | None, typer.Option(min=1, max=2**31 - 1, help="This version.")] = None,
    diffs: Annotated[bool, typer.Option("--diff", help="Print each one's diff too.")] = False,
    as_json: AsJson = False,
) -> None:
    """List versions, newest first, with who changed what and why."""
    page = desk.history(before)
    print(json.dumps(page)) if as_json else printing.print_history(page, diffs)


@policy.command()
@supplied_by(_desk)
def diff(desk: "Desk", file: File, as_json: AsJson = False) -> None:
    """Show what a file would change: who gains or loses, and how many queries remain."""
    preview = desk.preview(file)
    print(json.dumps(preview)) if as_json else printing.print_preview(preview, with_diff=True)


@policy.command()
@supplied_by(_desk)
def apply(
    desk: "Desk", file: File, reason: Reason = "A policy file was applied.", as_json: AsJson = False
) -> None:
    """Apply a file's changes. Those that need a second approver are proposed."""
    outcome = desk.apply(file, reason)
    print(json.dumps(outcome)) if as_json else printing.print_outcome(outcome)


@policy.command()
@supplied_by(_desk)
def freeze(
    desk: "Desk", datasets: Datasets = None, reason: Reason = "An emergency freeze."
) -> None:
    """Stop all answers at once, on every gateway and open connection."""
    printing.print_outcome(desk.freeze(datasets or [], reason, True))
    print(f"Frozen until `epsiledger policy unfreeze`: {', '.join(datasets or ['all datasets'])}.")


@policy.command()
@supplied_by(_desk)
def unfreeze(desk: "Desk", reason: Reason, datasets: Datasets = None) -> None:
    """Lift a freeze. That loosens, so it may need a second approver."""
    printing.print_outcome(desk.freeze(datasets or [], reason, False))


@policy.command()
@supplied_by(client_of)
def request(
    client: Client,
    dataset: str,
    epsilon: Annotated[float, typer.Option(help="The limit that you ask for, not the rise.")],
    reason: Reason,
    account: Annotated[str | None, typer.Option(help="By default, your tightest.")] = None,
) -> None:
    """Ask compliance staff for more budget."""
    body = {"dataset": dataset, "epsilon": epsilon, "reason": reason, "account": account}
    printing.print_proposal(client.call("POST", "/v1/budget/requests", body))


@policy.command()
@supplied_by(client_of)
def proposals(
    client: Client,
    number: Annotated[int | None, typer.Argument(min=1, help="Preview this one.")] = None,
    decided: Annotated[bool, typer.Option("--all", help="Not only those that wait.")] = False,
    as_json: AsJson = False,
) -> None:
    """List proposals and budget requests. Analysts see their own."""
    tail = f"/{number}" if number else "?limit=100" + ("" if decided else "&state=pending")
    reply = client.call("GET", f"/v1/proposals{tail}")
    if as_json:
        return print(json.dumps(reply))
    return printing.print_proposal(reply) if number else printing.print_proposals(reply)


def _decide(client: Client, verb: str, number: int, body: dict[str, Any]) -> None:
    printing.print_proposal(client.call("POST", f"/v1/proposals/{number}/{verb}", body))


@policy.command()
@supplied_by(client_of)
def approve(
    client: Client,
    number: Number,
    note: Reason = "",
    epsilon: Annotated[
        float | None, typer.Option(help="For a budget request: grant this lower limit instead.")
    ] = None,
) -> None:
    """Approve someone else's proposal or budget request."""
    _decide(client, "approve", number, {"note": note, "epsilon": epsilon})


@policy.command()
@supplied_by(client_of)
def decline(client: Client, number: Number, note: Reason = "") -> None:
    """Decline a proposal or budget request."""
    _decide(client, "decline", number, {"note": note})


@policy.command()
@supplied_by(client_of)
def withdraw(client: Client, number: Number, note: Reason = "") -> None:
    """Take back your own."""
    _decide(client, "withdraw", number, {"note": note})
