"""One time limit for all the work on public and noisy values that a step of a request does."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from epsiledger.analytics_backends import limits
from epsiledger.errors import TooLarge

_deadline: ContextVar[float | None] = ContextVar("deadline", default=None)


@contextmanager
def within(seconds: float) -> Iterator[None]:
    token = _deadline.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _deadline.reset(token)


def seconds_left() -> float:
    """Raises TooLarge if there are none."""
    deadline = _deadline.get()
    left = limits.LOCAL_SECONDS if deadline is None else deadline - time.monotonic()
    if left <= 0:
        raise too_much_work()
    return left


def too_much_work() -> TooLarge:
    return TooLarge(
        f"Planning needs over {limits.PLANNING_SECONDS} seconds, or the work on public and noisy "
        f"rows over {limits.LOCAL_SECONDS} seconds or {limits.LOCAL_MEMORY} of memory.",
        "Simplify the query, or join and generate fewer rows.",
    )
