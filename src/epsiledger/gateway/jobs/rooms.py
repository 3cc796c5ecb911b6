"""The relay of one job: it gathers the parties, has the job charged, passes their sealed frames
on, and stops them all together."""

import asyncio
import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

from anyio.to_thread import run_sync
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import BaseModel, ValidationError

from epsiledger.errors import LedgerUnavailable
from epsiledger.gateway.jobs.leases import Lease, Lost
from epsiledger.gateway.jobs.queue import not_connected
from epsiledger.gateway.news import pause
from epsiledger.ledger.jobs import UNDER_WAY, State
from epsiledger.texts import printable
from epsiledger.workflows import frames
from epsiledger.workflows.frames import FILE_NAME, HEADER, MOST_FILE_BYTES, WINDOW_BYTES, Frame
from epsiledger.workflows.outcomes import Outcome
from epsiledger.workflows.tickets import Offer, Receipt

SECONDS_TO_RETURN = 8  # after a party's connection breaks
_SECONDS_TO_FIND_A_NEW_GATEWAY = 30
_RENEWAL_SECONDS = 1
_WINDOWS_HELD = 4  # for each sender. Parts are sent again after a break.
_MOST_FILES = 100


class Line:
    """What waits to be written to one connection. None hangs up."""

    def __init__(self) -> None:
        self._waiting: asyncio.Queue[str | bytes | None] = asyncio.Queue()
        self.bytes_waiting = 0

    def put(self, item: BaseModel | bytes | None) -> None:
        written = item.model_dump_json() if isinstance(item, BaseModel) else item
        self.bytes_waiting += len(written or "")
        self._waiting.put_nowait(written)

    async def next(self) -> str | bytes | None:
        item = await self._waiting.get()
        self.bytes_waiting -= len(item or "")
        return item


@dataclass
class _Member:
    due: float  # by when it must be connected
    absence: str  # what is said if it is not
    line: Line | None = None
    worker: str = ""  # which of its party's processes the line is from
    greeting: str | None = None
    is_admitted: bool = False  # its line has had the receipt
    is_finished: bool = False
    outcome: Outcome | None = None


@dataclass
class _News:
    """What the job's row gets with each write."""

    progress: dict[str, Any] = field(default_factory=dict)
    left: dict[str, str] = field(default_factory=dict)
    traffic: int = 0

    def copy(self) -> dict[str, Any]:
        return {"progress": dict(self.progress), "left": dict(self.left), "traffic": self.traffic}


class Room:
    def __init__(self, lease: Lease, key: Ed25519PrivateKey) -> None:
        self._lease, self._key, job = lease, key, lease.job
        self.attempt, self.names = job.attempt, list(job.spec["parties"])
        self._may_leave = set(job.terms["may_leave"])
        self._news = _News(dict(job.progress), dict(job.left), job.traffic)
        offered = job.model_dump(include=set(Offer.model_fields))
        self._offer = Offer(job=job.id, release=version("epsiledger"), **offered).signed(key)
        self._receipt = self._signed_receipt() if job.state == State.RUNNING else None
        seconds = _SECONDS_TO_FIND_A_NEW_GATEWAY if self._receipt else job.spec["stall_seconds"]
        self._members = {
            name: _Member(time.monotonic() + seconds, not_connected(seconds))
            for name in self.names
            if name not in job.left
        }
        self._file_sizes: dict[tuple[str, int], int] = {}
        self._failure: str | None = None
        self._stragglers_due: float | None = None
        self._wake: Callable[[], None] = lambda: None
        self.is_closed = False

    # What the parties' connections call.

    def join(self, party: str, worker: str) -> Line:
        line = Line()
        if (member := self._members.get(party)) is None:
            line.put(frames.Ended(how=f"went on without {party}."))
            return line
        if member.line and member.worker != worker:
            line.put(frames.Ended(how=f"is being run by another agent of {party}."))
            return line
        if member.line:
            member.line.put(None)
        member.worker = worker
        member.line, member.greeting, member.is_admitted = line, None, False
        line.put(frames.Offered(offer=self._offer))
        return line

    def hang_up(self, party: str, line: Line) -> None:
        if (member := self._members.get(party)) and member.line is line:
            member.line, member.greeting, member.is_admitted = None, None, False
            member.due = time.monotonic() + SECONDS_TO_RETURN
            member.absence = "was lost: its process died, or its connection broke."

    async def hear(self, party: str, line: Line, message: str | bytes) -> None:
        member = self._members.get(party)
        if member is None or member.line is not line or self.is_closed:
            return
        try:
            if isinstance(message, str):
                self._take_signal(party, member, frames.FROM_PARTY.validate_json(message))
            elif message[:1] == bytes([Frame.FILE]):
                await self._keep_file(member, message)
            elif member.is_admitted:
                self._pass_on(party, message)
        except (ValidationError, ValueError):
            self._lose(party, "sent the relay something that the protocol does not have.")

    def _take_signal(self, party: str, member: _Member, signal: frames.FromParty) -> None:
        match signal:
            case frames.Working():
                self._news.progress[party] = signal.progress.model_dump()
                return
            case frames.Failed():
                self._lose(party, f"stopped: {printable(signal.cause)}")
            case frames.Ready() if not self._receipt:
                member.greeting = signal.greeting
            case frames.Ready() if signal.greeting == (self._lease.job.greetings or {})[party]:
                self._admit(party)
            case frames.Ready():
                self._lose(party, "was restarted, and has lost its part of the job.")
            case frames.Finished() if member.is_admitted:
                member.is_finished, member.outcome = True, signal.outcome
        self._wake()

    def _admit(self, party: str) -> None:
        member = self._members[party]
        if member.line is None or member.is_admitted:
            return
        present = {name: each.line for name, each in self._members.items() if each.is_admitted}
        member.is_admitted = True
        member.line.put(frames.Charged(receipt=self._receipt or ""))
        for name in self._news.left:
            member.line.put(frames.Gone(party=name))
        member.line.put(frames.Present(parties=list(present)))
        for line in filter(None, present.values()):
            line.put(frames.Present(parties=[party]))

    def _pass_on(self, sender: str, data: bytes) -> None:
        if len(data) < HEADER.size or data[0] >= Frame.FILE or data[1] >= len(self.names):
            raise ValueError("not a frame")
        name = self.names[data[1]]
        self._news.traffic += len(data)
        if name != sender and (to := self._members.get(name)) and to.line and to.is_admitted:
            to.line.put(
                b"".join([data[:1], bytes([self.names.index(sender)]), memoryview(data)[2:]])
            )
            if to.line.bytes_waiting > _WINDOWS_HELD * WINDOW_BYTES * len(self.names):
                self._lose(sender, f"sent {name} more than it may before an answer.")

    async def _keep_file(self, member: _Member, data: bytes) -> None:
        name, _, content = data[HEADER.size :].partition(b"\0")
        if not re.fullmatch(FILE_NAME.encode(), name) or not member.is_admitted:
            raise ValueError("not a file")
        part = HEADER.unpack_from(data)[2]
        self._file_sizes[name.decode(), part] = len(content)
        self._news.traffic += len(content)
        names = {name for name, _ in self._file_sizes}
        is_over = sum(self._file_sizes.values()) > MOST_FILE_BYTES or len(names) > _MOST_FILES
        if is_over or part > MOST_FILE_BYTES // frames.FRAME_BYTES:
            self._failure = f"Its files are over {MOST_FILE_BYTES:,} bytes, or over {_MOST_FILES}."
            return
        with suppress(Lost):
            await run_sync(self._lease.keep_file, name.decode(), part, content)

    def _lose(self, party: str, cause: str) -> None:
        if not (self._receipt and party in self._may_leave):
            self._failure = self._failure or f"The party {party} {cause}"
        else:
            self._news.left[party] = f"The party {party} {cause}"
            if line := self._members.pop(party).line:
                line.put(frames.Ended(how=f"went on without {party}."))
            for other in self._members.values():
                if other.line and other.is_admitted:
                    other.line.put(frames.Gone(party=party))
        self._wake()

    # The room's own task, which alone moves the job on.

    async def carry(self) -> None:
        news, lease = self._lease.gateway.job_news, self._lease
        try:
            with suppress(Lost), news.listening() as heard:
                self._wake = heard.set
                while lease.job.state in UNDER_WAY and not news.is_closed:
                    with suppress(LedgerUnavailable):  # the parties go on, and their result waits
                        await run_sync(self._next_write())
                    self._after_write()
                    if lease.job.state in UNDER_WAY:
                        await pause(heard, _RENEWAL_SECONDS)
                if news.is_closed:
                    await run_sync(lambda: lease.give_up(**self._news.copy()))
        finally:
            self._close()

    def _next_write(self) -> Callable[[], None]:
        self._notice_absences()
        lease, members, news = self._lease, self._members, self._news.copy()
        outcomes = [each.outcome for each in members.values() if each.outcome]
        if self._receipt and all(each.is_finished for each in members.values()):
            if outcomes and outcomes.count(outcomes[0]) == len(outcomes) and not self._failure:
                return lambda: lease.release(outcomes[0], **news)
            self._failure = self._failure or "Its parties gave different results, or none."
        if failure := self._failure:
            return lambda: lease.fail(failure, **news)
        greetings = {name: each.greeting for name, each in members.items() if each.greeting}
        if not self._receipt and len(greetings) == len(members):
            return lambda: lease.start(greetings)
        if not self._receipt:
            for name, each in members.items():
                step = (
                    "ready" if each.greeting else "getting ready" if each.line else "not connected"
                )
                news["progress"][name] = {"step": step, "done": 0, "of": 0}
        return lambda: lease.renew(**news)

    def _after_write(self) -> None:
        if self._lease.job.state == State.RUNNING and not self._receipt:
            self._receipt = self._signed_receipt()
            for name, member in list(self._members.items()):
                if member.greeting:
                    self._take_signal(name, member, frames.Ready(greeting=member.greeting))

    def _notice_absences(self) -> None:
        now, members = time.monotonic(), self._members
        needed = (each for name, each in members.items() if name not in self._may_leave)
        if any(each.outcome for each in members.values()) and all(e.is_finished for e in needed):
            self._stragglers_due = self._stragglers_due or now + SECONDS_TO_RETURN
        for name, member in list(members.items()):
            if member.is_finished:
                continue
            if member.line is None and now >= member.due:
                self._lose(name, member.absence)
            elif self._stragglers_due and now >= self._stragglers_due:
                self._lose(name, "had not finished when the others had.")

    def _signed_receipt(self) -> str:
        job = self._lease.job
        return Receipt(
            job=job.id,
            attempt=job.attempt,
            digest=job.digest,
            entries=[charge["id"] for charge in job.charges or ()],
            greetings=job.greetings or {},
        ).signed(self._key)

    def _close(self) -> None:
        """Parties whose job goes on under another lease will dial again."""
        self.is_closed, job = True, self._lease.job
        for line in filter(None, (member.line for member in self._members.values())):
            if job.state not in UNDER_WAY or job.attempt != self.attempt:
                line.put(frames.Ended(how=f"is {job.state}. {job.cause or ''}".strip()))
            line.put(None)
