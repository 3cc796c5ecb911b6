"""What compliance staff do: file a request, send its ids again, and give up on a model."""

import secrets
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, cast
from uuid import UUID

from sqlmodel import Session, col, select

from epsiledger.analytics_backends.algebra.catalog import Catalog
from epsiledger.analytics_backends.sources.matching import declared_catalog
from epsiledger.errors import Conflict, Forbidden, NotFound, QueryRefused, SourceUnavailable
from epsiledger.gateway.callers import Caller
from epsiledger.gateway.erasures import withdrawals
from epsiledger.gateway.erasures.deliveries import deliver, follow_renames
from epsiledger.gateway.erasures.ids import check_reach, check_reference, checked_ids
from epsiledger.gateway.erasures.records import record, summary_of
from epsiledger.gateway.erasures.scopes import datasets_reached
from epsiledger.gateway.erasures.showing import find_request
from epsiledger.gateway.erasures.upkeep import advance
from epsiledger.gateway.gateway import Gateway
from epsiledger.gateway.governance.rules import require_in_person
from epsiledger.ledger.chain import digest
from epsiledger.ledger.database import Ledger
from epsiledger.ledger.erasures import Request, Withdrawal, count_requests
from epsiledger.ledger.jobs import Job, JobParty
from epsiledger.ledger.tables import Head, Refresh
from epsiledger.policy.datasets import Dataset
from epsiledger.policy.faults import nearest
from epsiledger.policy.models import Policy
from epsiledger.texts import printable
from epsiledger.workflows.erasure_views import Filing, Resending

# A gateway whose clock is ahead may already be in an epoch that begins this soon.
_CLOCKS_DIFFER = timedelta(minutes=2)
_REPLACEMENTS_AWAITED = 10  # by a reply. The rest follow among the chores.


def file_request(
    gateway: Gateway, caller: Caller, filing: Filing, key: UUID | None = None
) -> Request:
    """The same filing under the same `key` is one request."""
    retry = digest([caller.name, key.hex, filing.model_dump(mode="json")]) if key else None
    while not (request := _file(gateway, caller, filing, retry)):
        caller = gateway.again(caller)
    _move_on(gateway)
    return request


def _move_on(gateway: Gateway) -> None:
    gateway.job_news.tell()
    advance(gateway, _REPLACEMENTS_AWAITED)


def _file(gateway: Gateway, caller: Caller, filing: Filing, retry: str | None) -> Request | None:
    """None if the policy has changed meanwhile."""
    require_in_person(caller)
    ledger, stored, ids = gateway.ledger, caller.stored, checked_ids(filing.people)
    _check_scope(ledger, stored.policy, filing)
    check_reference(filing.reference, ids)
    population = _population(stored.policy, filing)
    former = stored.lineage.populations.get(population or "", ())
    request = Request(
        id=secrets.token_hex(8),
        created_at=ledger.now(),
        user=caller.name,
        reference=filing.reference.strip(),
        scope="client" if filing.everyone else "people" if filing.party else "person",
        party=filing.party,
        party_key=_key_of(ledger, stored.policy, filing.party),
        populations=[population, *former] if population else [],
        people=len(ids),
        datasets={},
        former_datasets=[],
        policy_version=stored.version,
        retry=retry,
        notes=[],
    )
    request.datasets = reached = datasets_reached(request, stored)
    request.former_datasets = [old for n in reached for old in stored.lineage.datasets.get(n, ())]
    if ids and not reached:
        raise QueryRefused(
            "The policy has no dataset there, so the ids would reach nobody.",
            "To withdraw the models of a party that has left, erase `everyone` of it.",
        )
    request.notes = check_reach(ids, {n: _catalog(gateway, caller, n) for n in reached if ids})
    with ledger.appending() as (session, head):
        if retry and (first := session.exec(select(Request).filter_by(retry=retry)).first()):
            return first
        if head.policy_version != stored.version:
            return None
        request.number = count_requests(session) + 1
        request.epochs = {
            name: _last_epoch(ledger, session, name, stored.policy.datasets[name], filing.at_once)
            for name, party in reached.items()
            if not party
        }
        session.add(request)
        session.flush()
        deliver(ledger, session, stored, request, ids)
        _record_filing(ledger, session, head, request)
        withdrawals.withdraw_for(ledger, session, head, request)
    return request


def _check_scope(ledger: Ledger, policy: Policy, filing: Filing) -> None:
    if filing.everyone == bool(filing.people) or (filing.everyone and not filing.party):
        raise QueryRefused(
            "A request gives either the ids of `people`, or a `party` and `everyone`."
        )
    for what, name, known in (
        ("party", filing.party, policy.parties),
        ("population", filing.population, policy.populations),
    ):
        if name and name not in known and not (what == "party" and _last_setting(ledger, name)):
            fix = nearest(name, known) or f"it has: {', '.join(known) or 'none'}"
            raise QueryRefused(f"The policy has no {what} `{printable(name)}`; {fix}")


def _last_setting(ledger: Ledger, party: str) -> Mapping[str, Any] | None:
    """Of its jobs. One that has left the policy is still in its models."""
    theirs = select(Job.setting).join(JobParty).where(JobParty.party == printable(party))
    with ledger.reading() as session:
        return session.exec(theirs.order_by(col(Job.created_at).desc()).limit(1)).first()


def _key_of(ledger: Ledger, policy: Policy, party: str | None) -> str | None:
    if party and party not in policy.parties:
        setting = _last_setting(ledger, party) or {}
        return cast(str | None, setting["parties"][party]["key"])
    return policy.parties[party].key if party else None


def _population(policy: Policy, filing: Filing) -> str | None:
    if filing.population or filing.everyone:
        return filing.population
    found = {d.population for d in policy.datasets.values() if filing.party in (None, d.party)}
    if len(found) > 1:
        raise QueryRefused(
            "One id can stand for different people in different populations.",
            f"Name the `population`, one of: {', '.join(sorted(found))}.",
        )
    return min(found, default=None)


def _catalog(gateway: Gateway, caller: Caller, name: str) -> Catalog:
    """A source that is down must not hold a request up."""
    dataset = caller.stored.policy.datasets[name]
    try:
        return declared_catalog(dataset) if dataset.party else gateway.edition(caller, name).catalog
    except (Forbidden, SourceUnavailable):
        return declared_catalog(dataset)


def _last_epoch(
    ledger: Ledger, session: Session, name: str, dataset: Dataset, at_once: bool
) -> dict[str, Any]:
    refresh = session.get(Refresh, name) or Refresh(dataset=name, count=0)
    count, now = refresh.count, ledger.clock()
    ends_at = dataset.epoch_end(now)
    if at_once or ends_at is None or ends_at - now < _CLOCKS_DIFFER:
        refresh.count += 1
        session.add(refresh)
        return {"refreshes": count, "ends_at": ledger.now().isoformat()}
    return {"refreshes": count, "ends_at": ends_at.replace(tzinfo=None).isoformat()}


def _record_filing(ledger: Ledger, session: Session, head: Head, request: Request) -> None:
    detail = request.model_dump(include={"scope", "party", "people", "reference"})
    detail["datasets"] = list(request.datasets)
    deed = f"was filed by {request.user}: {summary_of(request)}"
    record(ledger, session, head, request, request.user, deed, **detail)


def resend(gateway: Gateway, caller: Caller, erasure: str, again: Resending) -> Request:
    """To each place that lacks the ids, and to a party that is named as having lost them."""
    require_in_person(caller)
    ledger, stored, ids = gateway.ledger, caller.stored, checked_ids(again.people)
    with ledger.appending() as (session, head):
        request = find_request(session, erasure)
        if not ids or len(ids) != request.people:
            raise QueryRefused(
                f"The request gave {request.people} ids, and these are {len(ids)}.",
                "Send the same ones, or file another request.",
            )
        if again.party and again.party not in datasets_reached(request, stored).values():
            raise QueryRefused(f"The request reaches no party `{printable(again.party)}`.")
        if again.party and not stored.policy.parties[again.party].key:
            raise QueryRefused(f"The policy gives the party {again.party} no `key`.")
        follow_renames(session, stored.policy)
        if not (places := deliver(ledger, session, stored, request, ids, again.party)):
            raise Conflict("No place is known to lack the ids.", "Name a party that has lost them.")
        request.done_at = None
        deed = f"was sent again, to: {', '.join(places)}."
        record(ledger, session, head, request, caller.name, deed)
    _move_on(gateway)
    return request


def give_up(gateway: Gateway, caller: Caller, erasure: str, job_id: str) -> Request:
    """The model stays withdrawn, and its parties delete what they kept."""
    require_in_person(caller)
    with gateway.ledger.appending() as (session, head):
        request = find_request(session, erasure)
        found = session.get(Withdrawal, job_id) if job_id.isprintable() else None
        if not found or request.id not in found.erasures:
            raise NotFound("The erasure has withdrawn no job with that id.")
        if found.replaced_by:
            raise Conflict(f"Job {found.replaced_by} has already replaced it.")
        if not found.settled_at:
            withdrawals.settle(gateway.ledger, session, head, found, caller.name)
    _move_on(gateway)
    return request
