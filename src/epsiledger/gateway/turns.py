"""A queue in which so many run at once, and eight times as many wait."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from epsiledger.errors import RateLimited

WAY_OUT = "Nothing was charged. Try again in a moment."

_WAITING_FOR_EACH_TURN = 8
_WAIT_SECONDS = 120
_KEPT_FOR_NEWCOMERS = 4  # one turn in so many


@dataclass(frozen=True, eq=False)
class _Waiter:
    user: str | None
    called: threading.Event = field(default_factory=threading.Event)


class Turns:
    """Turns go in the order of arrival. Where they are taken in users' names, each goes to whoever
    has the fewest, and the last quarter only to those who have none."""

    def __init__(self, at_once: int, what: str, seats: threading.Semaphore | None = None) -> None:
        self._at_once, self._what = at_once, what
        self._seats = seats  # for those who wait, shared with other queues
        self._running: Counter[str | None] = Counter()
        self._waiting: list[_Waiter] = []
        self._lock = threading.Lock()

    @contextmanager
    def take(self, user: str | None = None) -> Iterator[bool]:
        """Gives whether it had to wait."""
        if waiter := self._join(user):
            self._wait(waiter)
        try:
            yield waiter is not None
        finally:
            self._leave(user)

    def _has_room_for(self, user: str | None) -> bool:
        kept = self._at_once // _KEPT_FOR_NEWCOMERS if user and self._running[user] else 0
        return self._running.total() < self._at_once - kept

    def _join(self, user: str | None) -> _Waiter | None:
        with self._lock:
            if self._has_room_for(user):
                self._running[user] += 1
                return None
            is_full = len(self._waiting) >= self._at_once * _WAITING_FOR_EACH_TURN
            if is_full or (self._seats and not self._seats.acquire(blocking=False)):
                raise RateLimited(
                    f"{self._running.total()} {self._what} are running, and no more can wait.",
                    WAY_OUT,
                )
            self._waiting.append(_Waiter(user))
            return self._waiting[-1]

    def _wait(self, waiter: _Waiter) -> None:
        waiter.called.wait(_WAIT_SECONDS)
        if self._seats:
            self._seats.release()
        with self._lock:
            if not waiter.called.is_set():
                self._waiting.remove(waiter)
                raise RateLimited(
                    f"The request waited {_WAIT_SECONDS} s behind other {self._what}.", WAY_OUT
                )

    def _leave(self, user: str | None) -> None:
        with self._lock:
            self._running -= Counter([user])
            while self._waiting:
                first = min(self._waiting, key=lambda waiter: self._running[waiter.user])
                if not self._has_room_for(first.user):
                    break
                self._waiting.remove(first)
                self._running[first.user] += 1
                first.called.set()
