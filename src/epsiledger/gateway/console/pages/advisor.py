"""The advisor: which route, what it costs, and why there is a ledger."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from fastapi import Response

from epsiledger.errors import Problem, QueryRefused
from epsiledger.gateway.advice.plots import chart_of, with_error
from epsiledger.gateway.advice.questions import QUESTIONS, TASKS, Answers, Task, Unanswered, Work
from epsiledger.gateway.advice.routes import Advice, recommend
from epsiledger.gateway.advice.showing import Showing
from epsiledger.gateway.advice.spending import Spending, Wish, what_it_buys
from epsiledger.gateway.advice.traffic import Traffic, traffic_of
from epsiledger.gateway.advice.workloads import SETTINGS, Workload
from epsiledger.gateway.console.forms import Fields, explaining_faults
from epsiledger.gateway.console.routing import new_router
from epsiledger.gateway.console.visits import Anyone, Visit

_WORKS = {
    Work.TRAINING: "Training",
    Work.SUM: "Secure sum",
    Work.PRODUCTS: "Products",
    Work.INTERSECTION: "Intersection",
    Work.OVERLAP: "Overlap",
    Work.OVERLAP_SUM: "Overlap sum",
}
_LABELS = {
    "model_mb": "Model size in MB",
    "rounds": "Rounds",
    "clients": "Clients in a round",
    "aggregation": "Aggregation",
    "values": "Counts",
    "ids": "Ids at each party",
    "parties": "Parties with data",
    "method": "Method",
    "epsilon": "Budget ε",
    "delta": "Budget δ",
    "composition": "Composition",
    "mechanism": "Noise",
    "queries": "Queries",
    "price": "ε of each",
    "error": "Error",
}
_YES_OR_NO = [name for name in QUESTIONS if name not in ("task", "people")]

router = new_router()

_traffic_of, _what_it_buys = lru_cache(256)(traffic_of), lru_cache(256)(what_it_buys)
_showing = Showing()


def _page(visit: Visit, name: str, find: Callable[[Fields], object], **values: Any) -> Response:
    """Working a form out takes one of the user's turns, as a query's estimate does."""
    found, problem = None, None
    try:
        with visit.gateway.admission.of_user(visit.caller.name), explaining_faults(_LABELS):
            found = find(visit.fields)
    except Problem as refusal:
        problem = refusal
    return visit.page(f"advisor/{name}", found=found, problem=problem, **values)


@router.get("/advisor")
def route(visit: Anyone) -> Response:
    return _page(visit, "route", _advice, questions=QUESTIONS, tasks=TASKS, yes_or_no=_YES_OR_NO)


def _advice(fields: Fields) -> Advice | None:
    if not fields["task"]:
        return None
    if fields["task"] not in TASKS:
        raise QueryRefused("That is no task.", "Choose one from the list.")
    said = {name: {"yes": True, "no": False}.get(fields[name]) for name in _YES_OR_NO}
    try:
        return recommend(Answers(Task(fields["task"]), fields.whole("people"), **said))
    except Unanswered as question:
        raise QueryRefused("The advice turns on one more answer.", str(question)) from None


@router.get("/advisor/traffic")
def traffic(visit: Anyone) -> Response:
    work = next((each for each in Work if each == visit.fields["work"]), Work.TRAINING)
    needed, optional = SETTINGS[work]

    def find(fields: Fields) -> Traffic | None:
        given = fields.filled(*needed, *optional)
        return _traffic_of(Workload.model_validate({"work": work} | given)) if given else None

    shown = {"work": work, "works": _WORKS, "needed": needed, "optional": optional}
    return _page(visit, "traffic", find, labels=_LABELS, **shown)


@router.get("/advisor/budget")
def budget(visit: Anyone) -> Response:
    def find(fields: Fields) -> Spending | None:
        given = fields.filled(*Wish.model_fields)
        return _what_it_buys(Wish.model_validate(given)) if given else None

    return _page(visit, "budget", find, labels=_LABELS)


@router.get("/advisor/attack")
def attack(visit: Anyone) -> Response:
    found = _showing.attack
    is_running = _showing.has_begun and not (found or _showing.has_failed)
    page = visit.page(
        "advisor/attack",
        attack=found,
        chart=found and chart_of(found),
        showing=_showing,
        is_running=is_running,
        with_error=with_error,
    )
    if is_running:
        page.headers["Refresh"] = "2"
    return page


@router.post("/advisor/attack")
def begin_attack(visit: Anyone) -> Response:
    _showing.begin()
    return visit.go("advisor/attack")
