"""Wakes those who wait on the event loop, from any thread."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from anyio.to_thread import run_sync

T = TypeVar("T")

_LOOK_SECONDS = 1  # between looks for what other gateways have done


class News:
    """It only spares a wait. What other gateways do is found by looking at the ledger again."""

    def __init__(self) -> None:
        self._listeners: set[Callable[[], object]] = set()
        self.is_closed = False

    def tell(self) -> None:
        for listener in list(self._listeners):
            listener()

    def close(self) -> None:
        self.is_closed = True
        self.tell()

    @contextmanager
    def listening(self) -> Iterator[asyncio.Event]:
        loop, heard = asyncio.get_running_loop(), asyncio.Event()

        def listener() -> None:
            loop.call_soon_threadsafe(heard.set)

        self._listeners.add(listener)
        try:
            yield heard
        finally:
            self._listeners.remove(listener)

    async def until(self, look: Callable[[], T], is_news: Callable[[T], bool], seconds: float) -> T:
        """What `look` finds, once it is news or the time is up."""
        deadline = time.monotonic() + seconds
        with self.listening() as heard:
            while True:
                found = await run_sync(look)
                if is_news(found) or self.is_closed or time.monotonic() >= deadline:
                    return found
                await pause(heard, min(_LOOK_SECONDS, deadline - time.monotonic()))


async def pause(heard: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(heard.wait(), seconds)
    heard.clear()
