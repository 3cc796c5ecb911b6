"""The gateway's side of its workers: started when needed, and killed when out of time."""

import atexit
import os
import pickle
import subprocess
import sys
import threading
import time
from contextlib import suppress

from epsiledger.errors import Problem, SourceUnavailable
from epsiledger.gateway.catalogs.sandbox import limits, worker

_idle: list["_Worker"] = []
_places = threading.BoundedSemaphore(limits.WORKERS)


class _Worker:
    def __init__(self) -> None:
        # The gateway's environment holds the passwords of its sources, so none of it goes along.
        environment = {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
        for needed in {"SYSTEMROOT", "LD_LIBRARY_PATH"} & os.environ.keys():
            environment[needed] = os.environ[needed]
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {worker.__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment,
        )
        assert self.process.stdin and self.process.stdout
        self._requests, self._replies = self.process.stdin, self.process.stdout
        try:
            worker.receive(self._replies)
        except EOFError:
            self.stop()
            raise SourceUnavailable(
                "The process that answers catalog queries did not start.", "Tell the operator."
            ) from None

    def ask(self, request: bytes) -> bytes:
        deadline = threading.Timer(limits.SECONDS, self.process.kill)
        deadline.start()
        try:
            worker.send(self._requests, request)
            return worker.receive(self._replies)
        except (EOFError, OSError):
            self.stop()
            raise worker.too_much() from None
        finally:
            deadline.cancel()

    def stop(self) -> None:
        with suppress(OSError), self.process:
            self.process.kill()


def _take() -> _Worker:
    with suppress(IndexError):
        while (taken := _idle.pop()).process.poll() is not None:
            taken.stop()
        return taken
    return _Worker()


def ask(request: bytes) -> bytes:
    """Run a pickled job, and give a reply for `rows_of`."""
    with _places:
        taken = _take()
        started = time.monotonic()
        reply = taken.ask(request)
        if time.monotonic() - started < limits.SECONDS / 5:
            _idle.append(taken)
        else:  # it would go on holding the memory, or be killed just as it is taken again
            taken.stop()
        return reply


def rows_of(reply: bytes) -> list[worker.Row]:
    outcome: list[worker.Row] | Problem = pickle.loads(reply)
    if isinstance(outcome, Problem):
        raise outcome
    return outcome


@atexit.register
def _stop_all() -> None:
    while _idle:
        _idle.pop().stop()
