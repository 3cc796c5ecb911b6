"""What people do with a job: submit, revise, approve, decline, cancel and resume it."""

import secrets
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sqlmodel import Session, col, func, select

from epsiledger.errors import Conflict, Forbidden, Problem, RateLimited
from epsiledger.gateway.callers import Caller
from epsiledger.gateway.erasures.withdrawals import take_place
from epsiledger.gateway.gateway import Gateway
from epsiledger.gateway.jobs.access import job_for, may_cancel, owned_in
from epsiledger.gateway.jobs.drafts import Draft, draft_of, new_draft
from epsiledger.gateway.jobs.states import Change, changing
from epsiledger.ledger.database import Ledger
from epsiledger.ledger.jobs import OPEN, Job, State, store_job
from epsiledger.ledger.tables import Head
from epsiledger.texts import printable

MOST_OPEN_JOBS = 100  # of one user


def drafted(gateway: Gateway, caller: Caller, document: Mapping[str, Any]) -> Draft:
    with gateway.admission.of_user(caller.name, caller.via):
        return new_draft(gateway.ledger, caller, document)


def submitter_of(gateway: Gateway, job: Job) -> Caller:
    return replace(gateway.caller(job.user), via=job.via)


def as_of_now(gateway: Gateway, job: Job) -> Draft:
    """With its submitter's rights as they are now."""
    try:
        return draft_of(gateway.ledger, submitter_of(gateway, job), job)
    except Problem as refusal:
        if refusal.status >= 500:
            raise
        raise Forbidden(f"The policy no longer allows this job. {refusal}") from None


def submit(gateway: Gateway, caller: Caller, document: Mapping[str, Any], key: str | None) -> Job:
    ledger, draft = gateway.ledger, drafted(gateway, caller, document)
    own = select(Job).where(Job.user == caller.name)
    with ledger.appending() as (session, head):
        if key and (earlier := session.exec(own.where(Job.key == key)).first()):
            if earlier.spec != draft.stored["spec"]:
                raise Conflict("This Idempotency-Key came with another spec.", "Use a new key.")
            return earlier
        draft.refuse_if_short(ledger)
        open_jobs = select(func.count()).where(Job.user == caller.name, col(Job.state).in_(OPEN))
        if session.exec(open_jobs).one() >= MOST_OPEN_JOBS:
            raise RateLimited(f"{caller.name} has {MOST_OPEN_JOBS} open jobs.", "Cancel some.")
        return add_job(ledger, session, head, draft, key, f"by {caller.name}")


def add_job(
    ledger: Ledger, session: Session, head: Head, draft: Draft, key: str | None, how: str
) -> Job:
    who: dict[str, Any] = {"user": draft.caller.name, "via": draft.caller.via, "key": key}
    job = Job(id=secrets.token_hex(8), created_at=ledger.now(), **who, **draft.stored)
    store_job(session, job)
    change = Change(ledger, session, head, job)
    change.record(job.user, f"was submitted {how}. {draft.terms.summary}")
    take_place(change, job.user)
    return job


def revise(gateway: Gateway, caller: Caller, job_id: str, document: Mapping[str, Any]) -> Job:
    _require_submitter(caller, job_for(gateway.ledger, caller, job_id))
    draft = drafted(gateway, caller, document)
    draft.refuse_if_short(gateway.ledger)
    with changing(gateway, job_id) as change:
        change.expect(State.WAITING, State.APPROVED, State.DECLINED, State.FAILED)
        if change.job.charges is not None:
            raise Conflict("The job has been charged, so it cannot change.", "Submit a new one.")
        if draft.spec.replaces != change.job.spec["replaces"]:
            raise Conflict("A revision cannot change what a job `replaces`.", "Submit a new one.")
        void_approvals(change, draft, caller.name, f"was revised by {caller.name}")
    return change.job


def void_if_outdated(change: Change, draft: Draft, user: str) -> bool:
    job = change.job
    if is_outdated := job.charges is None and job.digest != draft.stored["digest"]:
        void_approvals(change, draft, user, "rests on a policy that has changed")
    return is_outdated


def void_approvals(change: Change, draft: Draft, user: str, deed: str) -> None:
    job = change.job
    job.sqlmodel_update(draft.stored)
    job.approvals = {}
    next_attempt(change, State.WAITING, f"It {deed}.")
    store_job(change.session, job)
    change.record(user, f"{deed}, so every owner must approve it anew.")
    take_place(change, user)


def next_attempt(change: Change, state: State, cause: str | None = None) -> None:
    job = change.job
    job.attempt, job.progress, job.left = job.attempt + 1, {}, {}
    job.greetings = job.lease = job.leased_until = None
    change.move_to(state, cause)


def approve(gateway: Gateway, caller: Caller, job_id: str, digest: str) -> Job:
    """For every party of the job that the caller owns."""
    seen = job_for(gateway.ledger, caller, job_id)
    _require_owner(caller, seen)
    draft = as_of_now(gateway, seen) if seen.state == State.WAITING else None
    with changing(gateway, job_id) as change:
        job = change.job
        if draft and (job.state, job.digest) == (seen.state, seen.digest):
            void_if_outdated(change, draft, caller.name)
        pending = [party for party in owned_in(caller, job) if party not in job.approvals]
        if pending and job.digest == digest:
            change.expect(State.WAITING)
            job.approvals = job.approvals | dict.fromkeys(pending, caller.name)
            change.record(caller.name, f"was approved by {caller.name} for {', '.join(pending)}.")
            if job.approvals.keys() == job.spec["parties"].keys():
                change.move_to(State.APPROVED)
    if job.digest != digest:
        raise Conflict(
            "The job is not the one that you read: its spec or its policy has changed.",
            "Read it again, and approve its new digest.",
        )
    return job


def decline(gateway: Gateway, caller: Caller, job_id: str, reason: str) -> Job:
    _require_owner(caller, job_for(gateway.ledger, caller, job_id))
    return _stop(gateway, caller, job_id, State.DECLINED, reason, State.WAITING, State.APPROVED)


def cancel(gateway: Gateway, caller: Caller, job_id: str, reason: str) -> Job:
    if not may_cancel(caller, job_for(gateway.ledger, caller, job_id)):
        raise Forbidden("A job is cancelled by its submitter, an owner or compliance staff.")
    return _stop(gateway, caller, job_id, State.CANCELLED, reason, *OPEN, State.FAILED)


def _stop(
    gateway: Gateway, caller: Caller, job_id: str, state: State, reason: str, *before: State
) -> Job:
    with changing(gateway, job_id) as change:
        if change.job.state != state:
            change.expect(*before)
            deed = f"was {state} by {caller.name}" + (f": {printable(reason)}" if reason else ".")
            change.move_to(state, f"It {deed}")
            change.record(caller.name, deed)
    return change.job


def can_resume(job: Job) -> bool:
    return job.state == State.FAILED and (job.charges is None or job.terms["is_resumable"])


def resume(gateway: Gateway, caller: Caller, job_id: str) -> Job:
    """With the approvals that it has, and under its charge if it has one."""
    _require_submitter(caller, seen := job_for(gateway.ledger, caller, job_id))
    draft = as_of_now(gateway, seen)
    with changing(gateway, job_id) as change:
        change.expect(State.FAILED)
        if not can_resume(change.job):
            raise Conflict(
                "A party may have seen this job's noise, so it cannot run again under its charge.",
                "Submit it as a new job.",
            )
        if not void_if_outdated(change, draft, caller.name):
            next_attempt(change, State.APPROVED)
            change.record(caller.name, f"was resumed by {caller.name}.")
    return change.job


def _require_submitter(caller: Caller, job: Job) -> None:
    if job.user != caller.name:
        raise Forbidden(f"Only {job.user}, who submitted the job, can do that.")


def _require_owner(caller: Caller, job: Job) -> None:
    if not owned_in(caller, job):
        raise Forbidden(
            f"{caller.name} owns no party of this job"
            + (f" while {caller.via} acts for them." if caller.via else ".")
        )
