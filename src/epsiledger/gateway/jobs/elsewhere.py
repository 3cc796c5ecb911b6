"""A job without agents, such as a Flower run. Its submitter starts, renews and finishes it."""

from datetime import timedelta

from epsiledger.errors import Conflict, Forbidden, QueryRefused
from epsiledger.gateway.callers import Caller
from epsiledger.gateway.gateway import Gateway
from epsiledger.gateway.jobs import runs
from epsiledger.gateway.jobs.access import job_for
from epsiledger.gateway.jobs.decisions import as_of_now
from epsiledger.gateway.jobs.states import Change, changing
from epsiledger.ledger.charges import Outdated
from epsiledger.ledger.jobs import Job, State
from epsiledger.workflows.outcomes import Outcome
from epsiledger.workflows.views import Progress


def start(gateway: Gateway, caller: Caller, job_id: str) -> Job:
    """It succeeds once, so that one charge pays for one run."""
    while True:
        draft = as_of_now(gateway, _own_job(gateway, caller, job_id))
        try:
            with changing(gateway, job_id) as change:
                runs.charge(change, draft)
                if change.job.state == State.RUNNING:
                    _heard_from(change)
                    return change.job
        except Outdated:
            continue
        raise Conflict("The job's policy has changed, so its owners must approve it anew.")


def renew(gateway: Gateway, caller: Caller, job_id: str, progress: Progress) -> Job:
    """It is refused once the run must stop: its job has ended, or the policy forbids it."""
    as_of_now(gateway, _own_job(gateway, caller, job_id))
    with changing(gateway, job_id) as change:
        _heard_from(change)
        change.job.progress = dict.fromkeys(change.job.spec["parties"], progress.model_dump())
    return change.job


def finish(gateway: Gateway, caller: Caller, job_id: str, outcome: Outcome) -> Job:
    job = _own_job(gateway, caller, job_id)
    if outcome.certificate and not job.spec["replaces"]:
        raise Conflict("Only a job that `replaces` a model has a certificate.")
    try:
        outcome.model_dump_json()
    except ValueError:
        raise QueryRefused("The outcome has text that is not Unicode.") from None
    with changing(gateway, job_id) as change:
        told = outcome.model_dump(mode="json", exclude={"certificate"})  # the gateway may add one
        if not told.items() <= (change.job.outcome or {}).items():  # or this is a retry
            _heard_from(change)
            runs.release(change, outcome)
    return change.job


def _heard_from(change: Change) -> None:
    """Such a job fails only by silence. A run that was merely slow, or cut off, is paid for."""
    job = change.job
    if job.state == State.FAILED and job.charges is not None:
        change.move_to(State.RUNNING)
        change.record(job.user, "was heard from again, and goes on.")
    change.expect(State.RUNNING)
    job.leased_until = change.ledger.now() + timedelta(seconds=job.spec["stall_seconds"])


def _own_job(gateway: Gateway, caller: Caller, job_id: str) -> Job:
    job = job_for(gateway.ledger, caller, job_id)
    if job.user != caller.name or not job.terms["runs_elsewhere"]:
        raise Forbidden(
            "Only its submitter reports on a job's run, and only on one without agents."
        )
    return job
