"""Listen on ports, and serve the gateway's doors there."""

import asyncio
import socket
import ssl
from pathlib import Path

import uvicorn
from anyio.to_thread import current_default_thread_limiter

from epsiledger.errors import SetupError
from epsiledger.gateway.admission import THREADS
from epsiledger.gateway.chores import do_chores
from epsiledger.gateway.gateway import Gateway
from epsiledger.gateway.http import create_app
from epsiledger.gateway.jobs.relay import Relay
from epsiledger.gateway.monitoring.logs import configure_logs, note
from epsiledger.gateway.monitoring.monitor import Monitor
from epsiledger.gateway.slow_clients import ImpatientHttp
from epsiledger.gateway.wire.server import WireServer
from epsiledger.policy.addresses import is_loopback
from epsiledger.workflows.frames import SIGNAL_BYTES


def listen(host: str, port: int, may_be_public: bool = False) -> socket.socket:
    """Port 0 takes any that is free."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise SetupError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another port."
        ) from None
    if not (may_be_public or is_loopback(listener.getsockname()[0])):
        listener.close()
        raise SetupError(
            f"On {host or 'every address'}, tokens and answers would cross the network in plain "
            "text. Give --tls-cert and --tls-key, or --without-tls if a proxy ends TLS in front."
        )
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # A client that vanishes must not hold one of a limited number of connections for ever.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    return listener


def url_of(listener: socket.socket, scheme: str = "http") -> str:
    host, port = listener.getsockname()[:2]
    return f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}"


def tls_context(certificate: Path, key: Path) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password="")  # never prompt for one
    except OSError:
        raise SetupError(
            f"{certificate} and {key} are not a PEM certificate and its unencrypted key."
        ) from None
    return context


class Doors(uvicorn.Server):
    """HTTP, and beside it on the same event loop, the PostgreSQL wire."""

    def __init__(
        self, gateway: Gateway, wire: WireServer | None = None, tls: ssl.SSLContext | None = None
    ) -> None:
        configure_logs()
        app = create_app(gateway)
        config = uvicorn.Config(
            app,
            http=ImpatientHttp,
            log_config=None,
            log_level="warning",
            access_log=False,
            lifespan="off",
            ws_max_size=SIGNAL_BYTES,
            ws_per_message_deflate=False,  # sealed frames do not shrink
        )
        config.load()
        config.ssl = tls
        super().__init__(config)
        self._gateway, self._wire = gateway, wire
        self._monitor: Monitor = app.state.monitor
        self.relay: Relay = app.state.relay

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        current_default_thread_limiter().total_tokens = THREADS
        if self._wire:
            await self._wire.start()
        await super().startup(sockets)
        self._monitor.start()
        self._chores = asyncio.create_task(do_chores(self._gateway))
        note("started", policy_version=self._gateway.stored.version)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._gateway.job_news.close()
        await asyncio.gather(self._chores, self.relay.emptied())
        await super().shutdown(sockets)
        if self._wire:
            await self._wire.stop()
        note("stopped")
