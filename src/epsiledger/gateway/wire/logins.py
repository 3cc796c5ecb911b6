"""Whose token a connection came with, and whom it acts for."""

from dataclasses import dataclass

from epsiledger.errors import Forbidden
from epsiledger.gateway.callers import Caller
from epsiledger.gateway.gateway import Gateway
from epsiledger.gateway.identity.credentials import ACTING_SEPARATOR, TokenHash
from epsiledger.gateway.wire.settings import Settings


@dataclass(frozen=True)
class Login:
    account: str
    token: TokenHash
    only_for: str | None  # named when connecting, which no SQL that an end user types can undo

    @property
    def user(self) -> str:
        return ACTING_SEPARATOR.join(filter(None, (self.account, self.only_for)))

    def caller(self, gateway: Gateway, settings: Settings) -> Caller:
        if self.only_for not in (None, settings.end_user):
            raise Forbidden(
                f"This connection was opened for {self.only_for}, and acts for nobody else.",
                "To switch between users, connect without naming one.",
            )
        is_own = settings.end_user == self.account
        return gateway.recognition.by_credential(self.token, None if is_own else settings.end_user)
