"""Bearer tokens. Each is 256 random bits, so a plain hash is enough to store it."""

import hashlib
import hmac
import secrets

from sqlmodel import select

from epsiledger.ledger.database import Ledger
from epsiledger.ledger.tables import Token, UserSalt

_SCRAM_ITERATIONS = 4096


def _hash(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def issue_token(ledger: Ledger, user: str) -> str:
    token = "eps_" + secrets.token_urlsafe(32)
    with ledger.appending() as (session, _):
        # SCRAM sends the salt before it knows which token is meant, so a user has just one.
        salt = session.get(UserSalt, user) or UserSalt(
            user=user, salt=secrets.token_bytes(16), iterations=_SCRAM_ITERATIONS
        )
        session.add(salt)
        session.flush()
        salted = hashlib.pbkdf2_hmac("sha256", token.encode(), salt.salt, salt.iterations)
        session.add(
            Token(
                hash=_hash(token),
                user=user,
                created_at=ledger.now(),
                stored_key=hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest(),
                server_key=hmac.digest(salted, b"Server Key", "sha256"),
            )
        )
    return token


def user_of_token(ledger: Ledger, token: str) -> str | None:
    with ledger.reading() as session:
        return session.exec(select(Token.user).where(Token.hash == _hash(token))).first()
