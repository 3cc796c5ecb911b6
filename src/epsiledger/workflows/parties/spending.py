"""A party's own account of the jobs that it has run, which no gateway can reset.

It counts as the ledger does, so all jobs together stay within the `budget` in the party's file
even if the gateway charges for none of them.
"""

import fcntl
import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from epsiledger.errors import JobFailed
from epsiledger.mechanisms.costs import Cost
from epsiledger.workflows.erasures import ID
from epsiledger.workflows.parties.disks import keep_text
from epsiledger.workflows.parties.files import PartyFile
from epsiledger.workflows.settings import Earlier
from epsiledger.workflows.terms import Terms
from epsiledger.workflows.tickets import Offer


class Run(BaseModel):
    digest: str
    as_earlier: str  # a hash of what a later job's offer will say of this one
    cost: Cost
    attempt: int
    can_resume: bool


class Account:
    def __init__(self, own: PartyFile) -> None:
        self._own, self._folder, self._holds = own, own.state / "runs", own.state / "holds"

    def spent(self) -> Cost:
        return reduce(Cost.plus, (_read(path).cost for path in self._folder.glob("*.json")), Cost())

    def check(self, offer: Offer, terms: Terms) -> Run:
        """Gives what running the offer would record. A second run under one charge would draw its
        noise again, unless its kind can resume, and so sees to that itself."""
        if run := self._find(offer.job):
            if not (run.can_resume and run.digest == offer.digest and run.attempt < offer.attempt):
                raise JobFailed("It has already run under this charge.")
            return run.model_copy(update={"attempt": offer.attempt})
        reads_rows = offer.setting["holds"].get(self._own.name)
        cost = terms.price.cost if terms.price and reads_rows else Cost()
        self._check_room(cost, "The job")
        return Run(
            digest=offer.digest,
            as_earlier=_as_earlier(offer.spec, terms),
            cost=cost,
            attempt=offer.attempt,
            can_resume=terms.is_resumable,
        )

    def _check_room(self, cost: Cost, spender: str) -> None:
        if any(cost) and not self._own.ceiling.admits(self.spent().plus(cost)):
            raise JobFailed(
                f"{spender} would take it past the `budget` in its own file (epsilon "
                f"{self._own.budget.epsilon:g}, delta {self._own.budget.delta:g}).",
                "Ask for less, or ask its owner to raise that.",
            )

    @contextmanager
    def holding(self, offer: Offer, terms: Terms) -> Iterator[None]:
        """Keeps room for the job while the ledger charges it, so that none is paid for there and
        then refused here. A hold is a locked file, so it lapses if its process dies."""
        with ExitStack() as opened:
            with self._alone():
                run = self.check(offer, terms)
                if any(run.cost) and not self._find(offer.job):
                    costs = (self._held() | {offer.job: run.cost}).values()
                    self._check_room(reduce(Cost.plus, costs), "With others now starting, the job")
                    path = self._holds / f"{offer.job}.{offer.attempt}"
                    keep_text(path, run.model_dump_json())
                    fcntl.flock(opened.enter_context(path.open()), fcntl.LOCK_EX)
            yield

    def _held(self) -> dict[str, Cost]:
        """For each job that has a hold and is not yet charged. It clears lapsed ones away."""
        costs = {}
        for path in self._holds.glob("*"):
            with path.open() as hold:
                try:
                    fcntl.flock(hold, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    path.unlink()
                except BlockingIOError:
                    costs[path.stem] = _read(path).cost
        return {job: cost for job, cost in costs.items() if not self._find(job)}

    def check_earlier(self, earlier: Mapping[str, Earlier]) -> None:
        """What a job left here is only as private as that job really was."""
        for job, told in earlier.items():
            if not re.fullmatch(ID, job):  # `ID/` would find the job's folder and not its record
                raise JobFailed("It builds on something that is not a job's id.")
            if (run := self._find(job)) and run.as_earlier != _as_earlier(told.spec, told.terms):
                raise JobFailed(f"The job {job} is not as the gateway describes it.")

    def charge(self, offer: Offer, terms: Terms) -> None:
        with self._alone():
            self._keep(offer.job, self.check(offer, terms))

    def close(self, job: str) -> None:
        """Before its folder is deleted, which is where a kind notes what it has released."""
        with self._alone():
            if run := self._find(job):
                self._keep(job, run.model_copy(update={"can_resume": False}))

    @contextmanager
    def _alone(self) -> Iterator[None]:
        with (self._own.state / "runs.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _find(self, job: str) -> Run | None:
        path = self._folder / f"{job}.json"
        return _read(path) if path.exists() else None

    def _keep(self, job: str, run: Run) -> None:
        keep_text(self._folder / f"{job}.json", run.model_dump_json())


def _read(path: Path) -> Run:
    return Run.model_validate_json(path.read_bytes())


def _as_earlier(spec: Mapping[str, Any], terms: Terms) -> str:
    return hashlib.sha256(json.dumps([spec, terms.model_dump(mode="json")]).encode()).hexdigest()
