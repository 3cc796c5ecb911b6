"""The inbox of changes and requests for budget, and deciding them."""

from fastapi import Response

from epsiledger.errors import NotFound, Problem
from epsiledger.gateway.console.forms import explaining_faults
from epsiledger.gateway.console.routing import NOTHING_HERE, new_router
from epsiledger.gateway.console.visits import Anyone, Overseer, Visit
from epsiledger.gateway.governance import approvals
from epsiledger.gateway.governance.messages import Approval
from epsiledger.ledger.proposals import State

_VERDICTS = {
    "approve": approvals.approve,
    "decline": approvals.decline,
    "withdraw": approvals.withdraw,
}

router = new_router()


@router.get("/approvals")
def inbox(visit: Overseer) -> Response:
    state = None if visit.fields["all"] else State.PENDING
    page = approvals.list_proposals(
        visit.gateway, visit.caller, state, before=visit.fields.whole("before")
    )
    return visit.page("approvals", page=page)


@router.get("/approvals/{number}")
def proposal(visit: Overseer, number: int) -> Response:
    return _page(visit, number)


@router.post("/approvals/{number}")
def decide(visit: Anyone, number: int) -> Response:
    if not (verdict := _VERDICTS.get(visit.fields["verdict"])):
        raise NotFound(NOTHING_HERE)
    names = ["note", "seen_version", *["epsilon"] * (verdict is approvals.approve)]
    try:
        with explaining_faults({"note": "Note", "epsilon": "Limit to grant"}):
            decision = Approval.model_validate(visit.fields.filled(*names), strict=False)
        state = verdict(visit.gateway, visit.caller, number, decision).state
    except Problem as problem:
        if not visit.caller.oversees:
            raise
        return _page(visit, number, problem)
    page = f"approvals/{number}" if visit.caller.oversees else "budget"
    return visit.go(page, done="endorsed" if state is State.PENDING else state.value)


def _page(visit: Visit, number: int, problem: Problem | None = None) -> Response:
    shown = approvals.show_proposal(visit.gateway, visit.caller, number)
    return visit.page("proposal", proposal=shown, problem=problem)
