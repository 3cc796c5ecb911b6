"""Filing and following erasure requests."""

from uuid import uuid4

from fastapi import Response
from pydantic import UUID4, TypeAdapter

from epsiledger.errors import Problem
from epsiledger.gateway.console.forms import explaining_faults
from epsiledger.gateway.console.routing import new_router
from epsiledger.gateway.console.visits import Compliance, Overseer, Visit
from epsiledger.gateway.erasures import filing, showing
from epsiledger.workflows.erasure_views import Filing, Resending

_A_PAGE = 50
_LABELS = {"people": "Ids", "reference": "Reference"}
_KEY: TypeAdapter[UUID4 | None] = TypeAdapter(UUID4 | None)

router = new_router()


@router.get("/erasures")
def erasures(visit: Overseer) -> Response:
    return _list(visit)


@router.post("/erasures")
def file(visit: Compliance) -> Response:
    fields = visit.fields
    written = fields.filled("party", "population", "reference", "everyone", "at_once")
    try:
        with explaining_faults(_LABELS):
            asked = Filing.model_validate({**written, "people": _ids(visit)})
            key = _KEY.validate_python(fields["key"] or None)
        request = filing.file_request(visit.gateway, visit.caller, asked, key)
    except Problem as problem:
        return _list(visit, problem)
    return visit.go(f"erasures/{request.id}")


def _ids(visit: Visit) -> list[str]:
    return [line for line in visit.fields["people"].splitlines() if line.strip()]


def _list(visit: Visit, problem: Problem | None = None) -> Response:
    asked = bool(visit.fields["open"]), visit.fields["before"] or None, _A_PAGE
    page = showing.page_of(visit.gateway.ledger, visit.caller, *asked)
    return visit.page("erasures", problem=problem, page=page, key=uuid4())


@router.get("/erasures/{erasure}")
def show(visit: Overseer, erasure: str) -> Response:
    return _page(visit, erasure)


def _page(visit: Visit, erasure: str, problem: Problem | None = None) -> Response:
    view = showing.view_of(visit.gateway.ledger, visit.caller, erasure)
    return visit.page("erasure", problem=problem, erasure=view)


@router.post("/erasures/{erasure}/resend")
def resend(visit: Compliance, erasure: str) -> Response:
    try:
        with explaining_faults(_LABELS):
            again = Resending.model_validate(visit.fields.filled("party") | {"people": _ids(visit)})
        request = filing.resend(visit.gateway, visit.caller, erasure, again)
    except Problem as problem:
        return _page(visit, erasure, problem)
    return visit.go(f"erasures/{request.id}", done="resent")


@router.post("/erasures/{erasure}/give-up")
def give_up(visit: Compliance, erasure: str) -> Response:
    request = filing.give_up(visit.gateway, visit.caller, erasure, visit.fields["job"])
    return visit.go(f"erasures/{request.id}")
