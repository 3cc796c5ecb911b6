"""Changing a job's row, with the event that an auditor will see."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pydantic import JsonValue
from sqlmodel import Session

from epsiledger.errors import Conflict
from epsiledger.gateway.gateway import Gateway
from epsiledger.ledger.database import Ledger
from epsiledger.ledger.events import Happening, Kind, record_event
from epsiledger.ledger.jobs import OPEN, Job, State, delete_files
from epsiledger.ledger.tables import Head

_FREE = " Nothing was charged."


@dataclass(frozen=True)
class Change:
    ledger: Ledger
    session: Session
    head: Head
    job: Job

    def expect(self, *states: State) -> None:
        if self.job.state not in states:
            raise Conflict(f"The job is {self.job.state}.", self.job.cause or "")

    def move_to(self, state: State, cause: str | None = None) -> None:
        job, now = self.job, self.ledger.now()
        if job.state == State.RUNNING and job.changed_at:
            job.seconds += (now - job.changed_at).total_seconds()
        job.state, job.cause, job.changed_at = state.value, cause, now
        if state not in OPEN:
            job.lease = job.leased_until = None
            if state is not State.DONE:
                delete_files(self.session, job.id)

    def record(self, user: str, deed: str, **detail: JsonValue) -> None:
        """`deed` follows the job's name in a sentence."""
        job = self.job
        summary = f"Job {job.id} ({job.spec['kind']}) {deed}"
        detail |= {"job": job.id, "digest": job.digest, "parties": job.spec["parties"]}
        happening = Happening(Kind.JOB, user, summary, self.ledger.now(), detail=detail)
        record_event(self.session, self.head, happening)

    def fail(self, cause: str) -> None:
        if self.job.charges is None and not cause.endswith(_FREE):
            cause += _FREE
        self.move_to(State.FAILED, cause)
        self.record(self.job.user, f"failed. {cause}")


@contextmanager
def changing(gateway: Gateway, job_id: str) -> Iterator[Change]:
    with gateway.ledger.appending() as (session, head):
        job = session.get_one(Job, job_id)
        before = job.state, job.attempt
        yield Change(gateway.ledger, session, head, job)
    if (job.state, job.attempt) != before:
        gateway.job_news.tell()
