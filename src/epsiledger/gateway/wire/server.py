"""Accept connections within their limits, and pass cancel requests between them."""

import asyncio
import hmac
import itertools
import secrets
import socket
import ssl
from dataclasses import dataclass, replace

from epsiledger.gateway.gateway import Gateway
from epsiledger.gateway.wire import messages
from epsiledger.gateway.wire.authentication import Authenticator
from epsiledger.gateway.wire.channel import Channel, Disconnected
from epsiledger.gateway.wire.connection import Connection
from epsiledger.gateway.wire.errors import FatalError, State, as_wire_error
from epsiledger.gateway.wire.limits import ConnectionLimits
from epsiledger.gateway.wire.logins import Login
from epsiledger.gateway.wire.queries import Queries
from epsiledger.gateway.wire.session import Session
from epsiledger.gateway.wire.settings import Settings
from epsiledger.gateway.wire.startup import CancelRequest, Startup, read_opening
from epsiledger.gateway.wire.worker import Worker


@dataclass(frozen=True)
class _Backend:
    login: Login
    key: bytes  # its process id and secret, as a cancel request gives them
    worker: Worker


class WireServer:
    def __init__(
        self,
        gateway: Gateway,
        listener: socket.socket,
        tls: ssl.SSLContext | None,
        limits: ConnectionLimits,
    ) -> None:
        self._gateway, self._listener, self._tls, self._limits = gateway, listener, tls, limits
        self._authenticator = Authenticator(gateway)
        self._pids = itertools.count(1)
        self._backends: dict[int, _Backend] = {}
        self._strangers: dict[Channel, asyncio.Timeout] = {}  # not authenticated; oldest first
        self._tasks: dict[asyncio.Task[None], Channel] = {}
        self._server: asyncio.Server | None = None

    async def start(self) -> None:
        self._server = await asyncio.start_server(self._accept, sock=self._listener, backlog=2048)

    async def stop(self) -> None:
        """Ends every connection, and waits until what has been charged for is recorded."""
        if self._server:
            self._server.close()
        for task, channel in self._tasks.items():
            if not channel.is_closed:
                task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._authenticator.close()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        channel = Channel(reader, writer)
        task = asyncio.create_task(self._serve(channel))
        self._tasks[task] = channel
        task.add_done_callback(self._tasks.pop)

    async def _serve(self, channel: Channel) -> None:
        pid, worker = next(self._pids) % 2**31, Worker()
        try:
            if greeted := await self._greet(channel):
                await Connection(channel, await self._admit(channel, *greeted, pid, worker)).serve()
        except Disconnected:
            pass
        except asyncio.CancelledError:
            stopping = FatalError(State.ADMIN_SHUTDOWN, "The gateway is shutting down.")
            channel.send(messages.error_response(stopping, "FATAL"))
        except Exception as error:
            channel.send(messages.error_response(as_wire_error(error), "FATAL"))
        finally:
            channel.close()
            await worker.close()  # abandoned work keeps its connection's place until it ends
            self._backends.pop(pid, None)

    async def _greet(self, channel: Channel) -> tuple[Startup, Login] | None:
        """An authenticated user's startup message, or None if the client came to cancel."""
        if len(self._strangers) >= 2 * self._limits.total:
            # The oldest gives way. Were the newest refused, silent sockets could lock everyone out.
            oldest = self._strangers.pop(next(iter(self._strangers)))
            if not oldest.expired():
                oldest.reschedule(0)
        try:
            async with asyncio.timeout(self._limits.seconds_to_authenticate) as deadline:
                self._strangers[channel] = deadline
                opening = await read_opening(channel, self._tls)
                if isinstance(opening, CancelRequest):
                    self._cancel(opening.key)
                    return None
                return opening, await self._authenticator.log_in(channel, opening.user)
        except TimeoutError:
            raise FatalError(State.QUERY_CANCELED, "Authentication took too long.") from None
        finally:
            self._strangers.pop(channel, None)

    async def _admit(
        self, channel: Channel, startup: Startup, login: Login, pid: int, worker: Worker
    ) -> Session:
        named = login.account if login.only_for is None else login.only_for
        settings = Settings.starting(named, startup.settings)
        if login.only_for is None and settings.end_user != login.account:
            login = replace(login, only_for=settings.end_user)
            settings = Settings.starting(settings.end_user, startup.settings)  # for SET ROLE NONE
        self._check_room(login)
        key = pid.to_bytes(4) + secrets.token_bytes(4)
        self._backends[pid] = _Backend(login, key, worker)
        queries = Queries(self._gateway, login, startup.database, pid)
        await worker.run(lambda: queries.admit(settings))
        channel.send(messages.backend_key(key))
        return Session(queries, settings, worker)

    def _check_room(self, login: Login) -> None:
        """A service account has a user's share for each end user whom it connects for, but
        must leave a quarter of the connections to others."""
        limits, backends = self._limits, self._backends.values()
        for_account = max(limits.for_each_user, limits.total * 3 // 4)
        if len(backends) >= limits.total:
            cause = f"The gateway has its most connections, {limits.total}."
        elif sum(each.login.user == login.user for each in backends) >= limits.for_each_user:
            cause = (
                f"{login.user} has the most connections that a user may, {limits.for_each_user}."
            )
        elif sum(each.login.account == login.account for each in backends) >= for_account:
            cause = f"{login.account} has the most connections that an account may, {for_account}."
        else:
            return
        raise FatalError(State.TOO_MANY_CONNECTIONS, cause, "Close one, or use a smaller pool.")

    def _cancel(self, key: bytes) -> None:
        backend = self._backends.get(int.from_bytes(key[:4]))
        if backend and hmac.compare_digest(backend.key, key):
            backend.worker.cancel()
