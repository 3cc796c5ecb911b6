"""The commands. Those of the server import it when they run, so that `query` starts at once."""

import gc
import logging
import re
import sys
from enum import StrEnum
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import typer

from epsiledger.cli import (
    advice_commands,
    audit_commands,
    enclave_commands,
    erasure_commands,
    job_commands,
    model_commands,
    party_commands,
    policy_commands,
    printing,
    token_commands,
)
from epsiledger.cli.options import (
    DEFAULT_PORT,
    AsCsv,
    AsJson,
    LedgerUrl,
    Person,
    PersonPerRow,
    PgPort,
    Port,
    Schema,
    State,
    check_person,
)
from epsiledger.cli.panels import InPanels
from epsiledger.cli.supplying import client_of, supplied_by
from epsiledger.client.calls import Client, RequestFailed
from epsiledger.errors import Problem, SetupError
from epsiledger.gateway.admission import Shares
from epsiledger.gateway.wire.limits import ConnectionLimits

# At Python's 700, the collector takes a large part of the time that imports do.
_OBJECTS_BETWEEN_COLLECTIONS = 20_000

app = typer.Typer(
    cls=InPanels,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (
    advice_commands,
    audit_commands,
    enclave_commands,
    erasure_commands,
    job_commands,
    model_commands,
    party_commands,
    policy_commands,
    token_commands,
):
    commands.add_to(app)


class MechanismChoice(StrEnum):
    AUTO = "auto"
    LAPLACE = "laplace"
    GAUSSIAN = "gaussian"


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        print(version("epsiledger"))
        raise typer.Exit


@app.callback()
def options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Differentially private SQL, charged to a durable ledger that refuses."""


@app.command()
def demo(port: Port = 0, pg_port: PgPort = 0) -> None:
    """Make sample data, serve it, show answers, a replay and a refusal, and stay up."""
    from epsiledger.cli.demo import run_demo

    run_demo(port, pg_port or 0)


@app.command()
def sample(folder: Annotated[Path, typer.Argument(file_okay=False)]) -> None:
    """Write the sample clinic and its policy to a folder, unless that has a policy."""
    from epsiledger.cli.sample.clinic import write_clinic

    if not (folder / "policy.yaml").exists():
        if (folder / "clinic.duckdb").exists():
            raise SetupError(f"{folder} already has a clinic.duckdb. Name another folder.")
        folder.mkdir(parents=True, exist_ok=True)
        write_clinic(folder)
    print(folder / "policy.yaml")


@app.command()
def init(
    source: Annotated[
        str, typer.Argument(help="A CSV, xlsx, Parquet or DuckDB file, a folder or a URL.")
    ],
    person: Person = None,
    person_per_row: PersonPerRow = False,
    schema: Schema = None,
) -> None:
    """Print a draft policy, from the source's names and types alone."""
    from epsiledger.cli.drafting import draft_policy

    check_person(person, person_per_row)
    print(draft_policy(source, schema, person), end="")


@app.command()
def serve(
    policy: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="The policy file.")],
    state: State = None,
    ledger: LedgerUrl = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Port = DEFAULT_PORT,
    pg_port: PgPort = None,
    tls_cert: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="A PEM certificate, for both ports."),
    ] = None,
    tls_key: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="Its PEM key.")
    ] = None,
    pg_connections: Annotated[
        int, typer.Option(min=1, help="The most PostgreSQL connections.")
    ] = ConnectionLimits.total,
    pg_user_connections: Annotated[
        int, typer.Option(min=1, help="The most for one user.")
    ] = ConnectionLimits.for_each_user,
    pg_login_seconds: Annotated[
        float, typer.Option(min=0.1, help="How long a PostgreSQL client has to authenticate.")
    ] = ConnectionLimits.seconds_to_authenticate,
    user_rate: Annotated[
        float, typer.Option(min=0.1, help="The most queries a second from one user.")
    ] = Shares.user_rate,
    user_queries: Annotated[
        int, typer.Option(min=1, help="The most of one user's queries that run at once.")
    ] = Shares.user_queries,
    source_queries: Annotated[
        int, typer.Option(min=1, help="The most queries that read one dataset at once.")
    ] = Shares.source_queries,
    without_tls: Annotated[
        bool, typer.Option("--without-tls", help="Serve beyond loopback in plain text.")
    ] = False,
    checkpoints: audit_commands.Checkpoints = None,
    public_key: audit_commands.PublicKey = None,
) -> None:
    """Apply the policy, and answer queries."""
    from epsiledger.cli.checkpointing import check_before_serving
    from epsiledger.cli.serve import Listening, run_gateway

    if bool(tls_cert) != bool(tls_key):
        raise typer.BadParameter("give both --tls-cert and --tls-key, or neither")
    tls = (tls_cert, tls_key) if tls_cert and tls_key else None
    limits = ConnectionLimits(pg_connections, pg_user_connections, pg_login_seconds)
    if checkpoints:
        check_before_serving(state, ledger, checkpoints, public_key)
    listening = Listening(host, port, pg_port, tls, without_tls, limits)
    run_gateway(policy, state, ledger, listening, Shares(user_rate, user_queries, source_queries))


@app.command()
def refresh(dataset: str, state: State = None, ledger: LedgerUrl = None) -> None:
    """Stop reusing a dataset's answers, because its data has changed."""
    from epsiledger.cli.owner import refresh_now

    refresh_now(dataset, state, ledger)


def _unless_an_option(sql: str) -> str:
    if re.fullmatch(r"--?[\w-]+(=\S*)?", sql):
        raise typer.BadParameter(f"there is no option {sql}")
    return sql


# SQL may begin with a comment, which looks like an option.
@app.command(context_settings={"ignore_unknown_options": True})
@supplied_by(client_of)
def query(
    client: Client,
    sql: Annotated[
        str,
        typer.Argument(
            callback=_unless_an_option, help="One SELECT, or - to read it from standard input."
        ),
    ],
    dataset: Annotated[str | None, typer.Option(help="If the tables fit several.")] = None,
    epsilon: Annotated[float | None, typer.Option(help="The price. More buys less noise.")] = None,
    delta: Annotated[float | None, typer.Option(help="The price's delta.")] = None,
    mechanism: Annotated[MechanismChoice, typer.Option(help="The noise.")] = MechanismChoice.AUTO,
    error: Annotated[
        str | None, typer.Option(help="Pay the least for intervals this tight, as 50 or 2%.")
    ] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Pay, and reuse nothing.")] = False,
    estimate: Annotated[bool, typer.Option("--estimate", help="Only show the price.")] = False,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """Answer SQL privately, with 95% intervals."""
    request: dict[str, Any] = {"sql": sys.stdin.read() if sql == "-" else sql, "dataset": dataset}
    request |= {"epsilon": epsilon, "delta": delta, "mechanism": mechanism, "fresh": fresh}
    if error:
        request["error"] = float(error) if error.replace(".", "", 1).isdecimal() else error
    style = printing.chosen_style(as_json, as_csv)
    if estimate:
        printing.print_estimate(client.estimate(request), style)
    else:
        printing.print_answer(client.query(request), style)


@app.command()
@supplied_by(client_of)
def budget(client: Client, as_json: AsJson = False, as_csv: AsCsv = False) -> None:
    """Show your accounts, and what is left in each."""
    printing.print_accounts(client.budget(), printing.chosen_style(as_json, as_csv))


def main() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    logging.basicConfig(format="%(levelname)s %(message)s", level=logging.WARNING)
    try:
        app(prog_name="epsiledger")
    except (SetupError, Problem, RequestFailed, OSError) as error:
        sys.exit(f"error: {error}")
