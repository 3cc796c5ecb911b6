"""A user's tokens, and everyone's for those who oversee."""

from typing import Any

from fastapi import Response
from pydantic import TypeAdapter

from epsiledger.errors import Problem
from epsiledger.gateway.console.forms import explaining_faults
from epsiledger.gateway.console.routing import new_router
from epsiledger.gateway.console.visits import Anyone, Visit
from epsiledger.gateway.identity import tokens

_DAYS: TypeAdapter[dict[str, float]] = TypeAdapter(dict[str, float])
_MOST_LISTED = 500

router = new_router()


@router.get("/tokens")
def listing(visit: Anyone) -> Response:
    return _page(visit)


@router.post("/tokens")
def issue(visit: Anyone) -> Response:
    """The secret is in this reply alone, and never in an address."""
    try:
        with explaining_faults({"days": "Days"}):
            days = _DAYS.validate_python(visit.fields.filled("days")).get("days")
        label = visit.fields["label"].strip()
        return _page(visit, new=tokens.issue_own_token(visit.gateway, visit.caller, label, days))
    except Problem as problem:
        return _page(visit, problem=problem)


@router.post("/tokens/revoke")
def revoke(visit: Anyone) -> Response:
    tokens.revoke_token(visit.gateway, visit.caller, visit.fields["id"])
    return visit.go("tokens", done="revoked", **visit.fields.filled("everyone", "user"))


@router.post("/tokens/revoke-all")
def revoke_all(visit: Anyone) -> Response:
    user = visit.fields["user"]
    tokens.revoke_all_tokens(visit.gateway, visit.caller, user)
    return visit.go("tokens", done="revoked_all", everyone="on", user=user)


def _page(visit: Visit, **values: Any) -> Response:
    everyone, user = bool(visit.fields["everyone"]), visit.fields["user"] or None
    found = tokens.list_tokens(
        visit.gateway, visit.caller, user, everyone=everyone, with_ended=bool(visit.fields["ended"])
    )
    shown: dict[str, Any] = {"tokens": found[:_MOST_LISTED], "count": len(found), "new": None}
    return visit.page("tokens", everyone=everyone, **shown | values)
