"""A running gateway: its ledger, its view of the current policy, and who is calling."""

import logging
import threading
from dataclasses import dataclass

from epsiledger.analytics_backends.binder.parse import table_names
from epsiledger.analytics_backends.sources.source import unavailable
from epsiledger.errors import Forbidden, QueryRefused, SetupError, Unauthenticated
from epsiledger.gateway.datasets import Edition, OpenDataset
from epsiledger.ledger.database import Ledger
from epsiledger.ledger.policies import (
    StoredPolicy,
    apply_policy,
    current_policy,
    version_and_refreshes,
)
from epsiledger.ledger.tokens import user_of_token
from epsiledger.mechanisms.costs import Price
from epsiledger.mechanisms.pricing import choose_price
from epsiledger.policy.datasets import match_name
from epsiledger.policy.models import OVERSEERS, Policy, Role

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Caller:
    """A user, under the policy that was current when their request came."""

    name: str
    stored: StoredPolicy
    refreshes: dict[str, int]

    def require(self, *roles: Role) -> None:
        if not set(roles) & set(self.stored.policy.users[self.name].roles):
            raise Forbidden(
                f"This needs the role {' or '.join(roles)}, which {self.name} does not have.",
                "Compliance staff can give it in the policy.",
            )

    @property
    def oversees(self) -> bool:
        return not set(OVERSEERS).isdisjoint(self.stored.policy.users[self.name].roles)

    def default_price(self, dataset: str) -> Price:
        policy = self.stored.policy
        return choose_price(
            policy.population_budget(dataset), policy.datasets[dataset].query.epsilon
        )

    def dataset_for(self, sql: str, named: str | None) -> str:
        """The dataset that a query is for, if the caller may use it."""
        self.require(Role.ANALYST)
        policy = self.stored.policy
        granted = policy.datasets_of(self.name)
        if not granted or (named is not None and named not in granted):
            raise Forbidden(
                f"{self.name} has no grant for {f'`{named[:80]}`' if named else 'any dataset'}.",
                f"Use one of: {', '.join(granted)}."
                if granted
                else "Ask compliance staff for one.",
            )
        if named or len(granted) == 1:
            return named or granted[0]
        tables = table_names(sql)
        fitting = [
            name
            for name in granted
            if all(match_name(table, policy.datasets[name].tables) for table in tables)
        ]
        if len(fitting) == 1 or not tables:
            return fitting[0]
        raise QueryRefused(
            "The query's tables do not point to just one dataset.",
            f"Name the `dataset`, one of: {', '.join(fitting or granted)}.",
        )


class Gateway:
    """Holds nothing that another gateway on the same ledger could not work out for itself."""

    def __init__(self, ledger: Ledger, policy: Policy) -> None:
        """Check the policy against its sources, and make it the ledger's current one."""
        self.ledger = ledger
        self._lock = threading.Lock()
        self._open = {name: OpenDataset(name, each) for name, each in policy.datasets.items()}
        places = {name: each.places for name, each in self._open.items()}
        self.stored = apply_policy(ledger, policy, places)

    def authenticate(self, token: str | None) -> Caller:
        user = user_of_token(self.ledger, token) if token else None
        if user is None:
            raise Unauthenticated(
                "The token is missing or unknown.",
                "Send `Authorization: Bearer TOKEN`, with one from `epsiledger token USER`.",
            )
        return self.caller(user)

    def caller(self, user: str) -> Caller:
        version, refreshes = version_and_refreshes(self.ledger)
        stored = self.stored
        if stored.version != version:
            self.stored = stored = current_policy(self.ledger) or stored
        if user not in stored.policy.users:
            raise Unauthenticated(f"The token's user, {user}, is not in the current policy.")
        return Caller(user, stored, refreshes)

    def edition(self, caller: Caller, name: str) -> Edition:
        dataset = caller.stored.policy.datasets[name]
        with self._lock:
            opened = self._open.get(name)
            if opened is None or opened.dataset != dataset:  # another gateway changed the policy
                try:
                    opened = self._open[name] = OpenDataset(name, dataset)
                except SetupError:
                    log.error("Dataset `%s` of the new policy cannot be opened here.", name)
                    raise unavailable() from None
        epoch = dataset.epoch_start(self.ledger.clock()), caller.refreshes.get(name, 0)
        return opened.edition(epoch)

    def close(self) -> None:
        for opened in self._open.values():
            opened.close()
