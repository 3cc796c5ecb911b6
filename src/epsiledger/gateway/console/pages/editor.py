"""The SQL editor: a price before running, and an answer after."""

import secrets
from http import HTTPStatus
from typing import Annotated, Any

from fastapi import Path, Response

from epsiledger.errors import NotFound, Problem, QueryRefused
from epsiledger.gateway.console import results
from epsiledger.gateway.console.formats import exact, plain
from epsiledger.gateway.console.forms import explaining_faults
from epsiledger.gateway.console.pages.logs import visible_entry
from epsiledger.gateway.console.pages.schema import example_for, schemas_of
from epsiledger.gateway.console.routing import new_router
from epsiledger.gateway.console.visits import Analyst, Visit
from epsiledger.gateway.estimates import estimate_query
from epsiledger.gateway.messages import Answer, QueryRequest
from epsiledger.gateway.release_path import answer_query
from epsiledger.gateway.routes.queries import with_written_price
from epsiledger.gateway.wire.prices import ALLOWED, request_for
from epsiledger.ledger.answers import RequestKey, earlier_attempt
from epsiledger.ledger.chain import digest
from epsiledger.ledger.runs import Run, find_run, keep_run

Draft = dict[str, str]  # the editor's fields, as typed
Key = Annotated[str, Path(pattern="^[0-9a-f]{32}$")]

_FIELDS = ("sql", "dataset", *ALLOWED)
_PAGE_ROWS = 200

router = new_router()


@router.get("/query")
def editor(visit: Analyst) -> Response:
    if sequence := visit.fields.whole("entry"):
        entry = visible_entry(visit, sequence)
        return _editor_page(visit, {"sql": entry.query, "dataset": entry.dataset})
    return _editor_page(visit, _typed(visit))


@router.post("/price")
def price(visit: Analyst) -> Response:
    return visit.page("parts/price", **_priced(visit, _typed(visit)))


@router.post("/query")
def run(visit: Analyst) -> Response:
    draft, ledger = _typed(visit), visit.gateway.ledger
    if visit.fields["only_price"]:
        return _editor_page(visit, draft)
    try:
        request = _request(draft)
        # The same form with the same request has the same key, however often it is sent.
        key = digest([visit.fields["attempt"], request.model_dump()])[:32]
        answer = answer_query(visit.gateway, visit.caller, request, key, door="console")
    except Problem as problem:
        # After an outage the attempt stays the same, so a retry runs under any charge it made.
        is_outage = problem.status == HTTPStatus.SERVICE_UNAVAILABLE
        same = visit.fields.filled("attempt") if is_outage else {}
        return _editor_page(visit, draft, problem=problem, **same)
    kept = Run(
        user=visit.caller.name,
        key=key,
        created_at=ledger.now(),
        dataset=visit.caller.dataset_for(request.sql, request.dataset),
        request=request.model_dump_json(),
        epsilon=answer.charge.epsilon if answer.charge else None,
    )
    keep_run(ledger, kept)
    return visit.go(f"answers/{key}", at="result")


@router.get("/answers/{key}")
def answer(visit: Analyst, key: Key) -> Response:
    request, found = _stored(visit, key)
    columns = results.lay_out(found)
    measures, wanted = results.measures_of(columns), visit.fields.whole("chart")
    measure = next((each for each in measures if each.at == wanted), next(iter(measures), None))
    start = min(visit.fields.whole("start") or 0, max(len(found.rows) - 1, 0))
    own = request.model_dump(exclude_defaults=True)
    return _editor_page(
        visit,
        {name: plain(own.get(name, "")) for name in _FIELDS},
        answer=found,
        columns=columns,
        measures=measures,
        measure=measure,
        picture=measure and results.picture_of(found, columns, measure),
        shown=range(start, min(start + _PAGE_ROWS, len(found.rows))),
        page_size=_PAGE_ROWS,
    )


@router.get("/answers/{key}/csv")
def download(visit: Analyst, key: Key) -> Response:
    content = results.as_csv(_stored(visit, key)[1])
    headers = {"Content-Disposition": f'attachment; filename="answer-{key[:8]}.csv"'}
    return Response(content, headers=headers, media_type="text/csv")


def _editor_page(visit: Visit, draft: Draft, **values: Any) -> Response:
    schemas = schemas_of(visit)
    prices = {each.settings.query.epsilon for each in schemas}
    table = next((table for each in schemas for table in each.tables), None)
    shown: dict[str, Any] = {
        "draft": dict.fromkeys(_FIELDS, "") | draft,
        "attempt": secrets.token_hex(16),
        "schemas": schemas,
        "datasets": [each.name for each in schemas],
        "usual": f"{exact(prices.pop())} by default" if len(prices) == 1 else "The default",
        "example": example_for(table) if table else "",
        "answer": None,
    }
    return visit.page("query", **shown | _priced(visit, draft) | values)


def _typed(visit: Visit) -> Draft:
    return visit.fields.filled(*_FIELDS)


def _request(draft: Draft) -> QueryRequest:
    if "sql" not in draft:
        raise QueryRefused("There is no SQL to run.", "Write a SELECT.")
    price = {name: draft[name].strip().lower() for name in ALLOWED if draft.get(name)}
    for name, written in price.items():
        try:
            request_for("SELECT", None, {name: written})
        except (KeyError, ValueError):
            raise QueryRefused(
                f"`{written[:60]}` is not a valid {name}.", f"Give {ALLOWED[name]}."
            ) from None
    with explaining_faults({"dataset": "Dataset"}):
        return with_written_price(request_for(draft["sql"], draft.get("dataset") or None, price))


def _priced(visit: Visit, draft: Draft) -> dict[str, Any]:
    """An error has no price beforehand, so its request is estimated at its epsilon."""
    priced: dict[str, Any] = dict.fromkeys(("estimate", "price", "refusal"))
    if draft.get("sql"):
        try:
            priced["price"] = request = _request(draft)
            at_epsilon = request.model_copy(update={"error": None})
            priced["estimate"] = estimate_query(visit.gateway, visit.caller, at_epsilon)
        except Problem as refusal:
            priced["refusal"] = refusal
    return priced


def _stored(visit: Visit, key: str) -> tuple[QueryRequest, Answer]:
    """As for any retry, the grant is checked again, and a freeze holds."""
    ledger, user = visit.gateway.ledger, visit.caller.name
    if kept := find_run(ledger, user, key):
        request = QueryRequest.model_validate_json(kept.request)
        visit.caller.dataset_for(request.sql, kept.dataset)
        earlier = earlier_attempt(ledger, RequestKey(user, key, digest(request.model_dump())))
        if earlier.answer:
            return request, Answer.model_validate_json(earlier.answer)
    raise NotFound(
        "You have no answer at this address.",
        "Only whoever ran a query can open it, and a free answer only for a week.",
    )
