"""Withdraw the models that hold erased data, and keep track of what replaces each.

All of this runs in its caller's transaction, which holds the ledger's head.
"""

from sqlmodel import Session

from epsiledger.errors import Conflict
from epsiledger.gateway.erasures.lineage import jobs_holding
from epsiledger.gateway.erasures.records import record
from epsiledger.gateway.jobs.states import Change
from epsiledger.ledger.database import Ledger
from epsiledger.ledger.erasures import Request, Withdrawal, ask_to_delete
from epsiledger.ledger.jobs import OPEN, Job, State, delete_files
from epsiledger.ledger.tables import Head
from epsiledger.workflows.kinds import read_spec

_CAN_STILL_RUN = (*OPEN, State.FAILED, State.DECLINED)


def withdraw_for(ledger: Ledger, session: Session, head: Head, request: Request) -> None:
    """A job that is yet to be charged needs nothing: its charge looks for new requests."""
    for job in jobs_holding(session, request):
        change = Change(ledger, session, head, job)
        if found := session.get(Withdrawal, job.id):
            found.erasures, found.needs_job = [*found.erasures, request.id], True
        elif job.state != State.DONE:
            _stop(change, request)
        elif read_spec(job.spec).lists_people:
            job.withdrawn = f"Its parties' lists of people are deleted, for erasure {request.id}."
            _close(change, request, "It listed people, so it is withdrawn.")
            change.record(request.user, f"was withdrawn for erasure {request.id}.")
        elif not job.withdrawn:  # or it has failed its check, and left nothing
            job.withdrawn = f"Its model is withdrawn, for erasure {request.id}."
            delete_files(session, job.id)
            session.add(Withdrawal(job_id=job.id, erasures=[request.id]))
            deed = f"withdrew the model of job {job.id} ({job.spec['kind']}), by {job.user}."
            record(ledger, session, head, request, request.user, deed, job=job.id)


def _stop(change: Change, request: Request) -> None:
    """It may have read the data, and must neither finish nor be resumed."""
    advice = "" if change.job.spec["replaces"] else " Submit it again, to run without that data."
    _drop(change, request.user, f"was stopped for erasure {request.id}.", advice)
    _close(change, request, "It ended without a result.")


def _close(change: Change, request: Request, cause: str) -> None:
    """Nothing is to replace it."""
    closed = Withdrawal(job_id=change.job.id, erasures=[request.id], needs_job=False)
    closed.cause, closed.settled_at = cause, change.ledger.now()
    change.session.add(closed)
    _have_deleted(change.session, change.job)


def _have_deleted(session: Session, job: Job) -> None:
    if job.charges is not None and not job.terms["runs_elsewhere"]:
        keys = {name: party["key"] for name, party in job.setting["parties"].items()}
        ask_to_delete(session, job.id, keys)


def take_place(change: Change, user: str) -> None:
    """Make a job the one try at replacing its model, if it `replaces` one."""
    job, session = change.job, change.session
    if not (old := job.spec["replaces"]):
        return
    found = session.get_one(Withdrawal, old)
    if found.settled_at:
        raise Conflict(f"The job {old} no longer waits for a replacement.")
    if found.tries and found.tries[-1] != job.id:
        last = session.get_one(Job, found.tries[-1])
        if last.state == State.RUNNING:
            raise Conflict(f"The job {last.id} is now replacing it.", "Wait, or cancel that job.")
        _drop(Change(change.ledger, session, change.head, last), user, f"gave way to job {job.id}.")
    found.tries = [*(each for each in found.tries if each != job.id), job.id]
    found.needs_job, found.cause = list(job.setting["serves"]) != found.erasures, None


def _drop(change: Change, user: str, deed: str, advice: str = "") -> None:
    if change.job.state in _CAN_STILL_RUN:
        change.move_to(State.CANCELLED, f"It {deed}{advice}")
        change.record(user, deed)


def fail_check(change: Change) -> None:
    """The quick method's model is never published, and the next try retrains."""
    job, session = change.job, change.session
    job.withdrawn = "Its model failed its check, so it was never published."
    delete_files(session, job.id)
    _have_deleted(session, job)
    found = session.get_one(Withdrawal, job.spec["replaces"])
    found.needs_job = found.must_retrain = True


def settle(
    ledger: Ledger,
    session: Session,
    head: Head,
    found: Withdrawal,
    user: str,
    replaced_by: str | None = None,
) -> None:
    """No job needs what the withdrawn one kept any longer."""
    found.settled_at, found.replaced_by, found.needs_job = ledger.now(), replaced_by, False
    found.cause = f"Job {replaced_by} replaces it." if replaced_by else f"{user} gave up on it."
    old = session.get_one(Job, found.job_id)
    old.withdrawn = f"{old.withdrawn} {found.cause}"
    _have_deleted(session, old)
    for job in (session.get_one(Job, each) for each in found.tries if each != replaced_by):
        _drop(Change(ledger, session, head, job), user, "is no longer wanted.")
        _have_deleted(session, job)
    for erasure in found.erasures:
        deed = f"is settled for the model of job {old.id}. {found.cause}"
        record(ledger, session, head, session.get_one(Request, erasure), user, deed, job=old.id)
