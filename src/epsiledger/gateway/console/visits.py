"""What a page is handed: who is signed in, what they sent, and ways to reply."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http import HTTPStatus
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import Depends, Request, Response
from fastapi.responses import RedirectResponse

from epsiledger.errors import Problem
from epsiledger.gateway.callers import Caller
from epsiledger.gateway.console import guards
from epsiledger.gateway.console.forms import Fields, Sent
from epsiledger.gateway.console.rendering import render
from epsiledger.gateway.gateway import Gateway
from epsiledger.gateway.governance.approvals import count_pending
from epsiledger.gateway.identity.sessions import session_caller
from epsiledger.gateway.jobs.access import count_to_approve
from epsiledger.policy.models import Policy
from epsiledger.policy.people import OVERSEERS, Role

Link = tuple[str, str, int]  # a page, its name, and how many things wait there

# An address names one of these, so that a link cannot put its own words on a page.
_DONE = {
    "asked": "Your request was sent to compliance staff.",
    "submitted": "It is charged, and starts, once every owner has approved.",
    "applied": "The change is in force.",
    "proposed": "The change waits for a second approver.",
    "divided": "What tightens is in force. What loosens waits for a second approver.",
    "unchanged": "The policy already says that, so nothing changed.",
    "approved": "Approved. The change is in force.",
    "endorsed": "You have approved it. It now waits for a second approver.",
    "declined": "Declined.",
    "withdrawn": "Withdrawn.",
    "frozen": "The freeze is in force on every gateway.",
    "revoked": "Revoked. It no longer works on any gateway.",
    "revoked_all": "All their tokens and sessions have ended.",
    "resent": "The ids were sent again.",
    "refreshed": "The dataset's next queries read its source again, and are charged.",
}


@dataclass(frozen=True)
class Visit:
    request: Request
    gateway: Gateway
    caller: Caller
    fields: Fields
    form_token: str

    @property
    def policy(self) -> Policy:
        return self.caller.stored.policy

    @property
    def roles(self) -> tuple[Role, ...]:
        return self.caller.user.roles

    @property
    def governs(self) -> bool:
        return Role.COMPLIANCE in self.roles

    @property
    def frozen(self) -> list[str]:
        """Of the datasets that the caller may know of."""
        own = self.policy.datasets_of(self.caller.name)
        return [name for name in self.policy.frozen if self.caller.oversees or name in own]

    @property
    def done(self) -> str | None:
        return _DONE.get(self.fields["done"])

    def menu(self) -> Iterator[tuple[str, list[Link]]]:
        if self.caller.oversees:
            yield "Oversight", _links("overview", "spending", "entries", "events", "reports")
            inbox = ("approvals", "Approvals", count_pending(self.gateway, self.caller))
            freeze = _links("freeze") * self.governs
            yield "Control", [*_links("policy"), inbox, *_links("erasures"), *freeze]
        if Role.ANALYST in self.roles:
            yield "Analysis", _links("query", "schema", "history", "budget")
        if self.policy.parties:
            yield (
                "Joint work",
                [("jobs", "Jobs", count_to_approve(self.gateway.ledger, self.caller))],
            )
        yield "Planning", _links("advisor")
        yield "Account", _links("tokens")

    def page(self, template: str, /, problem: Problem | None = None, **values: Any) -> Response:
        """With a problem, it shows it and takes its status."""
        status = problem.status if problem else HTTPStatus.OK
        return render(template, status, visit=self, problem=problem, **values)

    def link(self, page: str, /, **fields: Any) -> str:
        query = urlencode({name: each for name, each in fields.items() if each not in ("", None)})
        return f"{guards.HOME}/{page}{'?' * bool(query)}{query}"

    def here(self, **changed: Any) -> str:
        """This page's address, with some of its fields changed."""
        page = self.request.url.path.removeprefix(f"{guards.HOME}/")
        return self.link(page, **{**self.request.query_params, "done": None, **changed})

    def go(self, page: str, /, at: str = "", **fields: Any) -> Response:
        address = self.link(page, **fields) + (at and f"#{at}")
        return RedirectResponse(address, HTTPStatus.SEE_OTHER)


def _links(*pages: str) -> list[Link]:
    return [(page, page.capitalize(), 0) for page in pages]


def _with_role(*roles: Role) -> Callable[..., Visit]:
    def visit(request: Request, fields: Sent) -> Visit:
        gateway, secret = request.app.state.gateway, guards.read_cookie(request, guards.SESSION)
        caller = session_caller(gateway, secret)
        found = request.state.visit = Visit(
            request, gateway, caller, fields, guards.form_token(secret)
        )
        if request.method == "POST":
            guards.check_form_token(secret, fields["csrf"])
        if roles:
            caller.require(*roles)
        return found

    return visit


Anyone = Annotated[Visit, Depends(_with_role())]
Analyst = Annotated[Visit, Depends(_with_role(Role.ANALYST))]
Overseer = Annotated[Visit, Depends(_with_role(*OVERSEERS))]
Compliance = Annotated[Visit, Depends(_with_role(Role.COMPLIANCE))]
