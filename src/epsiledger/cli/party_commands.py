"""`epsiledger party`. Each command imports what it needs, so that `--help` starts at once."""

import logging
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from epsiledger.cli.options import (
    DEFAULT_URL,
    Entries,
    JobId,
    Person,
    PersonPerRow,
    Schema,
    Token,
    Url,
    check_person,
)
from epsiledger.errors import SetupError

if TYPE_CHECKING:
    from epsiledger.workflows.parties.files import PartyFile

app = typer.Typer()

DEFAULT_FILE = Path("party.yaml")
File = Annotated[Path, typer.Option("--file", metavar="FILE", help="The party's own settings.")]


def add_to(main: typer.Typer) -> None:
    main.add_typer(app, name="party")


def _own(file: Path) -> "PartyFile":
    if not file.exists():
        raise SetupError(f"There is no {file}. `epsiledger party init` writes one.")
    from epsiledger.workflows.parties.files import PartyFile

    return PartyFile.load(file)


@app.callback(invoke_without_command=True)
def party(context: typer.Context, file: File = DEFAULT_FILE) -> None:
    """Run a party's agent beside its data. It dials out to the gateway, and runs approved jobs."""
    if command := context.invoked_subcommand:
        context.default_map = {command: {"file": file}}
        return
    own = _own(file)
    from epsiledger.workflows.parties.agent import Agent

    logging.getLogger("epsiledger.workflows").setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    Agent(own).serve()


@app.command()
def init(
    name: str,
    owner: Annotated[str, typer.Option(metavar="USER", help="Who approves its jobs.")],
    source: Annotated[
        str | None, typer.Argument(help="Its rows, as for `epsiledger init`. A dealer has none.")
    ] = None,
    person: Person = None,
    person_per_row: PersonPerRow = False,
    schema: Schema = None,
    epsilon: Annotated[float, typer.Option(help="The most that all its jobs may spend.")] = 3,
    url: Url = DEFAULT_URL,
    certificates: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="To trust for TLS, as PEM.")
    ] = None,
    file: File = DEFAULT_FILE,
) -> None:
    """Make a party's key and its file, and print its entry for the policy and its peers."""
    if file.exists():
        raise SetupError(f"{file} is already there. `epsiledger party entry` prints its entry.")
    if source:
        check_person(person, person_per_row)
    elif person or person_per_row or schema:
        raise typer.BadParameter("name the SOURCE too")
    from epsiledger.cli.drafting import draft_own_dataset
    from epsiledger.cli.party_setup import entry_of, write_party_file

    dataset = draft_own_dataset(name, source, schema, person) if source else []
    own = write_party_file(file, name, url, owner, epsilon, certificates, dataset)
    print(entry_of(own).text, end="")
    print(f"Wrote {file}. Give the entry to compliance staff and to your peers.", file=sys.stderr)


@app.command()
def entry(file: File = DEFAULT_FILE) -> None:
    """Print the party's entry again: its public key, its owners and its tables."""
    from epsiledger.cli.party_setup import entry_of

    print(entry_of(_own(file)).text, end="")


@app.command()
def pin(entries: Entries, file: File = DEFAULT_FILE) -> None:
    """Trust the keys in other parties' entries."""
    from epsiledger.cli.entries import Entry
    from epsiledger.cli.party_setup import pin_peers

    new = pin_peers(_own(file), file, map(Entry.load, entries))
    print("\n".join(f"Pinned {name}: {key}" for name, key in new.items()) or "None is new.")


@app.command()
def approve(job: JobId, file: File = DEFAULT_FILE, token: Token = "") -> None:
    """Approve a job here and at the gateway. A disclosure needs both."""
    from epsiledger.cli.job_printing import print_job, print_state
    from epsiledger.cli.party_setup import answering_gateway
    from epsiledger.client.jobs import Jobs
    from epsiledger.workflows.parties.approvals import approve_here
    from epsiledger.workflows.parties.erasing import erased_ids

    own = _own(file)
    with Jobs(answering_gateway(own, token), token, own.tls) as jobs:
        found = jobs.get(job)
        if own.name not in (each.name for each in found.parties):
            raise SetupError(f"The party {own.name} has no part in this job.")
        print_job(found)
        if erased := erased_ids(own):
            print(f"Erasures leave out {len(erased):,} ids. `epsiledger party erasures` has more.")
        typer.confirm("Approve it?", abort=True, err=True)
        approve_here(own, found, erased)  # first, since the last approval starts the job
        approved = jobs.approve(found.id, found.digest)
    if approved.can_resume:
        return print(f"It is approved here. {approved.user} can run `epsiledger job resume {job}`.")
    return print_state(approved)


@app.command()
def budget(file: File = DEFAULT_FILE) -> None:
    """Show what its jobs have spent, by the party's own count."""
    from epsiledger.workflows.parties.spending import Account

    own = _own(file)
    spent = own.ceiling.epsilon_of(Account(own).spent())
    print(f"The party {own.name} is at epsilon {spent:.3g} of {own.budget.epsilon:g}.")


@app.command()
def erasures(file: File = DEFAULT_FILE) -> None:
    """Show, to this party alone, which erased ids match rows of its sources."""
    from epsiledger.cli.erasure_matching import print_party_matches

    print_party_matches(_own(file))
