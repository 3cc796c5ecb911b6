"""Reading the ledger back, and checking that its chain and balances agree."""

from collections.abc import Iterator
from dataclasses import dataclass

from sqlmodel import Session, col, select

from epsiledger.ledger.accounts import Scope, sum_entries
from epsiledger.ledger.chain import FIRST_HASH, entry_hash, policy_digest
from epsiledger.ledger.database import Ledger
from epsiledger.ledger.tables import Balance, Entry, Head, PolicyVersion


@dataclass(frozen=True)
class Verdict:
    entries: int
    head_hash: str
    faults: list[str]


def list_entries(ledger: Ledger, after: int, limit: int, user: str | None = None) -> list[Entry]:
    query = select(Entry).where(Entry.sequence > after).order_by(col(Entry.sequence)).limit(limit)
    with ledger.reading() as session:
        return list(session.exec(query.where(Entry.user == user) if user else query))


def verify(ledger: Ledger) -> Verdict:
    with ledger.reading() as session:
        if ledger.engine.name == "postgresql":  # one snapshot, while gateways go on charging
            session.connection(execution_options={"isolation_level": "REPEATABLE READ"})
        head = session.get_one(Head, 1)
        try:
            faults = [*_chain_faults(session, head), *_balance_faults(session, head)]
        except (ValueError, TypeError) as error:
            faults = [f"A stored value cannot be read: {error}"]
        return Verdict(head.sequence, head.hash, faults)


def _chain_faults(session: Session, head: Head) -> Iterator[str]:
    digests = {}
    for stored in session.exec(select(PolicyVersion)):
        digests[stored.version] = stored.digest
        if stored.digest != policy_digest(stored):
            yield f"Policy version {stored.version} was altered."
    if head.policy_version != max(digests, default=0):
        yield "The current policy is not the newest version."

    sequence, previous = 0, FIRST_HASH
    entries = select(Entry).order_by(col(Entry.sequence)).execution_options(yield_per=1000)
    for entry in session.exec(entries):
        if (entry.sequence, entry.previous_hash) != (sequence + 1, previous):
            yield f"The chain breaks between entries {sequence} and {entry.sequence}."
        if entry.hash != entry_hash(entry):
            yield f"Entry {entry.sequence} was altered."
        if digests.get(entry.policy_version) != entry.policy_digest:
            yield f"Entry {entry.sequence} was charged under a policy that is not stored."
        sequence, previous = entry.sequence, entry.hash
    if (sequence, previous) != (head.sequence, head.hash):
        yield f"The chain ends at entry {sequence}, not where its head says ({head.sequence})."


def _balance_faults(session: Session, head: Head) -> Iterator[str]:
    for balance in session.exec(select(Balance)).all():
        spent = sum_entries(session, Scope.model_validate_json(balance.scope), 0, balance.through)
        if balance.spent != spent or balance.through > head.sequence:
            yield f"The balance of {balance.scope} does not equal the sum of its entries."
