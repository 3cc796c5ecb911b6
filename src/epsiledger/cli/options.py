"""The options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_PORT = 8470

State = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The folder of a SQLite ledger. By default, ./.epsiledger."),
]
LedgerUrl = Annotated[
    str | None,
    typer.Option(
        "--ledger", metavar="URL", envvar="EPSILEDGER_LEDGER", help="A PostgreSQL ledger."
    ),
]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The HTTP port; 0 takes a free one.")]
PgPort = Annotated[
    int | None, typer.Option(min=0, max=65535, help="The PostgreSQL port; 0 takes a free one.")
]
Url = Annotated[str, typer.Option(envvar="EPSILEDGER_URL", help="The gateway.")]
Token = Annotated[str, typer.Option(envvar="EPSILEDGER_TOKEN", show_default=False, help="Yours.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the gateway's reply as it is.")]
AsCsv = Annotated[bool, typer.Option("--csv", help="Print CSV.")]
JobId = Annotated[str, typer.Argument(metavar="JOB")]
Entries = Annotated[
    list[Path],
    typer.Argument(exists=True, dir_okay=False, help="As `party init` printed them, from owners."),
]
Person = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="The column that says whose row it is.")
]
PersonPerRow = Annotated[
    bool, typer.Option("--person-per-row", help="There is no id: protect each row.")
]
Schema = Annotated[str | None, typer.Option(help="The source's schema.")]

DEFAULT_URL = f"http://127.0.0.1:{DEFAULT_PORT}"


def check_person(person: str | None, person_per_row: bool) -> None:
    if bool(person) == person_per_row:
        raise typer.BadParameter("give either --person COLUMN or --person-per-row")


def goes_to_ledger(state: Path | None, ledger: str | None, url: str, token: str) -> bool:
    """If a ledger is named, or nothing points to a gateway."""
    return bool(state or ledger) or (not token and url == DEFAULT_URL)
