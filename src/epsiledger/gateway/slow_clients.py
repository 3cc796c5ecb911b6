"""Drop HTTP clients that hold a socket without finishing a request, which needs no token."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class ImpatientHttp(HttpToolsProtocol):
    """Uvicorn times only the silence after a response."""

    seconds_to_send = 30.0
    _sending: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._start_timing()

    def data_received(self, data: bytes | memoryview) -> None:
        self._start_timing()
        super().data_received(data)

    def on_message_complete(self) -> None:
        self._stop_timing()
        super().on_message_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timing()
        super().connection_lost(exc)

    def _start_timing(self) -> None:
        self._sending = self._sending or self.loop.call_later(self.seconds_to_send, self._expire)

    def _stop_timing(self) -> None:
        if self._sending:
            self._sending.cancel()
        self._sending = None

    def _expire(self) -> None:
        self._sending = None
        if self.cycle and not (self.cycle.more_body or self.cycle.response_complete):
            self._start_timing()  # an earlier request is still being answered
        else:
            self.transport.abort()
