"""Jobs as rows. A gateway carries a job under a lease, which another can take once it lapses."""

from collections.abc import Collection, Iterator
from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import JSON, BigInteger, DateTime, Index, delete, func, or_, tuple_
from sqlmodel import Field, Session, SQLModel, col, select

from epsiledger.ledger.database import Ledger


class State(StrEnum):
    WAITING = "waiting"  # for owners
    APPROVED = "approved"  # its parties are getting ready, and have read nothing
    RUNNING = "running"  # it has been charged
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"
    DECLINED = "declined"


SIGNING_KEY = "jobs"  # the name of the secret

UNDER_WAY = (State.APPROVED, State.RUNNING)
OPEN = (State.WAITING, *UNDER_WAY)


class Job(SQLModel, table=True):
    """Whoever changes one holds the ledger's head."""

    __table_args__ = (
        # These two are in the order of a list, and tell whose a job is without its row.
        Index("job_by_state", "state", "created_at", "id", "user"),
        Index("job_by_time", "created_at", "id", "user"),
        Index("job_by_key", "user", "key", unique=True),
        Index("job_by_holding", "may_hold_people", "created_at"),
    )

    id: str = Field(primary_key=True)
    created_at: datetime = Field(sa_type=DateTime)
    user: str
    via: str | None
    key: str | None  # that the submitter chose, so that a retry makes no second job
    digest: str  # of the next three, which is what owners approve
    spec: dict[str, Any] = Field(sa_type=JSON)
    setting: dict[str, Any] = Field(sa_type=JSON)
    terms: dict[str, Any] = Field(sa_type=JSON)
    reads: dict[str, dict[str, list[str]]] = Field(sa_type=JSON)  # each dataset's tables' columns
    may_hold_people: bool  # in a model or a list, its own or an earlier job's
    approvals: dict[str, str] = Field(default_factory=dict, sa_type=JSON)  # who, for each party
    state: str = State.WAITING.value
    changed_at: datetime | None = Field(default=None, sa_type=DateTime)  # its state
    attempt: int = 1
    charges: list[dict[str, Any]] | None = Field(default=None, sa_type=JSON)  # None until it starts
    greetings: dict[str, str] | None = Field(default=None, sa_type=JSON)  # this attempt's keys
    progress: dict[str, Any] = Field(default_factory=dict, sa_type=JSON)  # of each party
    left: dict[str, str] = Field(default_factory=dict, sa_type=JSON)  # parties, and why
    traffic: int = Field(default=0, sa_type=BigInteger)
    seconds: float = 0.0
    cause: str | None = None
    outcome: dict[str, Any] | None = Field(default=None, sa_type=JSON)
    withdrawn: str | None = None  # why its model is
    certificate: str | None = None  # signed, if it has replaced a model or failed to
    lease: str | None = None
    leased_until: datetime | None = Field(default=None, sa_type=DateTime)

    @property
    def failed_its_check(self) -> bool:
        checks = ((self.outcome or {}).get("certificate") or {}).get("checks", ())
        return not all(check["passed"] for check in checks)


class JobParty(SQLModel, table=True):
    __tablename__ = "job_party"

    party: str = Field(primary_key=True)
    job_id: str = Field(primary_key=True, foreign_key="job.id")


class PartyVisit(SQLModel, table=True):
    """When a party's agent last asked for work, to within some seconds."""

    __tablename__ = "party_visit"

    party: str = Field(primary_key=True)
    at: datetime = Field(sa_type=DateTime)


class JobFile(SQLModel, table=True):
    """Part of a file that a job releases, such as a model."""

    __tablename__ = "job_file"

    job_id: str = Field(primary_key=True, foreign_key="job.id")
    name: str = Field(primary_key=True)
    part: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    content: bytes


def find_job(ledger: Ledger, job_id: str) -> Job | None:
    with ledger.reading() as session:
        return session.get(Job, job_id) if job_id.isprintable() else None


def list_jobs(
    ledger: Ledger,
    user: str | None,
    parties: Collection[str],
    states: Collection[str],
    before: Job | None,
    limit: int,
) -> list[Job]:
    """Newest first: everyone's, or the user's and those parties'. No states stand for all."""
    query = select(Job).order_by(col(Job.created_at).desc(), col(Job.id).desc()).limit(limit)
    if user is not None:
        joined = select(JobParty).where(JobParty.job_id == Job.id, col(JobParty.party).in_(parties))
        query = query.where(or_(col(Job.user) == user, joined.exists()))
    if states:
        query = query.where(col(Job.state).in_(states))
    if before:
        place = tuple_(col(Job.created_at), col(Job.id))
        query = query.where(place < (before.created_at, before.id))
    with ledger.reading() as session:
        return list(session.exec(query))


def store_job(session: Session, job: Job) -> None:
    session.add(job)
    session.flush()
    session.exec(delete(JobParty).where(col(JobParty.job_id) == job.id))
    session.add_all(JobParty(party=party, job_id=job.id) for party in job.spec["parties"])


def file_sizes(ledger: Ledger, job_id: str) -> dict[str, int]:
    sizes = select(JobFile.name, func.sum(func.length(JobFile.content)))
    query = sizes.where(JobFile.job_id == job_id).group_by(JobFile.name).order_by(JobFile.name)
    return {name: int(size) for name, size in ledger.fetch(query)}


def file_parts(ledger: Ledger, job_id: str, name: str) -> Iterator[bytes]:
    of_file = JobFile.job_id == job_id, JobFile.name == name
    for (part,) in ledger.fetch(select(JobFile.part).where(*of_file).order_by(col(JobFile.part))):
        yield ledger.fetch(select(JobFile.content).where(*of_file, JobFile.part == part))[0][0]


def delete_files(session: Session, job_id: str) -> None:
    session.exec(delete(JobFile).where(col(JobFile.job_id) == job_id))
