"""Bearer tokens. Each is 256 random bits, so a plain hash is enough to store it."""

import hashlib
import hmac
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from pydantic import JsonValue
from sqlalchemy import ColumnElement, DateTime, and_
from sqlmodel import Field, Session, SQLModel, col, select

from epsiledger.errors import QueryRefused
from epsiledger.ledger.database import Ledger
from epsiledger.ledger.events import Happening, Kind, record_event
from epsiledger.ledger.members import Member
from epsiledger.ledger.policies import OWNER
from epsiledger.ledger.tables import Head, PolicyVersion
from epsiledger.policy.people import SignIn

PREFIX = "eps_"
LABEL_CHARACTERS = 100

_SCRAM_ITERATIONS = 4096
_SALT_BYTES = 16


class UserSalt(SQLModel, table=True):
    __tablename__ = "user_salt"

    user: str = Field(primary_key=True)
    salt: bytes
    iterations: int


class Token(SQLModel, table=True):
    """A token's SHA-256 hash and its SCRAM-SHA-256 verifier. The token itself is never stored."""

    hash: str = Field(primary_key=True)
    id: str = Field(unique=True)
    user: str = Field(index=True, foreign_key="user_salt.user")
    label: str
    identity: str | None  # the provider's account, if it comes of a sign-in
    is_sign_in: bool  # it stands for one, and nobody has its secret
    made_with: str | None = None  # the id of the token that asked for it
    policy_version: int  # when it was issued
    created_at: datetime = Field(sa_type=DateTime)
    expires_at: datetime = Field(sa_type=DateTime)
    revoked_at: datetime | None = Field(default=None, sa_type=DateTime)
    stored_key: bytes
    server_key: bytes


class SeenToken(NamedTuple):
    hash: str
    id: str
    user: str
    identity: str | None
    is_sign_in: bool
    policy_version: int
    created_at: datetime
    expires_at: datetime
    revoked_at: datetime | None


@dataclass(frozen=True)
class Terms:
    """What a new token is asked to be."""

    label: str = ""
    days: float | None = None  # by default, as the policy says
    not_after: datetime = datetime.max
    identity: str | None = None
    made_with: str | None = None
    is_sign_in: bool = False


@dataclass(frozen=True)
class ScramSecrets:
    salt: bytes
    iterations: int
    keys: list[tuple[str, bytes, bytes]]  # each token's hash, stored key and server key


def token_hash(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def expiry_of(token: Token | SeenToken, rules: SignIn) -> datetime:
    """A lower limit in the policy shortens the tokens that are already out."""
    longest = rules.session_length if token.identity else timedelta(days=rules.max_token_days)
    return min(token.expires_at, token.created_at + longest)


def is_unended(now: datetime) -> ColumnElement[bool]:
    return and_(col(Token.revoked_at).is_(None), col(Token.expires_at) > now)


def issue_token(ledger: Ledger, user: str, label: str = "", days: float | None = None) -> str:
    with ledger.appending() as (session, head):
        secret, token = add_token(session, head, ledger.now(), user, Terms(label, days))
        record_issue(session, head, token, OWNER)
    return secret


def add_token(
    session: Session, head: Head, now: datetime, user: str, terms: Terms
) -> tuple[str, Token]:
    lifetime = _checked_lifetime(terms, _rules(session, head))
    # SCRAM sends the salt before it knows which token is meant, so a user has just one.
    salt = session.get(UserSalt, user) or UserSalt(
        user=user, salt=secrets.token_bytes(_SALT_BYTES), iterations=_SCRAM_ITERATIONS
    )
    session.add(salt)
    session.flush()
    secret = PREFIX + secrets.token_urlsafe(32)
    salted = hashlib.pbkdf2_hmac("sha256", secret.encode(), salt.salt, salt.iterations)
    token = Token(
        hash=token_hash(secret),
        id=secrets.token_hex(8),
        user=user,
        label=terms.label,
        identity=terms.identity,
        is_sign_in=terms.is_sign_in,
        made_with=terms.made_with,
        policy_version=head.policy_version,
        created_at=now,
        expires_at=min(now + lifetime, terms.not_after),
        stored_key=hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest(),
        server_key=hmac.digest(salted, b"Server Key", "sha256"),
    )
    session.add(token)
    session.flush()
    return secret, token


def _rules(session: Session, head: Head) -> SignIn:
    row = session.get(PolicyVersion, head.policy_version)
    return SignIn.model_validate(row.document["sign_in"]) if row else SignIn()


def _checked_lifetime(terms: Terms, rules: SignIn) -> timedelta:
    if len(terms.label) > LABEL_CHARACTERS or not terms.label.isprintable():
        raise QueryRefused(
            "That label cannot be used.",
            f"Give one line of at most {LABEL_CHARACTERS} characters.",
        )
    if terms.days is None:
        return rules.session_length if terms.identity else timedelta(days=rules.token_days)
    if not 0 < terms.days <= rules.max_token_days:
        raise QueryRefused(
            f"A token cannot last {terms.days:g} days.",
            f"Ask for more than 0 and at most {rules.max_token_days:g}, the policy's "
            "`max_token_days`.",
        )
    return timedelta(days=terms.days)


def record_issue(session: Session, head: Head, token: Token, by: str) -> None:
    summary = f"{by} issued token {token.id} for {token.user}."
    detail = _about(token) | {"made_with": token.made_with}
    record_event(
        session, head, Happening(Kind.TOKEN_ISSUED, by, summary, token.created_at, detail=detail)
    )


def _about(token: Token) -> dict[str, JsonValue]:
    expires_at = f"{token.expires_at:%Y-%m-%dT%H:%M:%SZ}"
    return {"token": token.id, "of": token.user, "label": token.label, "expires_at": expires_at}


def find_tokens(
    ledger: Ledger, user: str | None, with_ended: bool, limit: int | None = None
) -> Sequence[Token]:
    """Newest first."""
    query = select(Token).order_by(col(Token.created_at).desc(), col(Token.id)).limit(limit)
    query = query if user is None else query.where(Token.user == user)
    with ledger.reading() as session:
        return session.exec(query if with_ended else query.where(is_unended(ledger.now()))).all()


def revoke_token(
    ledger: Ledger, token_id: str, by: str, only_of: str | None = None, *, alone: bool = False
) -> Token | None:
    """With all that were made with it, unless `alone`: a thief could have made them. None if there
    is no such token. Revoking one twice changes nothing."""
    if not token_id.isalnum():
        return None
    with ledger.appending() as (session, head):
        token = session.exec(select(Token).where(Token.id == token_id)).first()
        if token is None or only_of not in (None, token.user):
            return None
        for each in [token] if alone else _with_descendants(session, token):
            if each.revoked_at is None:
                _revoke(session, head, ledger.now(), each, by)
        return token


def _with_descendants(session: Session, token: Token) -> Sequence[Token]:
    family = select(Token.id).where(Token.id == token.id).cte(recursive=True)
    children = select(Token.id).where(Token.user == token.user, Token.made_with == family.c.id)
    ids = select(family.union_all(children).c.id)
    members = select(Token).where(col(Token.id).in_(ids)).order_by(col(Token.created_at))
    return session.exec(members).all()


def revoke_all(ledger: Ledger, user: str, by: str) -> Sequence[Token]:
    """Their tokens, and all that the provider has said of them so far."""
    with ledger.appending() as (session, head):
        now = ledger.now()
        tokens = session.exec(select(Token).where(Token.user == user, is_unended(now))).all()
        for token in tokens:
            _revoke(session, head, now, token, by)
        if member := session.get(Member, user):
            member.revoked_at, member.groups = now, []
            summary = f"{by} revoked the sign-ins of {user}."
            record_event(
                session, head, Happening(Kind.TOKEN_REVOKED, by, summary, now, detail={"of": user})
            )
        return tokens


def _revoke(session: Session, head: Head, now: datetime, token: Token, by: str) -> None:
    token.revoked_at = now
    summary = f"{by} revoked token {token.id} of {token.user}."
    record_event(
        session, head, Happening(Kind.TOKEN_REVOKED, by, summary, now, detail=_about(token))
    )


def scram_secrets(ledger: Ledger, user: str, decoy_key: bytes) -> ScramSecrets:
    """A name without a token gets a steady salt too, so that nobody can tell it from a user's."""
    decoy = hmac.digest(decoy_key, user.encode(), "sha256")[:_SALT_BYTES]
    keys = select(Token.hash, Token.stored_key, Token.server_key)
    with ledger.reading() as session:
        own = session.get(UserSalt, user)
        found = session.exec(keys.where(Token.user == user, is_unended(ledger.now()))).all()
        salt, iterations = (own.salt, own.iterations) if own else (decoy, _SCRAM_ITERATIONS)
    return ScramSecrets(salt, iterations, list(found))
