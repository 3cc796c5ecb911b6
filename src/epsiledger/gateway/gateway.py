"""A running gateway: its ledger, its view of the current policy, and who is calling."""

import logging
import threading
from functools import partial

from epsiledger.analytics_backends.sources.source import unavailable
from epsiledger.errors import SetupError, Unauthenticated
from epsiledger.gateway.admission import Admission, Shares
from epsiledger.gateway.callers import Caller
from epsiledger.gateway.datasets import Edition, OpenDataset
from epsiledger.gateway.erasures.scopes import people_in_force
from epsiledger.gateway.flights import Flights
from epsiledger.gateway.governance.startup import start_with
from epsiledger.gateway.identity.recognition import Recognition, unknown_token
from epsiledger.gateway.journal import Journal
from epsiledger.gateway.news import News
from epsiledger.gateway.outcomes import Watcher
from epsiledger.gateway.replays import Replays
from epsiledger.ledger.database import Ledger
from epsiledger.ledger.policies import StoredPolicy
from epsiledger.ledger.tokens import token_hash
from epsiledger.policy.models import Policy

log = logging.getLogger(__name__)


class Gateway:
    """Holds nothing that another gateway on the same ledger could not work out for itself."""

    def __init__(self, ledger: Ledger, policy: Policy, shares: Shares | None = None) -> None:
        """Check the policy against its sources, and make it the ledger's current one."""
        self.ledger, self.admission = ledger, Admission(shares or Shares())
        self.flights, self.replays = Flights(ledger), Replays(ledger.clock)
        self.job_news = News()
        self._lock = threading.Lock()
        stored, self._open = start_with(ledger, policy)
        self.recognition = Recognition(ledger, stored)
        self.watchers: list[Watcher] = [Journal(ledger)]

    @property
    def stored(self) -> StoredPolicy:
        """The policy as of the last request."""
        return self.recognition.last_directory.stored

    def authenticate(self, token: str | None, end_user: str | None = None) -> Caller:
        """The token's holder, or the end user whom they act for."""
        if not token:
            raise unknown_token()
        with self.admission.to_authenticate(token_hash(token)):
            return self.recognition.by_bearer(token, end_user)

    def caller(self, user: str) -> Caller:
        """Without any credential, so never on a request's say-so."""
        return self.recognition.by_name(user)

    def again(self, caller: Caller) -> Caller:
        """The same caller, if their credential still holds, under what the ledger now holds."""
        if caller.proof is None:
            return self.caller(caller.name)
        end_user = caller.name if caller.via else None
        again = self.recognition.by_credential(caller.proof.credential, end_user)
        if (again.name, again.via) != (caller.name, caller.via):
            raise Unauthenticated("The policy now gives you another name.", "Try again.")
        return again

    def edition(self, caller: Caller, name: str) -> Edition:
        policy = caller.stored.policy
        with self._lock:
            opened = self._open.get(name)
            if opened is None or not opened.is_as_in(policy):  # another gateway has changed it
                try:
                    opened = OpenDataset(name, policy, self.ledger.now(), is_reload=bool(opened))
                    self._open[name] = opened
                except SetupError:
                    log.error("Dataset `%s` of the new policy cannot be opened here.", name)
                    raise unavailable() from None
        epoch = opened.dataset.epoch_start(self.ledger.clock()), caller.refreshes.get(name, 0)
        in_force = partial(people_in_force, self.ledger, caller.stored, name, caller.refreshes)
        return opened.edition(epoch, self.ledger.now(), in_force)

    def end_edition(self, name: str, erasures: tuple[str, ...]) -> None:
        if opened := self._open.get(name):
            opened.end_edition(erasures)

    def close(self) -> None:
        for watcher in self.watchers:
            watcher.close()
        for opened in self._open.values():
            opened.close()
