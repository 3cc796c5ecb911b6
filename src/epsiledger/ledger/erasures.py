"""Erasure requests, and what is left to do for each. No export or report reads these tables."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import JSON, DateTime, Index, delete, func
from sqlmodel import Field, Session, SQLModel, col, select

from epsiledger.ledger.tables import Entry, StoredPiece


class Request(SQLModel, table=True):
    """Whoever changes one holds the ledger's head."""

    __tablename__ = "erasure"

    id: str = Field(primary_key=True)
    number: int = Field(default=0, unique=True)  # from 1, in the order of filing
    created_at: datetime = Field(sa_type=DateTime)
    user: str
    reference: str
    scope: str
    party: str | None
    party_key: str | None  # by which it is known under another name
    populations: list[str] = Field(sa_type=JSON)  # one, and its former names; or none, for all
    people: int  # how many ids it gave
    # Each that it has reached, with its party. Those that the gateway then had have `epochs` too.
    datasets: dict[str, str | None] = Field(sa_type=JSON)
    former_datasets: list[str] = Field(sa_type=JSON)  # their names before it was filed
    policy_version: int  # the last that was searched for places that it reaches
    retry: str | None = None  # a digest of the filing, under a random key that is not kept
    # When the calendar ends the epoch that it was filed in, and how many refreshes there had been.
    epochs: dict[str, dict[str, Any]] = Field(default_factory=dict, sa_type=JSON)
    notes: list[str] = Field(sa_type=JSON)
    done_at: datetime | None = Field(default=None, sa_type=DateTime)


class KeptIds(SQLModel, table=True):
    """Whom the gateway's own queries must go on leaving out."""

    __tablename__ = "erased_ids"

    erasure_id: str = Field(primary_key=True, foreign_key="erasure.id")
    sealed: bytes  # a line for each sending, under a key that is not in the ledger


class Withdrawal(SQLModel, table=True):
    """A job that must forget: a finished one with a model or a list of people, or one that was
    stopped."""

    job_id: str = Field(primary_key=True, foreign_key="job.id")
    erasures: list[str] = Field(sa_type=JSON)
    tries: list[str] = Field(default_factory=list, sa_type=JSON)  # at replacing it, oldest first
    needs_job: bool = True  # the gateway is to submit one, or to revise the last
    must_retrain: bool = False
    cause: str | None = None  # why it cannot, or how it was settled
    replaced_by: str | None = None
    settled_at: datetime | None = Field(default=None, sa_type=DateTime)


class Errand(SQLModel, table=True):
    """What a party's agent must do, however long it is away: keep a request's ids, or delete a
    job's folder."""

    __table_args__ = (Index("errand_by_party", "party", "done_at"),)

    subject: str = Field(primary_key=True)  # the id of the request or the job
    party: str = Field(primary_key=True)
    party_key: str | None
    is_deletion: bool
    sealed: bytes | None = None  # ids that only the party can open, until it has them
    done_at: datetime | None = Field(default=None, sa_type=DateTime)


def count_requests(session: Session) -> int:
    return session.exec(select(func.count()).select_from(Request)).one()


def all_requests(session: Session) -> Sequence[Request]:
    return session.exec(select(Request).order_by(col(Request.number))).all()


def requests_with_ids(session: Session) -> set[str]:
    return set(session.exec(select(KeptIds.erasure_id)))


def ask_to_delete(session: Session, job_id: str, keys: Mapping[str, str | None]) -> None:
    """`keys` has each party's."""
    asked = session.exec(select(Errand.party_key).where(Errand.subject == job_id)).all()
    for party, key in keys.items():
        if key not in asked:
            session.add(Errand(subject=job_id, party=party, party_key=key, is_deletion=True))


def delete_pieces(session: Session, datasets: Collection[str], erasures: int) -> None:
    """Those that were bought under fewer erasures than are now in force."""
    is_theirs = select(Entry.id).where(
        Entry.id == StoredPiece.entry_id, col(Entry.dataset).in_(datasets)
    )
    session.exec(
        delete(StoredPiece).where(col(StoredPiece.erasures) < erasures, is_theirs.exists())
    )
