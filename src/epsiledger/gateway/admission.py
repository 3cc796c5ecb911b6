"""Turns at a gateway, so that no greedy user, slow source or stranger starves the others.

A request that is refused here has been charged nothing.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

from epsiledger.errors import RateLimited, Unauthenticated
from epsiledger.gateway.recent import Recent
from epsiledger.gateway.turns import WAY_OUT, Turns

THREADS = 1000  # that serve HTTP requests; far more than any one user or source can hold
_WAITING_OF_ALL_USERS = 400  # each holds a thread
_PREPARING_AT_ONCE = 2
_USERS_SHARES_FOR_AN_ACCOUNT = 4
_BURST_SECONDS = 10
_CREDENTIALS_KEPT = 10_000
_STRANGERS_AT_ONCE = 16
_FAILURES_A_SECOND = 20
_FAILURE_SECONDS = 0.25  # for which each one past that rate keeps its turn


@dataclass(frozen=True)
class Shares:
    """Of one gateway."""

    user_rate: float = 100  # queries a second
    user_queries: int = 8  # at once
    source_queries: int = 16


class _Rate:
    """So many a second, with a burst of ten seconds' worth."""

    def __init__(self, a_second: float) -> None:
        self._step, self._paid_until = 1 / a_second, 0.0
        self._lock = threading.Lock()

    def allows_another(self) -> bool:
        with self._lock:
            now = time.monotonic()
            if self._paid_until - now >= _BURST_SECONDS:
                return False
            self._paid_until = max(self._paid_until, now) + self._step
            return True


class Admission:
    def __init__(self, shares: Shares) -> None:
        self._shares = shares
        self._turns: dict[str, Turns] = {}
        self._seats = threading.Semaphore(_WAITING_OF_ALL_USERS)
        self._preparing: dict[str, threading.Semaphore] = {}
        self._rates: dict[str, _Rate] = {}
        self._recognised: Recent[bool] = Recent(_CREDENTIALS_KEPT)
        self._strangers = Turns(_STRANGERS_AT_ONCE, "requests with an unfamiliar token")
        self._failures = _Rate(_FAILURES_A_SECOND)

    @contextmanager
    def to_authenticate(self, secret_hash: str) -> Iterator[None]:
        """Whoever has been recognised here is never held up. The rest share a few turns, whatever
        their address: behind a proxy, strangers have the same one as users."""
        is_familiar = self._recognised.get(secret_hash)
        with nullcontext() if is_familiar else self._strangers.take():
            try:
                yield
            except Unauthenticated:
                if is_familiar:
                    self._recognised.put(secret_hash, False)
                elif not self._failures.allows_another():
                    time.sleep(_FAILURE_SECONDS)
                raise
        if not is_familiar:
            self._recognised.put(secret_hash, True)

    @contextmanager
    def of_user(self, user: str, via: str | None = None) -> Iterator[bool]:
        """A service account's turn comes second, so that one end user cannot take them all."""
        with self._own_turn(user) as has_waited, self._account_turn(via) as has_waited_again:
            yield has_waited or has_waited_again

    def _own_turn(self, user: str) -> AbstractContextManager[bool]:
        rate = self._shares.user_rate
        if not self._rates.setdefault(user, _Rate(rate)).allows_another():
            raise RateLimited(f"{user} is sending over {rate:g} queries a second.", WAY_OUT)
        return self._queue(f"the user {user}", self._shares.user_queries, self._seats).take()

    def _account_turn(self, account: str | None) -> AbstractContextManager[bool]:
        if account is None:
            return nullcontext(False)
        at_once = self._shares.user_queries * _USERS_SHARES_FOR_AN_ACCOUNT
        return self._queue(f"the account {account}", at_once, self._seats).take()

    def to_prepare(self, user: str) -> AbstractContextManager[bool]:
        """For the wire's free work. Its limits on connections bound those who wait."""
        return self._preparing.setdefault(user, threading.Semaphore(_PREPARING_AT_ONCE))

    def to_source(self, dataset: str, user: str) -> AbstractContextManager[bool]:
        return self._queue(f"the dataset {dataset}", self._shares.source_queries).take(user)

    def _queue(self, whose: str, at_once: int, seats: threading.Semaphore | None = None) -> Turns:
        if whose not in self._turns:
            self._turns.setdefault(whose, Turns(at_once, f"queries of {whose}", seats))
        return self._turns[whose]
