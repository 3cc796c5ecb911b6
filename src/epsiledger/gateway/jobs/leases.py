"""One gateway at a time carries a job, and these are its writes."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self

from epsiledger.errors import BudgetSpent, Forbidden
from epsiledger.gateway.gateway import Gateway
from epsiledger.gateway.jobs import runs
from epsiledger.gateway.jobs.decisions import as_of_now, void_if_outdated
from epsiledger.gateway.jobs.states import Change, changing
from epsiledger.ledger.charges import Outdated
from epsiledger.ledger.jobs import UNDER_WAY, Job, JobFile
from epsiledger.workflows.outcomes import Outcome

LEASE = timedelta(seconds=10)


class Lost(Exception):
    """The job has ended or changed, or another gateway carries it."""


@dataclass
class Lease:
    """Each write checks its token, so a gateway that has lost the job changes nothing."""

    gateway: Gateway
    job: Job  # as last read
    token: str
    policy_version: int = 0  # that the job was last checked under

    @classmethod
    def take(cls, gateway: Gateway, job_id: str, attempt: int) -> Self | None:
        """None while another gateway has it."""
        with changing(gateway, job_id) as change:
            job, now = change.job, gateway.ledger.now()
            if job.state not in UNDER_WAY or job.attempt != attempt:
                raise Lost
            if job.leased_until and job.leased_until > now:
                return None
            job.lease, job.leased_until = secrets.token_hex(), now + LEASE
            return cls(gateway, job, job.lease)

    @contextmanager
    def _held(self) -> Iterator[Change]:
        with changing(self.gateway, self.job.id) as change:
            if is_ours := change.job.lease == self.token:
                yield change
        self.job = change.job
        if not is_ours:
            raise Lost

    def renew(self, **news: Any) -> None:
        """A job that the policy no longer allows stops here."""
        with self._held() as change:
            change.job.sqlmodel_update(news)
            change.job.leased_until = self.gateway.ledger.now() + LEASE
        if change.head.policy_version != self.policy_version:
            try:
                draft = as_of_now(self.gateway, self.job)
            except Forbidden as refusal:
                return self.fail(str(refusal))
            with self._held() as change:
                void_if_outdated(change, draft, self.job.user)
            self.policy_version = draft.caller.stored.version
        return None

    def give_up(self, **news: Any) -> None:
        with self._held() as change:
            change.job.sqlmodel_update(news)
            change.job.leased_until = self.gateway.ledger.now()

    def start(self, greetings: Mapping[str, str]) -> None:
        while True:
            try:
                draft = as_of_now(self.gateway, self.job)
                with self._held() as change:
                    change.job.greetings = dict(greetings)
                    runs.charge(change, draft)
                return None
            except Outdated:
                continue
            except (BudgetSpent, Forbidden) as refusal:
                return self.fail(str(refusal))

    def keep_file(self, name: str, part: int, content: bytes) -> None:
        with self._held() as change:
            change.session.merge(JobFile(job_id=self.job.id, name=name, part=part, content=content))

    def fail(self, cause: str, **news: Any) -> None:
        with self._held() as change:
            change.job.sqlmodel_update(news)
            change.fail(cause)

    def release(self, outcome: Outcome, **news: Any) -> None:
        with self._held() as change:
            change.job.sqlmodel_update(news)
            runs.release(change, outcome)
