"""Submit the job that makes a withdrawn model forget, in the name of whoever trained it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from sqlmodel import Session, col, select

from epsiledger.errors import Conflict, Problem, QueryRefused
from epsiledger.gateway.erasures.settings import replaced_from, serves_of
from epsiledger.gateway.gateway import Gateway
from epsiledger.gateway.jobs.decisions import add_job, submitter_of, void_approvals
from epsiledger.gateway.jobs.drafts import Draft, new_draft
from epsiledger.gateway.jobs.states import Change
from epsiledger.ledger.erasures import Withdrawal
from epsiledger.ledger.jobs import Job, State
from epsiledger.ledger.policies import StoredPolicy
from epsiledger.workflows.erasures import Forgetting
from epsiledger.workflows.kinds import read_spec
from epsiledger.workflows.settings import Setting
from epsiledger.workflows.specs import Spec


def submit_replacement(gateway: Gateway, seen: Withdrawal) -> None:
    """A last try that has not been charged is revised, so requests that arrive together share a
    job. A short budget does not stop it: its submitter can then see it, and lower its price."""
    ledger, draft, cause = gateway.ledger, None, None
    try:
        draft = _drafted(gateway, seen)
    except Problem as refusal:
        if refusal.status >= 500:
            raise
        if (cause := str(refusal)) == seen.cause:
            return
    with ledger.appending() as (session, head):
        found = session.get_one(Withdrawal, seen.job_id)
        if not found.needs_job or (found.erasures, found.tries) != (seen.erasures, seen.tries):
            return  # another gateway has been here, or the next look will see more
        found.cause, erasures = cause, ", ".join(found.erasures)
        if draft and (last := _revisable(session, found)):
            change = Change(ledger, session, head, last)
            void_approvals(change, draft, last.user, f"was drafted anew for erasure {erasures}")
        elif draft:
            add_job(ledger, session, head, draft, None, f"for erasure {erasures}")
    gateway.job_news.tell()


def _revisable(session: Session, found: Withdrawal) -> Job | None:
    last = session.get_one(Job, found.tries[-1]) if found.tries else None
    return last if last and last.charges is None and last.state != State.CANCELLED else None


def _drafted(gateway: Gateway, found: Withdrawal) -> Draft:
    with gateway.ledger.reading() as session:
        old, last = session.get_one(Job, found.job_id), _revisable(session, found)
        successors = _successors(session, old)
        serves = serves_of(session, found)
        past = list(replaced_from(session, old.id))
    submitter = submitter_of(gateway, last or old)
    need = Forgetting(
        job=old.id,
        erasures=serves,
        must_retrain=found.must_retrain or bool(successors),
        handover=(old.outcome or {}).get("handover", {}),
    )
    # A party that has left since cannot approve, so the job is then drafted anew.
    if last and not need.must_retrain and Setting(**last.setting).leaving == need.leaving:
        with suppress(Problem):  # what its submitter has chosen stays, if it still can
            return new_draft(gateway.ledger, submitter, last.spec)
    if _is_renamed(old, submitter.stored):
        document = _retraining(past, need, submitter.stored)
    else:
        document = read_spec(old.spec).forgetting(need)
    document = _renamed(document, successors) | {"replaces": old.id}
    return new_draft(gateway.ledger, submitter, document)


def notice_renames(session: Session, stored: StoredPolicy) -> None:
    """A try whose parties or datasets have been renamed is drafted anew."""
    waiting = col(Withdrawal.settled_at).is_(None), ~col(Withdrawal.needs_job)
    for found in session.exec(select(Withdrawal).where(*waiting)).all():
        if (last := _revisable(session, found)) and _is_renamed(last, stored):
            found.needs_job = True


def _retraining(past: Sequence[Job], need: Forgetting, stored: StoredPolicy) -> dict[str, Any]:
    """The model's first spec under today's names, since a quick method goes on from those that it
    knew. `past` is its jobs, newest first."""
    names = {old: new for job in past for old, new in _new_names(job, stored).items()}
    left = {*need.leaving, *(party for job in past for party in Setting(**job.setting).leaving)}
    left = {names.get(party, party) for party in left}
    staying = {p: name for p, name in _parties_today(past[0], stored).items() if p not in left}
    first = Spec.forgetting(read_spec(past[-1].spec), need)
    settings = {setting: _renamed(value, names) for setting, value in first.items()}
    return settings | {"kind": first["kind"], "parties": staying}


def _is_renamed(job: Job, stored: StoredPolicy) -> bool:
    return bool(_parties_today(job, stored) != job.spec["parties"])


def _parties_today(job: Job, stored: StoredPolicy) -> dict[str, str | None]:
    names = _new_names(job, stored)
    parties = {names.get(party, party): dataset for party, dataset in job.spec["parties"].items()}
    return {party: _named_today(stored, party, dataset) for party, dataset in parties.items()}


def _new_names(job: Job, stored: StoredPolicy) -> dict[str, str]:
    """Of the job's parties. One under another name has the same key."""
    by_key = {party.key: name for name, party in stored.policy.parties.items() if party.key}
    return {
        name: by_key[party["key"]]
        for name, party in job.setting["parties"].items()
        if name not in stored.policy.parties and party["key"] in by_key
    }


def _named_today(stored: StoredPolicy, party: str, name: str | None) -> str | None:
    heirs = [
        heir
        for heir, dataset in stored.policy.datasets.items()
        if dataset.party == party and name in stored.lineage.datasets.get(heir, ())
    ]
    return heirs[0] if len(heirs) == 1 and name not in stored.policy.datasets else name


def _successors(session: Session, job: Job) -> dict[str, str]:
    """What stands in for each withdrawn job that this one builds on."""
    successors = {}
    for parent in read_spec(job.spec).builds_on():
        latest = parent
        while found := session.get(Withdrawal, latest):
            if not found.settled_at:
                raise Conflict(f"It builds on job {latest}, which must be replaced first.")
            if not found.replaced_by:
                raise QueryRefused(f"It builds on job {latest}, which has no replacement.")
            latest = successors[parent] = found.replaced_by
    return successors


def _renamed(value: Any, names: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {names.get(name, name): _renamed(each, names) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_renamed(each, names) for each in value]
    return names.get(value, value) if isinstance(value, str) else value
