"""Move every open request on. Each gateway does so every few seconds."""

from collections.abc import Mapping, Sequence
from datetime import timedelta

from sqlalchemy import or_
from sqlmodel import Session, col, select

from epsiledger.errors import LedgerUnavailable
from epsiledger.gateway.erasures.deliveries import catch_up, follow_renames
from epsiledger.gateway.erasures.records import record
from epsiledger.gateway.erasures.replacing import notice_renames, submit_replacement
from epsiledger.gateway.erasures.scopes import erasures_in_force
from epsiledger.gateway.erasures.steps import Steps
from epsiledger.gateway.gateway import Gateway
from epsiledger.gateway.http_problems import log_failure
from epsiledger.ledger.database import Ledger
from epsiledger.ledger.erasures import Errand, Request, Withdrawal, all_requests, delete_pieces
from epsiledger.ledger.glances import glance
from epsiledger.ledger.policies import StoredPolicy
from epsiledger.ledger.tables import Head

# A query of the ended epoch may still be reading, and will store its pieces when it is done.
_STRAGGLERS = timedelta(hours=1)


def advance(gateway: Gateway, most_replacements: int | None = None) -> None:
    ledger = gateway.ledger
    if not _has_work(ledger):
        return
    _submit_replacements(gateway, most_replacements)
    seen = glance(ledger)
    stored = gateway.recognition.directory(seen).stored
    with ledger.appending() as (session, head):
        if head.policy_version != stored.version:
            return
        requests = all_requests(session)
        follow_renames(session, stored.policy)
        if behind := [each for each in requests if each.policy_version < stored.version]:
            catch_up(ledger, session, head, stored, behind)
            notice_renames(session, stored)
        _end_epochs(gateway, session, stored, seen.refreshes, requests)
        steps = Steps(session, stored.policy, seen.refreshes, ledger.now())
        _close_finished(ledger, head, steps, requests)


def _has_work(ledger: Ledger) -> bool:
    is_recent = or_(
        col(Request.done_at).is_(None),
        col(Request.done_at) > ledger.now() - _STRAGGLERS,
        col(Request.policy_version) < select(Head.policy_version).scalar_subquery(),
    )
    return bool(ledger.fetch(select(Request.id).where(is_recent).limit(1)))


def _submit_replacements(gateway: Gateway, most: int | None) -> None:
    with gateway.ledger.reading() as session:
        in_need = session.exec(select(Withdrawal).where(Withdrawal.needs_job).limit(most)).all()
    for each in in_need:
        if gateway.job_news.is_closed:
            return
        try:
            submit_replacement(gateway, each)
        except LedgerUnavailable:
            raise
        except Exception as error:  # one model must not hold up every request
            log_failure(error)


def _end_epochs(
    gateway: Gateway,
    session: Session,
    stored: StoredPolicy,
    refreshes: Mapping[str, int],
    requests: Sequence[Request],
) -> None:
    """Delete what the gateway's own datasets kept from before the erasures now in force."""
    now = gateway.ledger.now()
    for name in (name for name, each in stored.policy.datasets.items() if not each.party):
        if in_force := erasures_in_force(requests, stored, name, refreshes, now).erasures:
            delete_pieces(session, [name, *stored.lineage.datasets.get(name, {})], len(in_force))
            gateway.end_edition(name, in_force)


def _close_finished(ledger: Ledger, head: Head, steps: Steps, requests: Sequence[Request]) -> None:
    keyed = [name for name, party in steps.policy.parties.items() if party.key]
    sealed = col(Errand.sealed).is_not(None), col(Errand.party).in_(keyed)
    # A party that is away holds up very many, which this rules out at once.
    awaited = set(steps.session.exec(select(Errand.subject).where(*sealed)))
    for request in (each for each in requests if not (each.done_at or each.id in awaited)):
        if all(step.is_done for step in steps.of(request)):
            request.done_at = steps.now
            said = (f"{each.about.title()} {each.name}: {each.says}" for each in steps.of(request))
            deed = " ".join(["is done.", *said])
            record(ledger, steps.session, head, request, request.user, deed)
