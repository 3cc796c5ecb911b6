"""The parties' door: who they are, what they should run, and the room of each job."""

import asyncio
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cached_property

from anyio.to_thread import run_sync
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from fastapi import WebSocket, WebSocketDisconnect

from epsiledger.errors import LedgerUnavailable, Problem, Unauthenticated
from epsiledger.gateway.erasures.errands import errands_for
from epsiledger.gateway.gateway import Gateway
from epsiledger.gateway.http_problems import log_failure
from epsiledger.gateway.jobs.leases import Lease, Lost
from epsiledger.gateway.jobs.rooms import Line, Room
from epsiledger.keys import public_key_of
from epsiledger.ledger.jobs import SIGNING_KEY, find_job
from epsiledger.ledger.named_secrets import named_secret
from epsiledger.ledger.tokens import token_hash
from epsiledger.policy.models import Policy
from epsiledger.workflows import frames
from epsiledger.workflows.tickets import Pass, checked

_Attempt = tuple[str, int]  # a job's id, and which run of it


class Relay:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._rooms: dict[_Attempt, Room] = {}
        self._opening = asyncio.Lock()
        self._carrying: dict[_Attempt, asyncio.Task[None]] = {}

    @cached_property
    def _key(self) -> Ed25519PrivateKey:
        return Ed25519PrivateKey.from_private_bytes(named_secret(self._gateway.ledger, SIGNING_KEY))

    @property
    def ledger_key(self) -> str:
        return public_key_of(self._key)

    def errands(self, party: str) -> list[str]:
        return errands_for(self._gateway, party, self._key)

    def recognise(self, party: str, authorization: str | None) -> None:
        """A pass that fails under the last policy seen must wait for a stranger's turn."""
        gateway, token = self._gateway, (authorization or "").removeprefix("Bearer ")
        turn: AbstractContextManager[None] = nullcontext()
        try:
            self._check_pass(gateway.stored.policy, party, token)
        except Unauthenticated:
            turn = gateway.admission.to_authenticate(token_hash(f"{party} {token}"))
        with turn:
            self._check_pass(gateway.recognition.directory().stored.policy, party, token)

    def _check_pass(self, policy: Policy, party: str, token: str) -> None:
        known = policy.parties.get(party)
        try:
            shown = checked(Pass, token, known.key) if known and known.key else None
        except Unauthenticated as refusal:
            shown = None
            if refusal.way_out:
                raise
        if shown is None or shown.party != party:
            raise Unauthenticated(
                "The policy has no party with that name and key.",
                "Compliance staff can add its entry, with `epsiledger policy enrol`.",
            )
        if shown.ledger_key != self.ledger_key:
            raise Unauthenticated("The `ledger_key` in the party's file is not this ledger's.")

    async def connect(self, socket: WebSocket, party: str, job_id: str, attempt: int) -> None:
        try:
            await run_sync(self.recognise, party, socket.headers.get("Authorization"))
            room = await self._room(party, job_id, attempt)
        except Problem:
            room = None
        except Lost:
            await socket.accept()
            return await socket.send_text(frames.Ended(how="is over.").model_dump_json())
        if room is None:
            return await socket.close()
        await socket.accept()
        line = room.join(party, socket.query_params.get("worker", ""))
        if room.is_closed:
            line.put(None)
        writing = asyncio.create_task(_write(line, socket))
        try:
            while (event := await socket.receive())["type"] == "websocket.receive":
                await room.hear(party, line, event.get("text") or event.get("bytes") or b"")
        except LedgerUnavailable:  # the party will dial again, and send its files anew
            pass
        finally:
            room.hang_up(party, line)
            writing.cancel()
        return None

    async def _room(self, party: str, job_id: str, attempt: int) -> Room | None:
        """None while another gateway has the job, or this one is stopping."""
        gateway, key = self._gateway, (job_id, attempt)
        if (room := self._rooms.get(key)) and party in room.names:
            return room
        job = await run_sync(find_job, gateway.ledger, job_id)
        if job is None or party not in job.spec["parties"] or job.terms["runs_elsewhere"]:
            raise Lost
        async with self._opening:
            is_new = key not in self._rooms and not gateway.job_news.is_closed
            if is_new and (lease := await run_sync(Lease.take, gateway, job_id, attempt)):
                self._rooms[key] = Room(lease, self._key)
                self._carrying[key] = asyncio.create_task(self._carry(key))
        return self._rooms.get(key)

    async def _carry(self, key: _Attempt) -> None:
        try:
            await self._rooms[key].carry()
        except Exception as error:
            log_failure(error)
        finally:
            del self._rooms[key], self._carrying[key]

    async def emptied(self) -> None:
        """Once the news is closed, each room hands its job back for another gateway to take."""
        await asyncio.gather(*self._carrying.values())


async def _write(line: Line, socket: WebSocket) -> None:
    with suppress(WebSocketDisconnect, RuntimeError):  # both mean that it has closed
        while (item := await line.next()) is not None:
            await (socket.send_text(item) if isinstance(item, str) else socket.send_bytes(item))
        await socket.close()
