"""The policy as it stands, and its versions."""

from typing import Annotated, Literal

from fastapi import Path, Response

from epsiledger.gateway.console.routing import new_router
from epsiledger.gateway.console.visits import Overseer
from epsiledger.gateway.governance.versions import list_versions, show_policy
from epsiledger.policy.models import Policy

Tab = Literal["budgets", "grants", "users", "datasets", "parties", "rules", "yaml"]

router = new_router()


@router.get("/policy")
def first_tab(visit: Overseer) -> Response:
    return tab(visit, "budgets")


@router.get("/policy/versions")
def versions(visit: Overseer) -> Response:
    page = list_versions(visit.gateway, visit.caller, visit.fields.whole("before"))
    return visit.page("policy/versions", page=page, view=show_policy(visit.gateway, visit.caller))


@router.get("/policy/versions/{number}")
def version(visit: Overseer, number: Annotated[int, Path(ge=1, lt=2**30)]) -> Response:
    return visit.page("policy/version", view=show_policy(visit.gateway, visit.caller, number))


@router.get("/policy/{name}")
def tab(visit: Overseer, name: Tab) -> Response:
    view = show_policy(visit.gateway, visit.caller)
    return visit.page(f"policy/{name}", view=view, policy=Policy.model_validate(view.document))
