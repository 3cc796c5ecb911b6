"""Requests as compliance staff and auditors see them."""

from datetime import UTC

from sqlmodel import Session, col, select

from epsiledger.errors import NotFound
from epsiledger.gateway.callers import Caller
from epsiledger.gateway.erasures.records import population_of, summary_of
from epsiledger.gateway.erasures.steps import Steps
from epsiledger.ledger.database import Ledger
from epsiledger.ledger.erasures import Request
from epsiledger.policy.people import OVERSEERS
from epsiledger.workflows.erasure_views import ErasurePage, ErasureSummary, ErasureView


def _summary(request: Request) -> ErasureSummary:
    times = {"created_at": request.created_at, "done_at": request.done_at}
    return ErasureSummary.model_validate(
        request.model_dump(include=set(ErasureSummary.model_fields))
        | {"population": population_of(request), "summary": summary_of(request)}
        | {name: at and at.replace(tzinfo=UTC) for name, at in times.items()}
    )


def find_request(session: Session, erasure: str) -> Request:
    if found := session.get(Request, erasure) if erasure.isprintable() else None:
        return found
    raise NotFound("There is no erasure with that id.", "`epsiledger erasure list` shows them.")


def view_of(ledger: Ledger, caller: Caller, erasure: str) -> ErasureView:
    caller.require(*OVERSEERS)
    with ledger.reading() as session:
        request = find_request(session, erasure)
        steps = Steps(session, caller.stored.policy, caller.refreshes, ledger.now())
        return ErasureView(
            **dict(_summary(request)),
            steps=list(steps.of(request)),
            notes=request.notes,
            certificates=steps.certificates(request),
        )


def page_of(
    ledger: Ledger, caller: Caller, only_open: bool, before: str | None, limit: int
) -> ErasurePage:
    caller.require(*OVERSEERS)
    query = select(Request).order_by(col(Request.number).desc()).limit(limit + 1)
    with ledger.reading() as session:
        if only_open:
            query = query.where(col(Request.done_at).is_(None))
        if before:
            query = query.where(Request.number < find_request(session, before).number)
        found = session.exec(query).all()
    following = found[limit - 1].id if len(found) > limit else None
    return ErasurePage(erasures=list(map(_summary, found[:limit])), next=following)
