"""`epsiledger erasure`. Each command imports what it needs, so that `--help` starts at once."""

import hashlib
import json
import re
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from epsiledger.cli.options import DEFAULT_URL, AsJson, LedgerUrl, State, Token, Url
from epsiledger.cli.printing import print_rows
from epsiledger.cli.supplying import supplied_by
from epsiledger.errors import SetupError, Unauthenticated
from epsiledger.texts import printable

if TYPE_CHECKING:
    from epsiledger.client.erasures import Erasures
    from epsiledger.workflows.erasure_views import ErasureView

app = typer.Typer(no_args_is_help=True)

ErasureId = Annotated[str, typer.Argument(metavar="ERASURE")]
Ids = Annotated[list[str] | None, typer.Argument(metavar="[ID]...", show_default=False)]
IdFile = Annotated[
    Path | None,
    typer.Option("--from", exists=True, dir_okay=False, help="A list, CSV file or workbook."),
]
IdColumn = Annotated[str | None, typer.Option(help="Of that file, if it has several.")]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]

# A signed certificate, by itself or in a report. Its first part encodes `{"alg"`.
_SIGNED = re.compile(r"eyJhbGci[\w-]*\.[\w-]+\.[\w-]+", re.ASCII)


def add_to(main: typer.Typer) -> None:
    main.add_typer(app, name="erasure", help="Forget people, or a party, in queries and models.")


def _erasures(url: Url = DEFAULT_URL, token: Token = "") -> "Erasures":
    from epsiledger.client.erasures import Erasures

    return Erasures(url, token)


def _people(ids: list[str] | None, file: Path | None, column: str | None) -> list[str]:
    from epsiledger.cli.id_files import read_ids

    return [*(ids or ()), *(read_ids(file, column) if file else ())]


def _print(erasure: "ErasureView", as_json: bool) -> None:
    if as_json:
        return print(erasure.model_dump_json())
    lines = [f"Erasure {erasure.id} is {'done' if erasure.done_at else 'open'}. {erasure.summary}"]
    lines += [
        f"  {'done' if step.is_done else 'open'}  {step.about} {step.name}: {step.says}"
        for step in erasure.steps
    ]
    lines += [f"Note: {note}" for note in erasure.notes]
    lines += [f"Certificate of job {job}: {signed}" for job, signed in erasure.certificates.items()]
    return print("\n".join(map(printable, lines)))


@app.command()
@supplied_by(_erasures)
def request(
    erasures: "Erasures",
    ids: Ids = None,
    file: IdFile = None,
    column: IdColumn = None,
    party: Annotated[str | None, typer.Option(help="Without it, wherever they appear.")] = None,
    everyone: Annotated[bool, typer.Option("--everyone", help="All the party's data.")] = False,
    population: Annotated[str | None, typer.Option(help="Needed if there are several.")] = None,
    at_once: Annotated[
        bool, typer.Option("--at-once", help="End the epochs of the gateway's datasets now.")
    ] = False,
    reference: Annotated[str, typer.Option(help="Such as a case number. Name nobody.")] = "",
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Leave people out from now on, and withdraw every model that may hold them."""
    people = _people(ids, file, column)
    if not yes and (people or everyone):
        what = "everyone" if everyone else f"{len(people):,} ids, the first being {people[0]!r}"
        where = f"at {party}" if party else "wherever they appear"
        typer.confirm(f"Erase {what}, {where}? It cannot be undone.", abort=True, err=True)
    filed = erasures.file(
        people,
        everyone=everyone,
        party=party,
        population=population,
        at_once=at_once,
        reference=reference,
    )
    _print(filed, as_json)


@app.command("list")
@supplied_by(_erasures)
def list_erasures(
    erasures: "Erasures",
    only_open: Annotated[bool, typer.Option("--open", help="Only those not yet done.")] = False,
    limit: Annotated[int, typer.Option(min=1)] = 50,
    as_json: AsJson = False,
) -> None:
    """List the requests, newest first."""
    found = list(islice(erasures.each(only_open), limit))
    if as_json:
        return print(json.dumps({"erasures": [each.model_dump(mode="json") for each in found]}))
    rows = (
        [
            *(each.id, f"{each.created_at:%Y-%m-%d %H:%M}", each.user, each.reference),
            *(each.summary, "done" if each.done_at else "open"),
        ]
        for each in found
    )
    return print_rows(["id", "filed (UTC)", "by", "reference", "erases", "state"], rows, "table")


@app.command()
@supplied_by(_erasures)
def show(erasures: "Erasures", erasure: ErasureId, as_json: AsJson = False) -> None:
    """Show what is done for a request, what it waits for, and its certificates."""
    _print(erasures.get(erasure), as_json)


@app.command()
@supplied_by(_erasures)
def resend(
    erasures: "Erasures",
    erasure: ErasureId,
    ids: Ids = None,
    file: IdFile = None,
    column: IdColumn = None,
    party: Annotated[str | None, typer.Option(help="One that has lost its state.")] = None,
    as_json: AsJson = False,
) -> None:
    """Send a request's ids again, to each party or dataset that lacks them."""
    _print(erasures.resend(erasure, _people(ids, file, column), party), as_json)


@app.command("give-up")
@supplied_by(_erasures)
def give_up(
    erasures: "Erasures", erasure: ErasureId, job: str, yes: Yes = False, as_json: AsJson = False
) -> None:
    """Leave a withdrawn model without a replacement, and have its parties delete what they kept."""
    if not yes:
        typer.confirm("Only training anew can then replace it. Go on?", abort=True, err=True)
    _print(erasures.give_up(erasure, job), as_json)


@app.command()
def check(
    erasure: ErasureId,
    policy: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    state: State = None,
    ledger: LedgerUrl = None,
) -> None:
    """Count a request's people in the gateway's sources, as someone who can read them."""
    from epsiledger.cli.erasure_matching import print_own_matches

    print_own_matches(erasure, policy, state, ledger)


@app.command()
def verify(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    ledger_key: Annotated[str, typer.Option(metavar="HEX", help="As the parties have pinned it.")],
    model: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="A file that one must cover.")
    ] = None,
) -> None:
    """Check, with no gateway, the certificates in a file, such as an audit report."""
    from epsiledger.workflows.tickets import Certified, checked

    if not re.fullmatch("[0-9a-fA-F]{64}", ledger_key := ledger_key.strip()):
        raise SetupError("The key has 64 hex digits. `GET /v1/parties/ledger-key` gives it.")
    found = []
    for place, signed in enumerate(dict.fromkeys(_SIGNED.findall(file.read_text("latin-1"))), 1):
        try:
            found.append(checked(Certified, signed, ledger_key))
        except Unauthenticated:
            raise SetupError(f"Certificate {place} is altered, or signed by another key.") from None
    if not found:
        raise SetupError(f"{file} holds no certificate. Of a report, use the JSON, CSV or HTML.")
    for each in found:
        lines = f"Signed at {each.issued_at:%Y-%m-%d %H:%M} UTC: {each.summary}", *each.findings
        print("\n  ".join(map(printable, lines)))
    if model:
        with model.open("rb") as content:
            digest = hashlib.file_digest(content, "sha256").hexdigest()
        if not (makers := {each.job for each in found if digest in each.files.values()}):
            raise SetupError(f"No certificate here covers {model}.")
        if makers <= {each.replaces for each in found}:
            raise SetupError(f"{model} is of job {min(makers)}, which a later erasure withdrew.")
        print(f"{model} is covered.")
