"""The HTTP door."""

from datetime import UTC
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Header, Query, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel

from epsiledger.analytics_backends.limits import SQL_BYTES
from epsiledger.errors import QueryRefused
from epsiledger.gateway.budgets import list_accounts
from epsiledger.gateway.callers import Caller
from epsiledger.gateway.estimates import estimate_query
from epsiledger.gateway.gateway import Gateway
from epsiledger.gateway.http_problems import PROBLEM_TYPE, RequestGuard, answer_with_problems
from epsiledger.gateway.messages import (
    Accounts,
    Answer,
    EntryPage,
    EntryView,
    Estimate,
    ProblemDetails,
    QueryRequest,
)
from epsiledger.gateway.release_path import answer_query
from epsiledger.gateway.wire.errors import WireError
from epsiledger.gateway.wire.prices import mentions_price, price_in_comments, request_for
from epsiledger.gateway.wire.words import split
from epsiledger.ledger.audit import list_entries
from epsiledger.ledger.glances import glance
from epsiledger.policy.models import OVERSEERS

Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]
IdempotencyKey = Annotated[
    str | None,
    Header(
        min_length=1,
        max_length=255,
        description="A retry with the same key and request gets the same answer, and pays nothing.",
    ),
]
After = Annotated[int, Query(ge=0, lt=2**63, description="The `next` of the page before.")]
PageSize = Annotated[int, Query(ge=1, le=1000)]

_PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {
        "description": "A refusal or a failure.",
        "content": {PROBLEM_TYPE: {"schema": ProblemDetails.model_json_schema()}},
    }
    for status in ("4XX", "5XX")
}


def create_app(gateway: Gateway) -> FastAPI:
    app = FastAPI(
        title="epsiledger",
        summary="Differentially private SQL, charged to a durable ledger that refuses.",
        version=version("epsiledger"),
        responses=_PROBLEMS,
        redoc_url=None,
    )
    app.add_middleware(RequestGuard)
    answer_with_problems(app)

    def authenticated(bearer: Bearer) -> Caller:
        return gateway.authenticate(bearer.credentials if bearer else None)

    Authenticated = Annotated[Caller, Depends(authenticated)]

    @app.get("/healthz", summary="Whether the gateway is ready")
    def health() -> dict[str, str]:
        glance(gateway.ledger)  # without its ledger, a gateway answers nothing
        return {"status": "ok"}

    @app.post("/v1/query", response_model=Answer, summary="Answer SQL privately")
    def query(
        request: QueryRequest, bearer: Bearer, idempotency_key: IdempotencyKey = None
    ) -> Response:
        return _json(
            answer_query(gateway, authenticated(bearer), _priced(request), idempotency_key)
        )

    @app.post("/v1/estimate", response_model=Estimate, summary="Price a query, for free")
    def estimate(request: QueryRequest, caller: Authenticated) -> Response:
        return _json(estimate_query(gateway, caller, _priced(request)))

    @app.get("/v1/budget", response_model=Accounts, summary="The caller's accounts")
    def budget(caller: Authenticated) -> Response:
        return _json(list_accounts(gateway, caller))

    @app.get("/v1/history", response_model=EntryPage, summary="The caller's own charges")
    def history(caller: Authenticated, after: After = 0, limit: PageSize = 100) -> Response:
        return _json(_page(gateway, after, limit, caller.name))

    @app.get("/v1/audit/entries", response_model=EntryPage, summary="Every charge, oldest first")
    def entries(caller: Authenticated, after: After = 0, limit: PageSize = 100) -> Response:
        caller.require(*OVERSEERS)
        return _json(_page(gateway, after, limit, None))

    return app


def _priced(request: QueryRequest) -> QueryRequest:
    """As on the wire, a comment can set the price. The request's own fields come first."""
    if not mentions_price(request.sql) or len(request.sql) >= SQL_BYTES:
        return request
    try:
        written = price_in_comments(each for part in split(request.sql) for each in part.comments)
    except WireError as error:
        raise QueryRefused(error.cause, error.way_out) from None
    own = request.model_dump(exclude_defaults=True)
    return request_for(request.sql, None, written).model_copy(update=own)


def _json(message: BaseModel) -> Response:
    return Response(
        message.model_dump_json(),
        headers={"Cache-Control": "no-store"},
        media_type="application/json",
    )


def _page(gateway: Gateway, after: int, limit: int, user: str | None) -> EntryPage:
    found = list_entries(gateway.ledger, after, limit + 1, user)
    views = [EntryView.model_validate(entry) for entry in found[:limit]]
    for view in views:
        view.created_at = view.created_at.replace(tzinfo=UTC)
    return EntryPage(entries=views, next=str(views[-1].sequence) if len(found) > limit else None)
