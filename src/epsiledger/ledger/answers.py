"""Stored releases and idempotency keys. Of two that race, only the first recorded is ever sent."""

from dataclasses import dataclass

from sqlalchemy.exc import IntegrityError
from sqlmodel import Session, col, select

from epsiledger.errors import Conflict
from epsiledger.ledger.database import Ledger
from epsiledger.ledger.tables import Entry, KeyedRequest, Release
from epsiledger.mechanisms.costs import Price


@dataclass(frozen=True)
class RequestKey:
    user: str
    key: str
    digest: str  # of the request that the key stands for


@dataclass(frozen=True)
class Attempt:
    """How far an earlier request with the same key got."""

    entry: Entry | None = None
    release: Release | None = None
    answer: str | None = None


def _find_key(session: Session, key: RequestKey) -> KeyedRequest | None:
    found = session.get(KeyedRequest, (key.user, key.key))
    if found and found.digest != key.digest:
        raise Conflict(
            "This Idempotency-Key was already used for a different request.",
            "Send the first request unchanged, or use a new key.",
        )
    return found


def claim_key(session: Session, key: RequestKey) -> KeyedRequest:
    """The key's row, made if need be. The caller holds the head."""
    claimed = _find_key(session, key) or KeyedRequest(user=key.user, key=key.key, digest=key.digest)
    session.add(claimed)
    return claimed


def earlier_attempt(ledger: Ledger, key: RequestKey) -> Attempt:
    with ledger.reading() as session:
        found = _find_key(session, key)
        if not found or found.answer:
            return Attempt(answer=found.answer if found else None)
        entry = session.exec(select(Entry).where(Entry.id == found.entry_id)).one()
        return Attempt(entry, session.get(Release, entry.id))


def record_answer(ledger: Ledger, key: RequestKey, answer: str) -> str:
    """Store the key's answer unless it has one, and give the one that is stored."""
    with ledger.appending() as (session, _):
        claimed = claim_key(session, key)
        claimed.answer = claimed.answer or answer
        return claimed.answer


def record_release(ledger: Ledger, entry: Entry, reuse_key: str, content: str) -> Release:
    """Store what the entry bought unless that is stored, and give the one that is."""
    release = Release(entry_id=entry.id, reuse_key=reuse_key, as_of=ledger.now(), content=content)
    try:
        with ledger.writing() as session:
            session.add(release)
    except IntegrityError:
        with ledger.reading() as session:
            return session.get_one(Release, entry.id)
    return release


def find_release(ledger: Ledger, reuse_key: str, price: Price) -> Release | None:
    """The most precise stored release of a plan, if it is as precise as this price would buy."""
    query = (
        select(Entry)
        .join(Release, col(Release.entry_id) == Entry.id)
        .where(Release.reuse_key == reuse_key, Entry.mechanism == price.mechanism.value)
        .order_by(col(Entry.epsilon).desc(), col(Entry.delta).desc(), col(Entry.sequence).desc())
    )
    with ledger.reading() as session:
        for entry in session.exec(query.limit(20)).all():
            if entry.price.is_as_precise_as(price):
                return session.get_one(Release, entry.id)
    return None
