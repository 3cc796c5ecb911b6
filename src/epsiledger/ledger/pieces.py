"""Finding stored pieces, and the purchases that are under way or were made for a request."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import bindparam, delete, exists, or_, update
from sqlmodel import Session, col, select

from epsiledger.errors import Conflict
from epsiledger.ledger.database import Ledger
from epsiledger.ledger.tables import Entry, Head, KeyedRequest, Stage, StoredPiece

# A purchase that is not settled after this long is taken to have failed.
FLIGHT_TIME = timedelta(seconds=10)

# For a query that is still running, and a gateway whose clock is behind.
_KEPT_PAST_EXPIRY = timedelta(days=1)
_DELETED_AT_ONCE = 200  # charges wait meanwhile

_EXPIRED = (
    select(StoredPiece.id)
    .where(col(StoredPiece.expires_at) < bindparam("before"))
    .limit(_DELETED_AT_ONCE)
)
_FAMILY = (
    select(StoredPiece.id, StoredPiece.entry_id, StoredPiece.about)
    .where(StoredPiece.family == bindparam("family"))
    .order_by(
        (col(StoredPiece.outline) == bindparam("outline")).desc(),
        col(StoredPiece.strength).desc(),
        col(StoredPiece.sequence).desc(),
    )
    .limit(300)
)
_CONTENT = select(StoredPiece.content).where(StoredPiece.id == bindparam("id"))
_IN_FLIGHT = select(
    Head.sequence,
    exists().where(
        col(Entry.created_at) > bindparam("since"),
        col(Entry.plan_digest) == bindparam("plan"),
        ~exists().where(col(Stage.entry_id) == Entry.id, col(Stage.is_last)),
    ),
)


class Listing(NamedTuple):
    id: str
    entry_id: str
    about: str


def list_pieces(ledger: Ledger, family: str, outline: str) -> list[Listing]:
    """Those of this outline first, and the most precise of them first."""
    return [Listing(*row) for row in ledger.fetch(_FAMILY, family=family, outline=outline)]


def piece_content(ledger: Ledger, piece_id: str) -> str:
    if not (found := ledger.fetch(_CONTENT, id=piece_id)):
        raise Conflict("An erasure has just ended the epoch of this answer.", "Ask again.")
    return str(found[0][0])


def expire_pieces(session: Session, dataset: str, now: datetime) -> None:
    """Their epoch has been ended by hand."""
    is_its = exists().where(col(Entry.id) == StoredPiece.entry_id, col(Entry.dataset) == dataset)
    is_live = or_(col(StoredPiece.expires_at).is_(None), col(StoredPiece.expires_at) > now)
    session.exec(update(StoredPiece).where(is_live, is_its).values(expires_at=now))


def delete_expired_pieces(ledger: Ledger) -> None:
    """It writes nothing while there are none."""
    while found := ledger.fetch(_EXPIRED, before=ledger.now() - _KEPT_PAST_EXPIRY):
        with ledger.appending() as (session, _):  # or two gateways could deadlock on the same rows
            session.exec(
                delete(StoredPiece).where(col(StoredPiece.id).in_([row.id for row in found]))
            )


def entries_under(ledger: Ledger, user: str, keys: Collection[str]) -> list[Entry]:
    """What these idempotency keys were charged, in order."""
    charged = select(Entry).join(KeyedRequest).order_by(col(Entry.sequence))
    with ledger.reading() as session:
        own = charged.where(KeyedRequest.user == user, col(KeyedRequest.key).in_(keys))
        return list(session.exec(own))


def last_entry_unless_in_flight(
    ledger: Ledger, plan_digest: str, failed_at: datetime | None = None
) -> int | None:
    """A purchase that was charged by `failed_at` is known to be over."""
    since = max(ledger.now() - FLIGHT_TIME, failed_at or datetime.min)
    ((sequence, is_in_flight),) = ledger.fetch(_IN_FLIGHT, since=since, plan=plan_digest)
    return None if is_in_flight else int(sequence)
