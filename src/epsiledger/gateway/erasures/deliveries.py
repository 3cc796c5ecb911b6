"""Get a request's ids to every place that it reaches, as the policy changes.

All of this runs in its caller's transaction, which holds the ledger's head.
"""

from collections.abc import Collection, Iterable

from sqlmodel import Session, col, select

from epsiledger.gateway.erasures.kept_ids import keep_ids, kept_ids
from epsiledger.gateway.erasures.records import record
from epsiledger.gateway.erasures.scopes import datasets_reached
from epsiledger.ledger.database import Ledger
from epsiledger.ledger.erasures import Errand, Request, requests_with_ids
from epsiledger.ledger.policies import StoredPolicy
from epsiledger.ledger.tables import Head
from epsiledger.policy.models import Policy
from epsiledger.workflows.parties.erasing import Told, sealed


def deliver(
    ledger: Ledger,
    session: Session,
    stored: StoredPolicy,
    request: Request,
    ids: Collection[str],
    again_to: str | None = None,
) -> list[str]:
    """To each place that lacks them, which it returns. Without `ids`, a party is only noted as
    lacking them."""
    reached = _reach(request, stored)
    places = []
    for party in dict.fromkeys(reached.values()) if request.people else ():
        if party is None:
            if not kept_ids(ledger, session, [request.id]):
                if ids:
                    keep_ids(ledger, session, request.id, ids)
                places.append("the gateway")
            continue
        key, last = stored.policy.parties[party].key, session.get(Errand, (request.id, party))
        is_told = last and (last.done_at or (last.sealed and last.party_key == key))
        if party == again_to or not is_told:
            theirs = {n: stored.policy.datasets[n] for n, at in reached.items() if at == party}
            box = sealed(Told(ids=frozenset(ids), datasets=theirs), key) if key and ids else None
            errand = Errand(subject=request.id, party=party, party_key=key, is_deletion=False)
            errand.sealed, errand.done_at = box, None
            session.merge(errand)
            if key or not last:  # one without a key is no news the second time
                places.append(party)
    return places


def _reach(request: Request, stored: StoredPolicy) -> dict[str, str | None]:
    reached = datasets_reached(request, stored)
    request.datasets, request.policy_version = request.datasets | reached, stored.version
    return reached


def catch_up(
    ledger: Ledger, session: Session, head: Head, stored: StoredPolicy, behind: Iterable[Request]
) -> None:
    """A request is opened again for a place that has come, or changed its key, since."""
    acknowledged = select(Errand.subject, Errand.party).where(col(Errand.done_at).is_not(None))
    told = {
        *map(tuple, session.exec(acknowledged)),
        *((r, None) for r in requests_with_ids(session)),
    }
    for request in behind:
        if told.issuperset((request.id, party) for party in _reach(request, stored).values()):
            continue
        ids = kept_ids(ledger, session, [request.id]).get(request.id, ())
        places = deliver(ledger, session, stored, request, ids)
        if places and request.done_at:
            request.done_at = None
            deed = f"is open again, for: {', '.join(places)}."
            record(ledger, session, head, request, request.user, deed)


def follow_renames(session: Session, policy: Policy) -> None:
    """A party under another name has the same key, and the same state."""
    names = {party.key: name for name, party in policy.parties.items() if party.key}
    renamed = col(Errand.party).not_in(policy.parties), col(Errand.party_key).in_(names)
    for errand in session.exec(select(Errand).where(*renamed)).all():
        name = names[str(errand.party_key)]
        if not session.get(Errand, (errand.subject, name)):
            errand.party = name
    session.flush()
