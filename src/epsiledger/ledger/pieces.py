"""Finding stored pieces, and purchases that are still under way."""

from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import bindparam, exists
from sqlmodel import col, select

from epsiledger.ledger.database import Ledger
from epsiledger.ledger.tables import Entry, Head, Stage, StoredPiece

# A purchase that is not settled after this long is taken to have failed.
FLIGHT_TIME = timedelta(seconds=10)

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
    return str(ledger.fetch(_CONTENT, id=piece_id)[0][0])


def last_entry_unless_in_flight(ledger: Ledger, plan_digest: str) -> int | None:
    since = ledger.now() - FLIGHT_TIME
    ((sequence, is_in_flight),) = ledger.fetch(_IN_FLIGHT, since=since, plan=plan_digest)
    return None if is_in_flight else int(sequence)
