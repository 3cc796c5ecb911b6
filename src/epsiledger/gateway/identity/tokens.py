"""What callers may do with tokens. Nobody can make one for anyone else."""

from collections.abc import Iterable

from sqlalchemy import func
from sqlmodel import select

from epsiledger.errors import Conflict, Forbidden, NotFound, Unauthenticated
from epsiledger.gateway.callers import Caller
from epsiledger.gateway.gateway import Gateway
from epsiledger.gateway.identity.credentials import is_name
from epsiledger.gateway.identity.token_views import NewToken, TokenView, view_of
from epsiledger.ledger import tokens
from epsiledger.ledger.events import Kind
from epsiledger.ledger.floods import refuse_flood
from epsiledger.ledger.tokens import Terms, Token
from epsiledger.policy.people import OVERSEERS, Role

MOST_ACTIVE = 100  # for each user
MOST_ENDED_LISTED = 1000


def list_tokens(
    gateway: Gateway,
    caller: Caller,
    user: str | None = None,
    *,
    everyone: bool = False,
    with_ended: bool = False,
) -> list[TokenView]:
    """Newest first: the caller's own, or for overseers one user's or everyone's."""
    _require_present(caller)
    if everyone or user not in (None, caller.name):
        caller.require(*OVERSEERS)
    if user is not None and not is_name(user):
        return []
    whose = user or (None if everyone else caller.name)
    limit = MOST_ENDED_LISTED if with_ended else None
    views = _views(gateway, tokens.find_tokens(gateway.ledger, whose, with_ended, limit))
    return [view for view in views if with_ended or view.state == "active"]


def issue_own_token(
    gateway: Gateway, caller: Caller, label: str = "", days: float | None = None
) -> NewToken:
    """It ends no later than what the caller came with, or a stolen token could renew itself."""
    _require_present(caller)
    ledger, proof = gateway.ledger, caller.proof
    if proof and proof.lasts_until <= ledger.now():
        raise Unauthenticated("Your sign-in is too old to make a token with.", "Sign in again.")
    with ledger.appending() as (session, head):
        now = ledger.now()
        active = select(func.count()).where(Token.user == caller.name, tokens.is_unended(now))
        if session.exec(active).one() >= MOST_ACTIVE:
            raise Conflict(f"A user may have {MOST_ACTIVE} tokens at a time.", "Revoke some.")
        refuse_flood(session, Kind.TOKEN_ISSUED, caller.name, now)
        terms = Terms(label, days)
        if proof:
            terms = Terms(label, days, proof.lasts_until, proof.identity, proof.token_id)
        secret, token = tokens.add_token(session, head, now, caller.name, terms)
        tokens.record_issue(session, head, token, caller.name)
    try:
        gateway.again(caller)
    except Unauthenticated:  # they were revoked or removed meanwhile, which this must not outrun
        tokens.revoke_token(ledger, token.id, caller.name)
        raise
    return NewToken(**_views(gateway, [token])[0].model_dump(), token=secret)


def revoke_token(gateway: Gateway, caller: Caller, token_id: str) -> TokenView:
    """One of the caller's own, or for compliance staff anyone's."""
    _require_present(caller)
    only_of = None if Role.COMPLIANCE in caller.user.roles else caller.name
    token = tokens.revoke_token(gateway.ledger, token_id, caller.name, only_of)
    if token is None:
        raise NotFound("You have no token with that id.", "`GET /v1/tokens` lists them.")
    return _views(gateway, [token])[0]


def revoke_all_tokens(gateway: Gateway, caller: Caller, user: str) -> list[TokenView]:
    """This also ends their sessions, and the access tokens that the provider has given them."""
    _require_present(caller)
    if user != caller.name:
        caller.require(Role.COMPLIANCE)
    return _views(
        gateway, tokens.revoke_all(gateway.ledger, user, caller.name) if is_name(user) else []
    )


def _require_present(caller: Caller) -> None:
    if caller.via:
        raise Forbidden(
            f"{caller.via} acts for {caller.name} only in queries, and cannot manage their tokens."
        )


def _views(gateway: Gateway, found: Iterable[Token]) -> list[TokenView]:
    directory, now = gateway.recognition.directory(), gateway.ledger.now()
    return [view_of(token, directory.rules, directory.roster, now) for token in found]
