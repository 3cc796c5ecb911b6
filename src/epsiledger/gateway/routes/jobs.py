"""Jobs, for the people who submit and approve them, and for their parties' agents."""

from typing import Annotated, Any

from anyio.to_thread import run_sync
from fastapi import Body, FastAPI, Header, Path, Query, Request, Response, WebSocket
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from epsiledger.errors import Forbidden, NotFound
from epsiledger.gateway.callers import Caller
from epsiledger.gateway.erasures.errands import acknowledge
from epsiledger.gateway.gateway import Gateway
from epsiledger.gateway.jobs import decisions, elsewhere, queue, showing
from epsiledger.gateway.jobs.access import job_for, withheld_from
from epsiledger.gateway.jobs.relay import Relay
from epsiledger.gateway.routes.requests import Authenticated, json_response
from epsiledger.ledger.chain import digest
from epsiledger.ledger.jobs import Job, State, file_parts, file_sizes
from epsiledger.workflows.frames import Calls
from epsiledger.workflows.kinds import described_kinds
from epsiledger.workflows.outcomes import Outcome
from epsiledger.workflows.views import JobEstimate, JobPage, JobState, JobView, Kinds, Progress

SpecBody = Annotated[dict[str, Any], Body(description="See `/v1/jobs/kinds` for its schema.")]
Wait = Annotated[float, Query(ge=0, le=25, description="Seconds to wait for a change.")]
Key = Annotated[str | None, Header(min_length=1, max_length=255)]


class Approval(BaseModel, extra="forbid"):
    digest: str = Field(max_length=64, description="Of the job as you read it.")


class Reason(BaseModel, extra="forbid"):
    reason: str = Field(default="", max_length=1000)


class LedgerKey(BaseModel):
    ledger_key: str = Field(description="It signs charges. Each party pins it.")


def add_to(app: FastAPI, gateway: Gateway) -> None:
    app.state.relay = relay = Relay(gateway)
    _add_for_people(app, gateway)
    _add_for_parties(app, gateway, relay)


def file_response(gateway: Gateway, caller: Caller, job_id: str, name: str) -> Response:
    job = job_for(gateway.ledger, caller, job_id)
    if reason := withheld_from(caller, job):
        raise Forbidden(reason)
    sizes = file_sizes(gateway.ledger, job.id) if job.state == State.DONE else {}
    if name not in sizes:
        raise NotFound("The job has no such file.", f"It has: {', '.join(sizes) or 'none'}.")
    headers = {"Content-Disposition": f'attachment; filename="{name}"', "Cache-Control": "no-store"}
    headers["Content-Length"] = str(sizes[name])
    parts = file_parts(gateway.ledger, job.id, name)
    return StreamingResponse(parts, 200, headers, "application/octet-stream")


def _add_for_people(app: FastAPI, gateway: Gateway) -> None:
    ledger = gateway.ledger

    def shown(caller: Caller, job: Job, status: int = 200) -> Response:
        return json_response(showing.view_of(ledger, caller, job), status)

    @app.get("/v1/jobs/kinds", summary="The kinds of job, with their specs' schemas")
    def kinds(_: Authenticated) -> Kinds:
        return Kinds(kinds=described_kinds())

    @app.post("/v1/jobs/estimate", response_model=JobEstimate, summary="Price a job, for free")
    def estimate(spec: SpecBody, caller: Authenticated) -> Response:
        return json_response(showing.estimate_of(ledger, decisions.drafted(gateway, caller, spec)))

    @app.post("/v1/jobs", response_model=JobView, status_code=201, summary="Submit a job")
    def submit(spec: SpecBody, caller: Authenticated, idempotency_key: Key = None) -> Response:
        return shown(caller, decisions.submit(gateway, caller, spec, idempotency_key), 201)

    @app.get("/v1/jobs", response_model=JobPage, summary="Jobs, newest first")
    def jobs(
        caller: Authenticated,
        state: JobState | None = None,
        before: str | None = None,
        limit: Annotated[int, Query(ge=1, le=200)] = 50,
    ) -> Response:
        return json_response(
            showing.page_of(ledger, caller, [state] if state else [], before, limit)
        )

    @app.get("/v1/jobs/{job_id}", response_model=JobView, summary="A job, its progress and report")
    async def job(
        job_id: str, caller: Authenticated, wait: Wait = 0, known: JobState | None = None
    ) -> Response:
        found = await gateway.job_news.until(
            lambda: job_for(ledger, caller, job_id), lambda job: job.state != known, wait
        )
        return await run_sync(shown, caller, found)

    @app.put(
        "/v1/jobs/{job_id}", response_model=JobView, summary="Change a spec, voiding approvals"
    )
    def revise(job_id: str, spec: SpecBody, caller: Authenticated) -> Response:
        return shown(caller, decisions.revise(gateway, caller, job_id, spec))

    @app.post("/v1/jobs/{job_id}/approve", response_model=JobView, summary="Approve, as an owner")
    def approve(job_id: str, approval: Approval, caller: Authenticated) -> Response:
        return shown(caller, decisions.approve(gateway, caller, job_id, approval.digest))

    @app.post("/v1/jobs/{job_id}/decline", response_model=JobView, summary="Decline, as an owner")
    def decline(job_id: str, caller: Authenticated, why: Reason | None = None) -> Response:
        return shown(caller, decisions.decline(gateway, caller, job_id, why.reason if why else ""))

    @app.post("/v1/jobs/{job_id}/cancel", response_model=JobView, summary="Stop a job everywhere")
    def cancel(job_id: str, caller: Authenticated, why: Reason | None = None) -> Response:
        return shown(caller, decisions.cancel(gateway, caller, job_id, why.reason if why else ""))

    @app.post("/v1/jobs/{job_id}/resume", response_model=JobView, summary="Go on after a failure")
    def resume(job_id: str, caller: Authenticated) -> Response:
        return shown(caller, decisions.resume(gateway, caller, job_id))

    @app.post("/v1/jobs/{job_id}/start", response_model=JobView, summary="Charge an outside run")
    def start(job_id: str, caller: Authenticated) -> Response:
        return shown(caller, elsewhere.start(gateway, caller, job_id))

    @app.post(
        "/v1/jobs/{job_id}/renew", response_model=JobView, summary="Go on with an outside run"
    )
    def renew(job_id: str, progress: Progress, caller: Authenticated) -> Response:
        return shown(caller, elsewhere.renew(gateway, caller, job_id, progress))

    @app.post("/v1/jobs/{job_id}/finish", response_model=JobView, summary="Report an outside run")
    def finish(job_id: str, outcome: Outcome, caller: Authenticated) -> Response:
        return shown(caller, elsewhere.finish(gateway, caller, job_id, outcome))

    @app.get("/v1/jobs/{job_id}/files/{name}", response_class=Response, summary="A job's file")
    def file(job_id: str, name: str, caller: Authenticated) -> Response:
        return file_response(gateway, caller, job_id, name)


def _add_for_parties(app: FastAPI, gateway: Gateway, relay: Relay) -> None:
    @app.get("/v1/parties/ledger-key", summary="The public key that signs jobs' charges")
    def ledger_key() -> LedgerKey:
        return LedgerKey(ledger_key=relay.ledger_key)

    @app.get("/v1/parties/{party}/calls", include_in_schema=False)
    async def calls(party: str, request: Request, known: str = "", wait: Wait = 0) -> Calls:
        def look() -> Calls:
            found = queue.calls_for(gateway, party)
            errands = relay.errands(party)  # read second, so they have all that the calls need
            version = digest([[each.model_dump() for each in found], errands])
            return Calls(calls=found, errands=errands, version=version)

        await run_sync(relay.recognise, party, request.headers.get("Authorization"))
        await run_sync(queue.note_visit, gateway, party)
        return await gateway.job_news.until(look, lambda found: found.version != known, wait)

    @app.post("/v1/parties/{party}/errands/{subject}", status_code=204, include_in_schema=False)
    def errand_done(
        party: str, subject: Annotated[str, Path(pattern="^[0-9a-f]{16}$")], request: Request
    ) -> None:
        relay.recognise(party, request.headers.get("Authorization"))
        acknowledge(gateway, party, subject)

    @app.websocket("/v1/parties/{party}/jobs/{job_id}/{attempt}")
    async def link(socket: WebSocket, party: str, job_id: str, attempt: int) -> None:
        await relay.connect(socket, party, job_id, attempt)
