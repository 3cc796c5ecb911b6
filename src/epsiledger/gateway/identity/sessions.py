"""The sessions behind the console. The ledger holds them, so any gateway serves them."""

from epsiledger.gateway.callers import Caller
from epsiledger.gateway.gateway import Gateway
from epsiledger.gateway.identity.credentials import Claims, SessionHash, TokenHash
from epsiledger.gateway.identity.enrolment import enrol, record_sign_in
from epsiledger.ledger.events import Happening, Kind, record_event
from epsiledger.ledger.floods import refuse_flood
from epsiledger.ledger.glances import glance
from epsiledger.ledger.sessions import add_session, remove_session
from epsiledger.ledger.tokens import Terms, add_token, revoke_token, token_hash

_SIGN_IN_LABEL = "Console sign-in"


def open_session(gateway: Gateway, token: str) -> str:
    """The secret for a cookie, from one of the ledger's tokens."""
    shown = TokenHash(token_hash(token.strip()))
    caller, now = _caller_of(gateway, shown), gateway.ledger.now()
    assert caller.proof
    summary = f"{caller.name} signed in to the console with a token."
    detail = {"token": caller.proof.token_id}
    with gateway.ledger.appending() as (session, head):
        refuse_flood(session, Kind.SIGN_IN, caller.name, now)
        record_event(
            session, head, Happening(Kind.SIGN_IN, caller.name, summary, now, detail=detail)
        )
        return add_session(session, now, caller.stored.policy.sign_in, shown.value)


def open_vouched_session(gateway: Gateway, claims: Claims) -> str:
    """It rests on a token that nobody is given, so it is listed and revoked like any other."""
    ledger, directory = gateway.ledger, gateway.recognition.directory()
    with ledger.appending() as (session, _):
        member = enrol(session, directory, claims)
    directory.user_of(member)  # only now, so that a loss of groups is kept
    with ledger.appending() as (session, head):
        now, terms = ledger.now(), Terms(_SIGN_IN_LABEL, identity=member.identity, is_sign_in=True)
        refuse_flood(session, Kind.SIGN_IN, member.name, now)
        _, token = add_token(session, head, now, member.name, terms)
        record_sign_in(session, head, now, directory, member, "at the console")
        return add_session(session, now, directory.rules, token.hash)


def session_caller(gateway: Gateway, secret: str) -> Caller:
    return _caller_of(gateway, SessionHash(token_hash(secret)))


def _caller_of(gateway: Gateway, shown: TokenHash | SessionHash) -> Caller:
    with gateway.admission.to_authenticate(shown.value):
        return gateway.recognition.by_credential(shown)


def close_session(gateway: Gateway, secret: str) -> None:
    token = glance(gateway.ledger, session_hash=token_hash(secret)).token
    if token:
        remove_session(gateway.ledger, token_hash(secret))
        if token.is_sign_in:
            revoke_token(gateway.ledger, token.id, token.user, alone=True)
