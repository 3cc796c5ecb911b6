"""The thread in which a connection's blocking work runs."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from epsiledger.errors import Problem
from epsiledger.gateway.http_problems import log_failure
from epsiledger.gateway.wire.errors import State, WireError

T = TypeVar("T")


def _log_if_failed(job: Future[Any]) -> None:
    error = None if job.cancelled() else job.exception()
    if isinstance(error, Exception) and not isinstance(error, Problem | WireError):
        log_failure(error)


class Worker:
    """Cancelling stops the wait, never the work: what was charged for must still be recorded.

    Later work queues behind it. So a repeat finds that answer, and a client that cancels over and
    over has no more running than any other.
    """

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "wire")
        self._awaited: asyncio.Future[Any] | None = None
        self._unfinished: list[Future[Any]] = []

    async def run(self, work: Callable[[], T], timeout_seconds: float | None = None) -> T:
        job = self._thread.submit(work)
        self._unfinished = [each for each in (*self._unfinished, job) if not each.done()]
        self._awaited = awaited = asyncio.wrap_future(job)
        try:
            in_time, _ = await asyncio.wait([awaited], timeout=timeout_seconds)
        finally:
            self._awaited = None
            awaited.cancel()  # no effect if it has ended
        if not awaited.cancelled():
            return awaited.result()
        job.add_done_callback(_log_if_failed)
        reason = "user request" if in_time else "statement timeout"
        raise WireError(
            State.QUERY_CANCELED,
            f"canceling statement due to {reason}",  # PostgreSQL's words, which clients match
            "A charge that was made stays. Its answer is still recorded, so a repeat is free.",
        )

    def cancel(self) -> None:
        """Work that has not begun never will."""
        if self._awaited:
            self._awaited.cancel()

    async def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
        await asyncio.gather(*map(asyncio.wrap_future, self._unfinished), return_exceptions=True)
