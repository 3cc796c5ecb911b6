"""`epsiledger job`. Each command imports what it needs, so that `--help` starts at once."""

import json
import sys
from contextlib import redirect_stdout
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from epsiledger.cli.options import DEFAULT_URL, AsJson, JobId, Token, Url
from epsiledger.cli.supplying import supplied_by
from epsiledger.errors import SetupError

if TYPE_CHECKING:
    from epsiledger.client.jobs import Jobs
    from epsiledger.workflows.views import JobState, JobView, Report

app = typer.Typer(no_args_is_help=True)

SpecFile = Annotated[Path, typer.Argument(metavar="SPEC", exists=True, dir_okay=False)]
Reason = Annotated[str, typer.Option(help="Everyone who can see the job sees it.")]
Wait = Annotated[bool, typer.Option("--wait", help="Show its progress, and then its report.")]

State = StrEnum("State", "waiting approved running done failed cancelled declined")


def add_to(main: typer.Typer) -> None:
    main.add_typer(app, name="job", help="Compute across parties that each keep their own rows.")


def _jobs(url: Url = DEFAULT_URL, token: Token = "") -> "Jobs":
    from epsiledger.client.jobs import Jobs

    return Jobs(url, token)


def _print_report(report: "Report", as_json: bool) -> None:
    from epsiledger.cli.job_printing import print_report

    print(report.model_dump_json()) if as_json else print_report(report)


def _print_state(job: "JobView", as_json: bool) -> None:
    from epsiledger.cli.job_printing import print_state

    print(job.model_dump_json()) if as_json else print_state(job)


def _watch(jobs: "Jobs", job: str, as_json: bool) -> None:
    from epsiledger.cli.job_printing import progress_bars

    with progress_bars() as show_progress:
        try:
            report = jobs.report(job, show_progress)
        except KeyboardInterrupt:
            print(f"The job goes on. `epsiledger job cancel {job}` stops it.", file=sys.stderr)
            raise
    _print_report(report, as_json)


@app.command("try")
def try_here(
    spec: SpecFile,
    as_json: AsJson = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", file_okay=False, help="Keep its files here.")
    ] = None,
) -> None:
    """Run a spec on this machine, with a gateway and parties of its own."""
    from epsiledger.cli.trials.command import try_job

    _print_report(try_job(spec, out), as_json)


@app.command()
def kinds(kind: Annotated[str | None, typer.Argument()] = None) -> None:
    """List the kinds of job, or print the JSON Schema of one's spec."""
    from epsiledger.workflows.kinds import described_kinds, kind_named

    if kind:
        return print(json.dumps(kind_named(kind).model_json_schema(), indent=2))
    return print("\n".join(f"{each.name}: {each.summary}" for each in described_kinds()))


@app.command()
@supplied_by(_jobs)
def estimate(jobs: "Jobs", spec: SpecFile, as_json: AsJson = False) -> None:
    """Show a job's price, its traffic and who would learn what, for free."""
    from epsiledger.cli.job_printing import print_estimate

    found = jobs.estimate(spec)
    print(found.model_dump_json()) if as_json else print_estimate(found)


@app.command()
@supplied_by(_jobs)
def submit(jobs: "Jobs", spec: SpecFile, wait: Wait = False, as_json: AsJson = False) -> None:
    """Submit a job. It is charged and starts once every party's owner has approved."""
    job = jobs.submit(spec)
    if not wait:
        return _print_state(job, as_json)
    print(f"Job {job.id} is submitted.", file=sys.stderr)
    return _watch(jobs, job.id, as_json)


@app.command()
@supplied_by(_jobs)
def revise(jobs: "Jobs", job: JobId, spec: SpecFile, as_json: AsJson = False) -> None:
    """Change the spec of a job that has not been charged. Its approvals are void."""
    _print_state(jobs.revise(job, spec), as_json)


@app.command("list")
@supplied_by(_jobs)
def list_jobs(
    jobs: "Jobs",
    state: State | None = None,
    limit: Annotated[int, typer.Option(min=1)] = 50,
    as_json: AsJson = False,
) -> None:
    """List your jobs and your parties', newest first."""
    from epsiledger.cli.job_printing import print_jobs

    found = list(islice(jobs.each(cast("JobState | None", state)), limit))
    listed = {"jobs": [job.model_dump(mode="json") for job in found]}
    print(json.dumps(listed)) if as_json else print_jobs(found)


@app.command()
@supplied_by(_jobs)
def show(jobs: "Jobs", job: JobId, as_json: AsJson = False) -> None:
    """Show a job's spec, terms, approvals and report."""
    from epsiledger.cli.job_printing import print_job

    found = jobs.get(job)
    print(found.model_dump_json()) if as_json else print_job(found)


@app.command()
@supplied_by(_jobs)
def approve(
    jobs: "Jobs",
    job: JobId,
    digest: Annotated[
        str | None, typer.Option(help="That of the job as you read it. Without it, you are asked.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Approve a job for the parties that you own."""
    from epsiledger.cli.job_printing import print_job

    if digest is None:
        with redirect_stdout(sys.stderr if as_json else sys.stdout):
            print_job(found := jobs.get(job))
        typer.confirm("Approve it?", abort=True, err=True)
        digest = found.digest
    _print_state(approved := jobs.approve(job, digest), as_json)
    if approved.is_disclosure:
        print(
            "A party takes part in a disclosure only once it is approved there too. Beside its "
            f"file, run: epsiledger party approve {approved.id}",
            file=sys.stderr,
        )


@app.command()
@supplied_by(_jobs)
def decline(jobs: "Jobs", job: JobId, reason: Reason = "", as_json: AsJson = False) -> None:
    """Decline a job, as an owner."""
    _print_state(jobs.decline(job, reason), as_json)


@app.command()
@supplied_by(_jobs)
def cancel(jobs: "Jobs", job: JobId, reason: Reason = "", as_json: AsJson = False) -> None:
    """Stop a job at every party. A charge is not refunded."""
    _print_state(jobs.cancel(job, reason), as_json)


@app.command()
@supplied_by(_jobs)
def resume(jobs: "Jobs", job: JobId, wait: Wait = False, as_json: AsJson = False) -> None:
    """Go on with a failed job, without new approvals or a second charge."""
    found = jobs.resume(job)
    _watch(jobs, job, as_json) if wait else _print_state(found, as_json)


@app.command()
@supplied_by(_jobs)
def watch(jobs: "Jobs", job: JobId, as_json: AsJson = False) -> None:
    """Show a job's progress, and then its report."""
    _watch(jobs, job, as_json)


@app.command()
@supplied_by(_jobs)
def download(
    jobs: "Jobs", job: JobId, folder: Annotated[Path, typer.Argument(file_okay=False)] = Path()
) -> None:
    """Save a finished job's files, such as its model."""
    found = jobs.get(job)
    if not (found.report and found.report.files):
        raise SetupError(f"There are no files for you. {found.standing}")
    paths = {name: folder / Path(name).name for name in found.report.files}
    if taken := [path for path in paths.values() if path.exists()]:
        raise SetupError(f"{taken[0]} is already there. Name another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for name, path in paths.items():
        jobs.download(job, name, path)
        print(path)
