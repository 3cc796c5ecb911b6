"""Run jobs on this machine, through the road that they take anywhere."""

import json
import multiprocessing
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from multiprocessing import forkserver
from multiprocessing.context import ForkProcess, ForkServerProcess
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from epsiledger.cli.trials import processes
from epsiledger.cli.trials.sites import ANALYST, OFFICER, Site, owner_of
from epsiledger.client.erasures import Erasures
from epsiledger.client.jobs import Jobs
from epsiledger.errors import SetupError
from epsiledger.policy.documents import read_as
from epsiledger.workflows.parties.approvals import approve_here
from epsiledger.workflows.parties.erasing import erased_ids
from epsiledger.workflows.parties.files import PartyFile
from epsiledger.workflows.views import JobView, Report

Watch = Callable[[JobView], object]

_SECONDS_TO_STOP = _SECONDS_FOR_ERASURES = 10


def warm_up(modules: Iterable[str] = ()) -> None:
    """Start the fork server, with these imported once for all. Only the first call counts."""
    multiprocessing.set_forkserver_preload([processes.__name__, *modules])
    forkserver.ensure_running()


class Trial:
    """Its processes and its folder last until it is closed. Paths are `beside` the spec's file.

    They come from a fork server. A caller with one thread `may_fork` itself, and import only once.
    """

    def __init__(
        self, document: dict[str, Any], beside: Path = Path(), may_fork: bool = False
    ) -> None:
        if not may_fork:
            warm_up()
        self._new_process = ForkProcess if may_fork else ForkServerProcess
        self.processes: dict[str | None, BaseProcess] = {}  # None is the gateway
        self.url, self.ids = "", dict[str, str]()
        self.files: dict[str, PartyFile] = {}
        self._clients: dict[str, Jobs] = {}
        with ExitStack() as self._resources:
            folder = self._resources.enter_context(
                tempfile.TemporaryDirectory(prefix="epsiledger-")
            )
            self._resources.callback(self._stop)
            self.site = Site(document, beside.resolve(), Path(folder))
            self.start_gateway()
            for party in self.site.parties:
                self.start_party(party)
            self._resources = self._resources.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def _start(self, key: str | None, serve: Callable[..., None], *arguments: Any) -> None:
        self.processes[key] = self._new_process(target=serve, args=arguments)
        self.processes[key].start()

    def start_gateway(self) -> None:
        """Again at the same address, if it has run before."""
        ours, theirs = multiprocessing.Pipe(duplex=False)
        with ours:
            with theirs:
                where = self.site.folder, urlsplit(self.url).port or 0
                self._start(None, processes.serve_gateway, self.site.policy(), *where, theirs)
            found = json.loads(ours.recv_bytes())
        if "fault" in found:
            raise SetupError(f"The spec's `try` section is at fault. {found['fault']}")
        self.url, self.ledger_key, self.tokens = found["url"], found["ledger_key"], found["tokens"]

    def start_party(self, party: str, **changes: Any) -> None:
        settings = self.site.party_file(party, self.url, self.ledger_key) | changes
        self.files[party] = read_as(PartyFile, settings, "`try` section")
        self._start(party, processes.serve_party, self.files[party])

    def _stop(self) -> None:
        for process in self.processes.values():
            process.terminate()
        for process in self.processes.values():
            process.join(_SECONDS_TO_STOP)
            process.kill()

    def client(self, user: str = ANALYST) -> Jobs:
        if user not in self._clients:
            self._clients[user] = self._resources.enter_context(Jobs(self.url, self.tokens[user]))
        return self._clients[user]

    def erasures(self) -> Erasures:
        return self._resources.enter_context(Erasures(self.url, self.tokens[OFFICER]))

    def begin(self, spec: Mapping[str, Any]) -> JobView:
        """Submit the job, and have each owner approve it."""
        return self.approve(self.client().submit(_with_ids(dict(spec), self.ids)))

    def approve(self, job: JobView) -> JobView:
        for party in job.parties:
            if job.is_disclosure or job.spec["replaces"]:
                self._await_erasures(party.name)
            approve_here(self.files[party.name], job, erased_ids(self.files[party.name]))
            approved = self.client(owner_of(party.name)).approve(job.id, job.digest)
        return approved

    def _await_erasures(self, party: str) -> None:
        """One that reached it after an approval there would void that."""
        with Erasures(self.url, self.tokens[OFFICER]) as erasures:
            deadline = time.monotonic() + _SECONDS_FOR_ERASURES
            while time.monotonic() < deadline and any(
                (step.about, step.name, step.is_done) == ("party", party, False)
                for erasure in erasures.each(only_open=True)
                for step in erasures.get(erasure.id).steps
            ):
                time.sleep(0.05)

    def run_earlier(self, watch: Watch = lambda _: None) -> None:
        for name, spec in self.site.before.items():
            if name not in self.ids:
                job = self.begin(spec)
                self.client().report(job.id, watch)
                self.ids[name] = job.id
        while self.site.erasures:
            self.erasures().file(**dict(self.site.erasures.pop(0)))

    def run(self, spec: Mapping[str, Any], watch: Watch = lambda _: None) -> Report:
        self.run_earlier(watch)
        self.last_job = self.begin(spec).id
        return self.client().report(self.last_job, watch)

    def logs(self) -> str:
        """What the agents have logged, which is where a failure's details stay."""
        paths = {party: self.site.state_of(party) / "agent.log" for party in self.site.parties}
        return "".join(
            f"{party}: {line}\n"
            for party, path in paths.items()
            for line in (path.read_text().splitlines() if path.exists() else ())
        )


def _with_ids(value: Any, ids: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {name: _with_ids(each, ids) for name, each in value.items()}
    if isinstance(value, list):
        return [_with_ids(each, ids) for each in value]
    return ids.get(value[1:], value) if isinstance(value, str) and value[:1] == "$" else value
