"""Which jobs each agent should be running, and giving up on those that cannot be."""

from collections import Counter
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Row
from sqlmodel import col, select

from epsiledger.gateway.gateway import Gateway
from epsiledger.gateway.jobs.states import changing
from epsiledger.ledger.database import Ledger
from epsiledger.ledger.jobs import UNDER_WAY, Job, PartyVisit, State
from epsiledger.workflows.frames import Call
from epsiledger.workflows.parties.links import SECONDS_WITHOUT_A_GATEWAY

JOBS_AT_ONCE = 4  # at one party
_PRESENCE = timedelta(seconds=45)  # an agent asks at least twice in this time

_UNDER_WAY = (
    select(Job)
    .with_only_columns(*map(col, (Job.id, Job.attempt, Job.spec, Job.terms, Job.state)))
    .add_columns(col(Job.changed_at), col(Job.leased_until))
    .where(col(Job.state).in_(UNDER_WAY))
    .order_by(col(Job.state).desc(), col(Job.lease).is_(None), col(Job.changed_at), col(Job.id))
)
_VISITS = select(PartyVisit.party, PartyVisit.at)


def present_parties(ledger: Ledger) -> set[str]:
    return {party for party, at in ledger.fetch_shared(_VISITS) if at > ledger.now() - _PRESENCE}


def note_visit(gateway: Gateway, party: str) -> None:
    ledger = gateway.ledger
    last = dict(map(tuple, ledger.fetch_shared(_VISITS))).get(party)
    if last is None or abs(ledger.now() - last) > _PRESENCE / 5:
        with ledger.appending() as (session, _):
            session.merge(PartyVisit(party=party, at=ledger.now()))
        gateway.job_news.tell()


def calls_for(gateway: Gateway, party: str) -> list[Call]:
    """A job is called when its agents are there and it is among the first few of each, so none
    waits in a circle. One that has been called stays so."""
    calls, busy, present = [], Counter[str](), present_parties(gateway.ledger)
    for job in gateway.ledger.fetch_shared(_UNDER_WAY):
        parties = job.spec["parties"].keys()
        can_run = job.state == State.RUNNING or parties <= present
        has_room = all(busy[each] < JOBS_AT_ONCE for each in parties)
        if not job.terms["runs_elsewhere"] and (job.leased_until or (can_run and has_room)):
            busy.update(parties if can_run else ())
            if party in parties:
                calls.append(Call(job=job.id, attempt=job.attempt, kind=job.spec["kind"]))
    return sorted(calls, key=lambda call: call.job)


def fail_abandoned(gateway: Gateway) -> None:
    now, present = gateway.ledger.now(), present_parties(gateway.ledger)
    for seen in gateway.ledger.fetch_shared(_UNDER_WAY):
        if cause := _abandonment(seen, now, present):
            with changing(gateway, seen.id) as change:
                job = change.job
                if (job.changed_at, job.leased_until) == (seen.changed_at, seen.leased_until):
                    change.fail(cause)


def _abandonment(job: Row[*tuple[Any, ...]], now: datetime, present: set[str]) -> str | None:
    patience = job.spec["stall_seconds"]
    lapsed = (now - (job.leased_until or now)).total_seconds()
    if job.terms["runs_elsewhere"]:
        return f"Whatever runs it has been silent for {patience:g} s." if lapsed > 0 else None
    if lapsed > SECONDS_WITHOUT_A_GATEWAY:
        return "Its gateway stopped, and its parties reached no other in time."
    absent = job.spec["parties"].keys() - present
    if absent and not job.leased_until and (now - job.changed_at).total_seconds() > patience:
        return f"The party {min(absent)} {not_connected(patience)}"
    return None


def not_connected(seconds: float) -> str:
    return f"did not connect within {seconds:g} s. Is its agent running?"
