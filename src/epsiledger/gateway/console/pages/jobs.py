"""Submitting, approving and watching jobs."""

import uuid
from typing import Any

from fastapi import Response

from epsiledger.errors import NotFound, Problem, QueryRefused, SetupError
from epsiledger.gateway.console.job_plots import chart_of
from epsiledger.gateway.console.routing import NOTHING_HERE, new_router
from epsiledger.gateway.console.visits import Analyst, Anyone, Visit
from epsiledger.gateway.jobs import decisions, showing
from epsiledger.gateway.jobs.access import job_for, may_cancel, owned_in
from epsiledger.gateway.routes.jobs import file_response
from epsiledger.gateway.routes.requests import json_response
from epsiledger.ledger.jobs import OPEN
from epsiledger.policy.documents import load_document
from epsiledger.workflows.kinds import described_kinds
from epsiledger.workflows.views import as_yaml

_JOBS_A_PAGE = 50
_LONGEST_REASON = 1000

router = new_router()


@router.get("/jobs")
def jobs(visit: Anyone) -> Response:
    states, before = OPEN if visit.fields["open"] else (), visit.fields["before"] or None
    page = showing.page_of(visit.gateway.ledger, visit.caller, states, before, _JOBS_A_PAGE)
    return visit.page("jobs/list", page=page)


@router.get("/jobs/new")
def new_job(visit: Analyst) -> Response:
    return _form(visit)


@router.post("/jobs/new")
def submit(visit: Analyst) -> Response:
    gateway, caller = visit.gateway, visit.caller
    try:
        spec = _written_spec(visit.fields["spec"])
        if visit.fields["step"] == "submit":
            job = decisions.submit(gateway, caller, spec, visit.fields["key"][:255] or None)
            return visit.go(f"jobs/{job.id}", done="submitted")
        estimate = showing.estimate_of(gateway.ledger, decisions.drafted(gateway, caller, spec))
    except Problem as problem:
        return _form(visit, problem)
    return _form(visit, estimate=estimate)


def _written_spec(text: str) -> dict[str, Any]:
    try:
        document, _ = load_document(text, "spec")
    except SetupError as error:
        raise QueryRefused(str(error)) from None
    if not isinstance(document, dict):
        raise QueryRefused("That is not a spec.", "One starts with `kind:` and `parties:`.")
    return document


def _form(visit: Visit, problem: Problem | None = None, estimate: object = None) -> Response:
    policy = visit.policy
    held = [name for name in policy.datasets_of(visit.caller.name) if policy.datasets[name].party]
    return visit.page(
        "jobs/new",
        problem=problem,
        estimate=estimate,
        key=uuid.uuid4().hex,
        kinds=described_kinds(),
        held={name: policy.datasets[name] for name in held},
    )


@router.get("/jobs/{job_id}")
def job(visit: Anyone, job_id: str) -> Response:
    return _page(visit, job_id)


@router.get("/jobs/{job_id}/progress")
def progress(visit: Anyone, job_id: str) -> Response:
    ledger = visit.gateway.ledger
    return json_response(
        showing.view_of(ledger, visit.caller, job_for(ledger, visit.caller, job_id))
    )


@router.get("/jobs/{job_id}/files/{name}")
def file(visit: Anyone, job_id: str, name: str) -> Response:
    return file_response(visit.gateway, visit.caller, job_id, name)


@router.post("/jobs/{job_id}")
def decide(visit: Anyone, job_id: str) -> Response:
    who, reason = (visit.gateway, visit.caller, job_id), visit.fields["reason"][:_LONGEST_REASON]
    try:
        match visit.fields["verdict"]:
            case "approve":
                decisions.approve(*who, visit.fields["digest"])
            case "decline":
                decisions.decline(*who, reason)
            case "cancel":
                decisions.cancel(*who, reason)
            case "resume":
                decisions.resume(*who)
            case _:
                raise NotFound(NOTHING_HERE)
    except Problem as problem:
        return _page(visit, job_id, problem)
    return visit.go(f"jobs/{job_id}")


def _page(visit: Visit, job_id: str, problem: Problem | None = None) -> Response:
    ledger, caller = visit.gateway.ledger, visit.caller
    found = job_for(ledger, caller, job_id)
    view = showing.view_of(ledger, caller, found)
    plots = view.report.plots if view.report else []
    return visit.page(
        "jobs/job",
        problem=problem,
        job=view,
        spec=as_yaml(view.settings),
        rests_on=as_yaml(view.rests_on),
        charts=[(plot, chart) for plot in plots if (chart := chart_of(plot))],
        to_approve=[party for party in owned_in(caller, found) if party not in found.approvals],
        may_cancel=may_cancel(caller, found),
    )
