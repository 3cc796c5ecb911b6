"""Show jobs, their terms, their progress and their reports."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager

from rich import progress
from rich.console import Console
from rich.filesize import decimal
from rich.markup import escape

from epsiledger.cli.printing import print_rows
from epsiledger.texts import printable
from epsiledger.workflows.views import (
    AccountShare,
    Explanation,
    JobEstimate,
    JobPrice,
    JobSummary,
    JobView,
    Report,
    as_yaml,
)


def _say(*lines: str) -> None:
    for line in lines:
        print(printable(line))


def _price(price: JobPrice | None) -> str:
    if price is None:
        return "no charge"
    return f"epsilon {price.epsilon:g}, delta {price.delta:g} ({price.mechanism})"


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:,.6g}"


def _figures(figures: dict[str, float]) -> list[str]:
    return [f"  {name.replace('_', ' ')}: {_number(value)}" for name, value in figures.items()]


def _indented(settings: Mapping[str, object]) -> list[str]:
    return [f"  {line}" for line in as_yaml(settings).splitlines()]


def print_terms(terms: Explanation, price: JobPrice | None) -> None:
    _say(terms.summary, "", f"Price: {_price(price)}.", *_figures(terms.figures))
    if terms.bytes is not None:
        _say(f"Traffic: about {decimal(terms.bytes)}.")
    _say(*(f"EXACT DISCLOSURE, outside the guarantee: {each}" for each in terms.disclosures))
    _say("", "Who learns what:")
    for what in dict.fromkeys(terms.learns.values()):
        _say(f"  {', '.join(who for who in terms.learns if terms.learns[who] == what)}: {what}")
    _say(f"  the submitter, the owners and the gateway: {terms.released}")
    if terms.assumptions:
        _say("", "It assumes:", *(f"  {each}" for each in terms.assumptions))


def _print_shares(accounts: Iterable[AccountShare]) -> None:
    for each in accounts:
        fit = "" if each.affordable else " It would be refused."
        _say(
            f"It takes {each.share_taken:.2%} of {each.account} ({each.share_used:.2%} used).{fit}"
        )


def print_estimate(estimate: JobEstimate) -> None:
    print_terms(estimate.terms, estimate.price)
    _say("")
    _print_shares(estimate.accounts)


def print_state(job: JobSummary) -> None:
    _say(job.standing)


def print_job(job: JobView) -> None:
    _say(f"Submitted by {job.user} at {job.created_at:%Y-%m-%d %H:%M} UTC:")
    _say(*_indented(job.settings), "")
    _say("The policy that it rests on:", *_indented(job.rests_on), "")
    print_terms(job.terms, job.price)
    _say("")
    rows = (
        [each.name, each.dataset or "", ", ".join(each.owners), each.approved_by or "not yet"]
        for each in job.parties
    )
    print_rows(["party", "dataset", "owners", "approved by"], rows, "table")
    _print_shares(job.populations)
    _say("", f"Digest: {job.digest}")
    print_state(job)
    if job.report:
        _say("")
        print_report(job.report)


def print_jobs(jobs: Iterable[JobSummary]) -> None:
    rows = (
        [
            *(job.id, f"{job.created_at:%Y-%m-%d %H:%M}", job.kind, job.name, job.user, job.state),
            f"{job.price.epsilon:g}" if job.price else "",
            "yes" if job.is_disclosure else "",
        ]
        for job in jobs
    )
    header = ["id", "submitted (UTC)", "kind", "name", "by", "state", "epsilon", "discloses"]
    print_rows(header, rows, "table")


def print_report(report: Report) -> None:
    if not report.tables or not isinstance(report.result, dict | list):
        _say(f"Result: {json.dumps(report.result, ensure_ascii=False)}")
    for table in report.tables:
        _say(table.title)
        print_rows(table.columns, table.rows, "table")
        _say("")
    accuracy = report.accuracy
    _say(f"Accuracy: {accuracy.summary}")
    if accuracy.interval and "95%" not in accuracy.summary:
        _say(f"  95% interval: {' to '.join(map(_number, accuracy.interval))}")
    _say(*_figures(accuracy.figures))
    _say(f"Time and traffic: {report.seconds:.3g} s, {decimal(report.bytes)}.")
    paid = [f"{each.population}, {_price(each)}" for each in report.charges if not each.repeats]
    _say(f"Charged: {'; '.join(paid) or 'nothing'}.")
    _say(*(f"Exact disclosure: {each}" for each in report.disclosures))
    _say(*(f"File: {name} ({decimal(size)})" for name, size in report.files.items()))
    if own := report.certificate:
        _say(f"Forgetting: {own.method}, {'exact' if own.is_exact else 'approximate'}.")
        _say(*(f"  {line}" for line in own.findings))
    _say(*(f"Note: {note}" for note in report.notes))


@contextmanager
def progress_bars() -> Iterator[Callable[[JobView], None]]:
    """One for each party, on a terminal. Elsewhere, a line for each new state or step."""
    console = Console(stderr=True)
    columns = "{task.description}", progress.BarColumn(), progress.TaskProgressColumn()
    tasks: dict[str, progress.TaskID] = {}
    said: set[str] = set()

    def watch(job: JobView) -> None:
        lines = [job.cause] if job.state == "waiting" and job.cause else []
        for party in job.parties:
            step = party.progress
            label = printable(f"{party.name}: {step.step if step else job.state}")
            if party.name not in tasks:
                tasks[party.name] = bars.add_task("", total=None)
            done, of = (step.done, step.of) if step else (0, 0)
            bars.update(
                tasks[party.name], description=escape(label), completed=done, total=of or None
            )
            if of and not console.is_terminal:
                lines.append(f"{label}, {done * 10 // of * 10}%")
        for line in lines:
            if line not in said:
                said.add(line)
                console.print(line, markup=False, highlight=False, soft_wrap=True)

    with progress.Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bars:
        yield watch
