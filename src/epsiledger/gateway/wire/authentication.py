"""From the user's name in a startup message to a login, by SCRAM."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from epsiledger.gateway.gateway import Gateway
from epsiledger.gateway.identity.credentials import ACTING_SEPARATOR, TokenHash
from epsiledger.gateway.monitoring.logs import note
from epsiledger.gateway.wire import limits, messages, scram
from epsiledger.gateway.wire.channel import Channel
from epsiledger.gateway.wire.errors import FatalError, State
from epsiledger.gateway.wire.logins import Login
from epsiledger.gateway.wire.messages import Fields, violation
from epsiledger.ledger.named_secrets import named_secret
from epsiledger.ledger.tokens import ScramSecrets, scram_secrets


class Authenticator:
    """SCRAM reads the ledger before it can tell a user from a stranger, so failures cannot be
    slowed by themselves. All logins share a few threads, which leaves the ledger to queries."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._decoy_key = named_secret(gateway.ledger, "wire decoy")
        self._threads = ThreadPoolExecutor(limits.LOGINS_LOOKED_UP_AT_ONCE, "wire-login")

    async def log_in(self, channel: Channel, user: str) -> Login:
        channel.send(messages.sasl_offer(scram.MECHANISM))
        fields = Fields(await _sasl_response(channel))
        if fields.string() != scram.MECHANISM:
            raise violation(f"Only {scram.MECHANISM} is offered.")
        looking_up = self._threads.submit(self._look_up, user)
        account, end_user, stored = await asyncio.wrap_future(looking_up)
        exchange = scram.Exchange(stored, fields.value() or b"")
        channel.send(messages.sasl_continue(exchange.challenge))
        verified = exchange.verify(await _sasl_response(channel))
        if verified is None:
            self._note_failure(channel, account)
            raise _wrong_password(account)
        token_hash, server_final = verified
        channel.send(messages.sasl_final(server_final), messages.AUTHENTICATION_OK)
        return Login(account, TokenHash(token_hash), end_user)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _look_up(self, user: str) -> tuple[str, str | None, ScramSecrets]:
        """The account and the end user in a name such as `superset/ana`, and the account's keys."""
        account, end_user = user, None
        if ACTING_SEPARATOR in user and user not in self._gateway.recognition.directory().users:
            account, end_user = user.split(ACTING_SEPARATOR, 1)
        return account, end_user, scram_secrets(self._gateway.ledger, account, self._decoy_key)

    def _note_failure(self, channel: Channel, account: str) -> None:
        """A name that the policy does not list could be a password, typed in the wrong box."""
        user = account if account in self._gateway.stored.policy.users else None
        note("unauthenticated", door="wire", user=user, client=channel.peer)


async def _sasl_response(channel: Channel) -> bytes:
    kind, body = await channel.read_message(limits.STARTUP_BYTES)
    if kind != b"p":
        raise violation("Authenticate first.")
    return body


def _wrong_password(user: str) -> FatalError:
    return FatalError(
        State.INVALID_PASSWORD,
        # PostgreSQL's own words, which BI tools look for.
        f'password authentication failed for user "{user[:80]}"',
        "The password is a token from `epsiledger token USER`, not expired or revoked.",
    )
