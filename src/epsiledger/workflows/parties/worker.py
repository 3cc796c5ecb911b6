"""One job at one party, in a process of its own.

offer → check → open the source → rehearse → ready → receipt → run → finish
"""

import logging
import os
import queue
import re
import signal
import sys
import threading
import time
from contextlib import ExitStack
from importlib import import_module
from typing import TypeVar

from epsiledger.analytics_backends.sources.opening import open_source
from epsiledger.errors import JobFailed, Problem, SetupError, Unauthenticated
from epsiledger.workflows import frames
from epsiledger.workflows.frames import FILE_NAME, FRAME_BYTES, HEADER, Frame
from epsiledger.workflows.kinds import read_spec
from epsiledger.workflows.outcomes import Outcome
from epsiledger.workflows.parties import checks
from epsiledger.workflows.parties.erasing import erased_in
from epsiledger.workflows.parties.files import PartyFile
from epsiledger.workflows.parties.held import Erased, Held
from epsiledger.workflows.parties.links import Link
from epsiledger.workflows.parties.party import Party
from epsiledger.workflows.parties.spending import Account
from epsiledger.workflows.parties.streams import Streams
from epsiledger.workflows.settings import Setting
from epsiledger.workflows.specs import Spec
from epsiledger.workflows.terms import Terms
from epsiledger.workflows.tickets import Greeting, Offer, Receipt, Ticket, checked
from epsiledger.workflows.views import Progress

log = logging.getLogger(__name__)

T = TypeVar("T", bound=Ticket)

SECONDS_TO_STOP = 5
_PROGRESS_SECONDS = 0.25


class Worker:
    def __init__(self, own: PartyFile, job: str, attempt: int) -> None:
        self._own, self._job, self._attempt = own, job, attempt
        self._link = Link(own, job, attempt)
        self._tickets: queue.SimpleQueue[str] = queue.SimpleQueue()  # the offer, then the receipt
        self._streams: Streams | None = None
        self._has_receipt, self._is_heard = threading.Event(), False
        self._files: dict[str, bytes] = {}
        self._told: list[str | bytes] = []  # which a gateway that takes over must hear too
        self._telling = threading.Lock()
        self._step, self._step_told_at = "", 0.0

    def work(self) -> None:
        """It returns only by being stopped: its peers may need its messages again until the end."""
        signal.signal(signal.SIGTERM, _exit_once)
        threading.Thread(target=self._listen, daemon=True).start()
        threading.Thread(target=self._outlive_nobody, args=(os.getppid(),), daemon=True).start()
        try:
            try:
                with ExitStack() as resources:
                    outcome = self._take_part(resources)
                self._finish(outcome)
            except Exception as error:
                log.error("Job %s failed: %s", self._job, error, exc_info=not _is_told(error))
                self._tell(frames.Failed(cause=_cause_of(error)[:2000]).model_dump_json())
            threading.Event().wait()
        except SystemExit:
            self._link.signal(frames.Failed(cause="Its agent was stopped."))

    def _take_part(self, resources: ExitStack) -> Outcome | None:
        offer, own = self._next_ticket(Offer), _read_again(self._own)
        if (offer.job, offer.attempt) != (self._job, self._attempt):
            raise JobFailed("It was offered another job.")
        checks.check_release(offer)
        setting, terms = Setting.model_validate(offer.setting), Terms.model_validate(offer.terms)
        spec = read_spec(offer.spec)
        _import_extras(spec)
        # Read first, so that no id arrives between the check of an approval and its use.
        erased = erased_in(own, setting, spec.reads_erased)
        own_terms = checks.check_offer(own, offer, spec, setting, terms)
        streams = Streams(own.name, list(spec.parties), self._link.transmit, spec.stall_seconds)
        party = Party(
            name=own.name,
            job=offer.job,
            attempt=offer.attempt,
            setting=setting,
            terms=own_terms,
            peers=streams,
            held=_open(own, setting, erased, resources) if own.name in setting.holds else None,
            files=own.files,
            modules=own.modules,
            jobs_folder=own.state / "jobs",
            progress=self._progress,
            publish=self._publish,
            enclaves=own.enclaves,
        )
        spec.rehearse(party)
        greeting = Greeting(
            party=own.name,
            job=offer.job,
            attempt=offer.attempt,
            digest=offer.digest,
            key=streams.public_key,
        )
        with (account := Account(own)).holding(offer, terms):
            self._tell(frames.Ready(greeting=greeting.signed(own.key)).model_dump_json())
            receipt = self._next_ticket(Receipt)
            try:
                streams.open(checks.peer_keys(own, offer, receipt), offer.digest)
                account.charge(offer, terms)
                self._streams = streams
            finally:
                self._has_receipt.set()
        if party.held:
            party.held.unlock()
        log.info("Job %s is charged, and runs.", self._job)
        return spec.run(party)

    def _next_ticket(self, kind: type[T]) -> T:
        try:
            return checked(kind, self._tickets.get(), self._own.ledger_key)
        except Unauthenticated:
            raise JobFailed("The job is not signed by the `ledger_key` in its file.") from None

    def _progress(self, step: str, done: int, of: int) -> None:
        now = time.monotonic()
        if step != self._step or done == of or now - self._step_told_at >= _PROGRESS_SECONDS:
            self._step, self._step_told_at = step, now
            self._link.signal(frames.Working(progress=Progress(step=step, done=done, of=of)))

    def _publish(self, name: str, content: bytes) -> None:
        if not re.fullmatch(FILE_NAME, name):
            raise ValueError(
                "a file's name has only letters, digits, dots, hyphens and underscores"
            )
        self._files[name] = content

    def _finish(self, outcome: Outcome | None) -> None:
        while self._files:
            name, content = self._files.popitem()
            for number, start in enumerate(range(0, len(content) or 1, FRAME_BYTES)):
                header = HEADER.pack(Frame.FILE, 0, number) + name.encode() + b"\0"
                self._tell(header + content[start : start + FRAME_BYTES])
        self._tell(frames.Finished(outcome=outcome).model_dump_json())

    def _tell(self, frame: str | bytes) -> None:
        with self._telling:
            self._told.append(frame)
            self._link.transmit(frame)

    def _listen(self) -> None:
        try:
            for message in self._link.incoming():
                if isinstance(message, frames.Ended):
                    log.info("Job %s %s", self._job, message.how)
                    return
                self._hear(message)
            log.error("Job %s is given up: no gateway carries it.", self._job)
        finally:
            _stop_this_process()

    def _hear(self, message: frames.FromRelay | bytes) -> None:
        match message:
            case frames.Offered():  # the first signal of each connection
                if not self._is_heard:
                    self._is_heard = True
                    self._tickets.put(message.offer)
                with self._telling:
                    for frame in self._told:
                        self._link.transmit(frame)
            case frames.Charged():
                self._tickets.put(message.receipt)
                self._has_receipt.wait()  # what follows it is sealed under its keys
            case bytes() if self._streams:
                self._streams.deliver(message)
            case frames.Present() if self._streams:
                for peer in message.parties:
                    self._streams.catch_up(peer)
            case frames.Gone() if self._streams:
                self._streams.lose(message.party)

    def _outlive_nobody(self, agent: int) -> None:
        while os.getppid() == agent:
            time.sleep(0.2)
        _stop_this_process()


def _read_again(own: PartyFile) -> PartyFile:
    """So that its owner can pin a key or change its budget without a restart."""
    try:
        return own.as_it_is_now()
    except (SetupError, OSError) as error:
        log.error("%s", error)
        raise JobFailed("Its own file cannot be read.", "Its agent's log says why.") from None


def _open(own: PartyFile, setting: Setting, erased: Erased, resources: ExitStack) -> Held:
    """By its own file alone. Whether a source loads depends on its rows, and is told for free."""
    name = setting.holds[own.name]
    ours = own.datasets[name]
    try:
        source = open_source(ours.source, ours.source_schema, ours.described)
        resources.callback(source.close)
        return Held(setting.datasets[name], source, ours.arrays, setting.now, erased)
    except SetupError as error:  # whose text can quote a row
        log.error("Dataset `%s`: %s", name, error)
        raise JobFailed(
            f"Its source for `{name}` cannot be read, or does not fit the policy.",
            "Its agent's log says why.",
        ) from None


def _exit_once(*_: object) -> None:
    """A second signal would cut short the deleting of private folders."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.exit()


def _stop_this_process() -> None:
    """Gently, so that private folders are deleted. The alarm kills a library that is deaf to it."""
    signal.alarm(SECONDS_TO_STOP)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def _import_extras(spec: Spec) -> None:
    for module, extra in spec.imports.items():
        try:
            import_module(module)
        except ImportError:
            raise JobFailed(
                f"It lacks {module}.",
                f"There, run `pip install 'epsiledger[{extra}]'`.",
            ) from None


def _is_told(error: Exception) -> bool:
    return isinstance(error, Problem)


def _cause_of(error: Exception) -> str:
    """The text of an unforeseen error could hold a value from private rows."""
    return str(error) if _is_told(error) else f"{type(error).__name__}. Its agent's log says where."
