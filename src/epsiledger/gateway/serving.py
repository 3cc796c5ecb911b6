"""Listen on a port, and serve the gateway's doors there."""

import socket

import uvicorn

from epsiledger.errors import SetupError
from epsiledger.gateway.gateway import Gateway
from epsiledger.gateway.http import create_app


def listen(host: str, port: int) -> socket.socket:
    """Port 0 takes any that is free."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise SetupError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def http_server(gateway: Gateway) -> uvicorn.Server:
    return uvicorn.Server(
        uvicorn.Config(
            create_app(gateway),
            log_config=None,
            log_level="warning",
            access_log=False,
            lifespan="off",
        )
    )
