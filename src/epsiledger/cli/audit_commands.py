"""The commands for auditors. Each works through a gateway, or straight on a ledger."""

from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from epsiledger.cli.audit_sources import source_of
from epsiledger.cli.options import DEFAULT_URL, LedgerUrl, State, Token, Url
from epsiledger.cli.supplying import supplied_by
from epsiledger.client.files import write_whole

if TYPE_CHECKING:
    from epsiledger.cli.checkpointing import Source

audit = typer.Typer(help="Report on the ledger, export it and check it.", no_args_is_help=True)


class Format(StrEnum):
    JSON = "json"
    CSV = "csv"
    HTML = "html"
    PDF = "pdf"


Day = Annotated[
    datetime | None,
    typer.Option(formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help="In UTC, and included."),
]
Only = Annotated[str | None, typer.Option(metavar="NAME", help="Only this one.")]
Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", dir_okay=False, help="A file, which appears only when whole."),
]
Checkpoints = Annotated[
    list[Path] | None,
    typer.Option(
        "--checkpoint",
        exists=True,
        dir_okay=False,
        help="A signed checkpoint, all of whose history must still be there. It can be repeated.",
    ),
]
PublicKey = Annotated[
    str | None,
    typer.Option(
        envvar="EPSILEDGER_CHECKPOINT_PUBLIC_KEY",
        metavar="HEX",
        help="The key that checkpoints must be signed by, as `audit keygen` printed it.",
    ),
]


def add_to(app: typer.Typer) -> None:
    app.add_typer(audit, name="audit")


@audit.command()
def report(
    output: Output = None,
    format_name: Annotated[
        Format | None, typer.Option("--format", help="By default, the file's suffix, or JSON.")
    ] = None,
    since: Day = None,
    until: Day = None,
    user: Only = None,
    dataset: Only = None,
    population: Only = None,
    state: State = None,
    ledger: LedgerUrl = None,
    url: Url = DEFAULT_URL,
    token: Token = "",
) -> None:
    """Write the guarantee, spending, refusals, policy changes, approvals and lineage."""
    suffix = output.suffix[1:].lower() if output else ""
    if suffix and suffix not in list(Format) and not format_name:
        raise typer.BadParameter(f"end the file's name in .{', .'.join(Format)}, or give --format")
    chosen = format_name or Format(suffix or Format.JSON)
    days = {"since": since and since.date(), "until": until and until.date()}
    filters = days | {"user": user, "dataset": dataset, "population": population}
    write_whole(source_of(state, ledger, url, token).report(filters, chosen.value), output)


@audit.command()
@supplied_by(source_of)
def export(source: "Source", output: Output = None) -> None:
    """Write the whole history, without the policy's secrets, for `verify` to check offline."""
    write_whole(source.export(), output)


@audit.command()
def verify(
    exported: Annotated[
        Path | None,
        typer.Argument(
            metavar="[EXPORT]", exists=True, dir_okay=False, help="Check this file, not a ledger."
        ),
    ] = None,
    checkpoints: Checkpoints = None,
    public_key: PublicKey = None,
    state: State = None,
    ledger: LedgerUrl = None,
) -> None:
    """Exit with 0 if the chains, every cost and every balance agree, and nothing is overspent."""
    from epsiledger.cli.verifying import verify_file, verify_ledger

    if exported and state:
        raise typer.BadParameter("give an export or --state, not both")
    if exported:
        raise typer.Exit(0 if verify_file(exported, checkpoints or [], public_key) else 1)
    raise typer.Exit(0 if verify_ledger(state, ledger, checkpoints or [], public_key) else 1)


@audit.command()
def keygen(file: Annotated[Path, typer.Argument(help="Keep it away from the ledger.")]) -> None:
    """Make a private key for signing checkpoints, and print its public key."""
    from epsiledger.cli.checkpointing import write_new_key

    print(write_new_key(file))


@audit.command()
@supplied_by(source_of)
def checkpoint(
    source: "Source",
    key: Annotated[
        Path,
        typer.Option(
            envvar="EPSILEDGER_CHECKPOINT_KEY",
            exists=True,
            dir_okay=False,
            help="The file that `audit keygen` wrote. It never leaves this machine.",
        ),
    ],
    output: Output = None,
    after: Annotated[
        Path | None,
        typer.Option(
            exists=True,
            dir_okay=False,
            help="An earlier checkpoint, which the ledger must continue. By default, the one "
            "that --output would replace.",
        ),
    ] = None,
) -> None:
    """Sign where the ledger's history now ends, to keep somewhere else."""
    from epsiledger.cli.checkpointing import write_checkpoint

    write_checkpoint(source, key, after, output)
