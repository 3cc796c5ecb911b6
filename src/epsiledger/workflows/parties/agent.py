"""`epsiledger party`: it asks the gateway which jobs it should be running, and makes that so.

It has one thread and touches no row, so it can fork a worker for each job at once.
"""

import fcntl
import gc
import logging
import multiprocessing
import os
import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from itertools import cycle
from multiprocessing.process import BaseProcess

import httpx
from pydantic import ValidationError

from epsiledger.errors import Problem, SetupError
from epsiledger.workflows.frames import Call, Calls
from epsiledger.workflows.kinds import kind_named
from epsiledger.workflows.parties.erasing import carry_out
from epsiledger.workflows.parties.files import PartyFile
from epsiledger.workflows.parties.worker import SECONDS_TO_STOP, Worker
from epsiledger.workflows.tickets import Errand, checked

log = logging.getLogger(__name__)

_WAIT_SECONDS = 20
_PAUSE_SECONDS = 0.5


@dataclass
class _Child:
    process: BaseProcess
    kill_at: float | None = None  # once its job is over

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid or 0, signal.SIGKILL)  # with whatever it has started
        self.process.kill()
        self.process.join()

    def stop(self) -> None:
        self.process.terminate()
        self.process.join(SECONDS_TO_STOP)
        self.kill()


class Agent:
    def __init__(self, own: PartyFile) -> None:
        self._own = own
        self._children: dict[tuple[str, int], _Child] = {}
        self._trouble: str | None = ""  # the last that was logged, or None while all is well

    def serve(self) -> None:
        """Until it is interrupted."""
        self._own.headers()  # a missing key fails now
        lock = (self._own.state / "agent.lock").open("w")
        try:
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            raise SetupError(f"An agent is already running on {self._own.state}.") from None
        try:
            with lock, httpx.Client(verify=self._own.tls, timeout=_WAIT_SECONDS + 10) as client:
                for gateway in cycle(self._own.gateways):
                    self._follow(client, gateway)
                    time.sleep(_PAUSE_SECONDS)
        finally:
            self._stop_all()

    def _follow(self, client: httpx.Client, gateway: str) -> None:
        """For as long as the gateway answers."""
        ours, known = f"{gateway.rstrip('/')}/v1/parties/{self._own.name}", ""
        while True:
            is_clearing_up = any(child.kill_at for child in self._children.values())
            asked = {"known": known, "wait": str(1 if is_clearing_up else _WAIT_SECONDS)}
            try:
                reply = client.get(f"{ours}/calls", params=asked, headers=self._own.headers())
                calls = Calls.model_validate_json(reply.content) if reply.is_success else None
                for subject in filter(None, map(self._run, calls.errands if calls else ())):
                    client.post(f"{ours}/errands/{subject}", headers=self._own.headers())
            except (httpx.HTTPError, ValidationError) as error:
                return self._report(f"No gateway answers at {gateway} ({error}).")
            if calls is None:
                return self._report(f"{gateway} refuses: {_detail(reply)}")
            if self._trouble is not None:
                log.info("The party %s is connected to %s.", self._own.name, gateway)
            self._trouble, known = None, calls.version
            self._obey(calls.calls)

    def _run(self, signed: str) -> str | None:
        """An errand's subject, once it is done."""
        try:
            errand = checked(Errand, signed, self._own.ledger_key)
            for key in [key for key in self._children if key[0] == errand.subject]:
                self._children.pop(key).stop()  # or it could write to its folder again
            carry_out(self._own, errand)
        except (Problem, SetupError, OSError) as error:
            log.error("An erasure cannot be carried out. %s", error)
            return None
        return errand.subject

    def _report(self, trouble: str) -> None:
        if trouble != self._trouble:
            log.warning("%s It keeps trying.", trouble)
        self._trouble = trouble

    def _obey(self, calls: list[Call]) -> None:
        wanted, now = {(call.job, call.attempt): call for call in calls}, time.monotonic()
        for key, child in list(self._children.items()):
            if key not in wanted:  # the relay has told it, unless it hangs
                child.kill_at = child.kill_at or now + SECONDS_TO_STOP
                if now >= child.kill_at or not child.process.is_alive():
                    self._children.pop(key).kill()
        for key, call in wanted.items():
            if key not in self._children:
                self._children[key] = _Child(self._start(call))

    def _start(self, call: Call) -> BaseProcess:
        log.info("Job %s (%s) is approved.", call.job, call.kind)
        import_for(call.kind)
        process = multiprocessing.get_context("fork").Process(target=self._work, args=(call,))
        process.start()
        return process

    def _work(self, call: Call) -> None:
        os.setsid()
        os.umask(0o077)
        Worker(self._own, call.job, call.attempt).work()

    def _stop_all(self) -> None:
        for child in self._children.values():
            child.process.terminate()
        for child in self._children.values():
            child.stop()


def import_for(kind: object) -> None:
    """What a job needs, once for all the processes that will be forked."""
    with suppress(ImportError, Problem):  # a worker reports these
        for module in kind_named(kind).imports:
            import_module(module)
    gc.freeze()  # or a child's collections walk, and so copy, every library's objects


def _detail(reply: httpx.Response) -> str:
    is_problem = reply.headers.get("Content-Type") == "application/problem+json"
    return str(reply.json()["detail"]) if is_problem else f"it gave {reply.status_code}."
