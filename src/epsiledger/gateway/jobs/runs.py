"""The two transactions that matter in a job's run: its charge and its release."""

from typing import Any

from epsiledger.gateway.erasures.certificates import certify
from epsiledger.gateway.jobs.decisions import next_attempt, void_if_outdated
from epsiledger.gateway.jobs.drafts import Draft
from epsiledger.gateway.jobs.states import Change
from epsiledger.ledger.charges import Outdated, charge_at_once
from epsiledger.ledger.erasures import count_requests
from epsiledger.ledger.events import Happening, Kind, record_event
from epsiledger.ledger.jobs import State
from epsiledger.workflows.outcomes import Outcome
from epsiledger.workflows.views import JobCharge


def charge(change: Change, draft: Draft) -> None:
    """Every population and cap, and every disclosure, in the transaction that starts the job. A job
    that has changed since its `draft` goes back a step instead."""
    job, ledger = change.job, change.ledger
    change.expect(State.APPROVED)
    if change.head.policy_version != draft.caller.stored.version:
        raise Outdated
    if count_requests(change.session) != draft.erasures_filed:
        raise Outdated
    if void_if_outdated(change, draft, job.user):
        return
    if job.setting["erasures"] != (erasures := draft.stored["setting"]["erasures"]):
        job.setting = job.setting | {"erasures": erasures}
        if not draft.terms.runs_elsewhere:  # its parties must get ready again
            next_attempt(change, State.APPROVED)
            return
    if job.charges is None:  # or it is being resumed, on the terms that it was charged under
        entries = charge_at_once(change.session, change.head, ledger.clock(), draft.orders(job.id))
        charges = (JobCharge.model_validate(entry, from_attributes=True) for entry in entries)
        job.charges = [charge.model_dump() for charge in charges]
        if draft.terms.disclosures:
            _record_disclosures(change, draft)
    change.move_to(State.RUNNING)


def _record_disclosures(change: Change, draft: Draft) -> None:
    job = change.job
    approvers = ", ".join(dict.fromkeys(job.approvals.values()))
    summary = f"Job {job.id}, approved by {approvers}: {' '.join(draft.terms.disclosures)}"
    detail: dict[str, Any] = {"job": job.id, "digest": job.digest, "spec": job.spec}
    detail |= {"approvals": dict(job.approvals), "learns": dict(draft.terms.learns)}
    for name, dataset in draft.setting.datasets.items():
        detail = detail | {"reads": job.reads[name]}
        about = change.ledger.now(), name, dataset.population, detail
        record_event(
            change.session, change.head, Happening(Kind.DISCLOSURE, job.user, summary, *about)
        )


def release(change: Change, outcome: Outcome) -> None:
    change.expect(State.RUNNING)
    change.job.outcome = outcome.model_dump(mode="json")
    change.move_to(State.DONE)
    change.record(change.job.user, "is done.")
    if change.job.spec["replaces"]:
        certify(change, outcome)
