"""A request's state, step by step. Nothing here depends on whether anyone held its people."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from sqlalchemy import Text, cast
from sqlmodel import Session, col, select

from epsiledger.gateway.erasures.scopes import due_at
from epsiledger.gateway.jobs.showing import summary_of as summary_of_job
from epsiledger.ledger.erasures import Errand, Request, Withdrawal, requests_with_ids
from epsiledger.ledger.jobs import Job
from epsiledger.policy.models import Policy
from epsiledger.workflows.erasure_views import Step

_WAYS_ON = "Its submitter can revise, resume or resubmit it, or compliance staff can give up."
_RESEND = "until compliance staff run `epsiledger erasure resend`."


@dataclass(frozen=True)
class Steps:
    session: Session
    policy: Policy
    refreshes: Mapping[str, int]
    now: datetime

    def of(self, request: Request) -> Iterator[Step]:
        """The cheapest first, for whoever stops at one that is not done."""
        yield from self._datasets(request)
        yield from self._parties(request)
        yield from map(self._job, self._withdrawals(request))

    @cached_property
    def _with_ids(self) -> set[str]:
        return requests_with_ids(self.session)

    def _withdrawals(self, request: Request) -> Iterable[Withdrawal]:
        its = select(Withdrawal).where(cast(col(Withdrawal.erasures), Text).contains(request.id))
        return self.session.exec(its.join(Job).order_by(col(Job.created_at))).all()

    def certificates(self, request: Request) -> dict[str, str]:
        tries = (each for found in self._withdrawals(request) for each in found.tries)
        jobs = (self.session.get_one(Job, each) for each in tries)
        return {
            job.id: job.certificate
            for job in jobs
            if job.certificate and request.id in job.setting["serves"]
        }

    def _datasets(self, request: Request) -> Iterator[Step]:
        for name, party in request.datasets.items():
            if request.scope == "client":
                yield Step(about="dataset", name=name, is_done=True, says="Nothing new can use it.")
            elif not party and request.id not in self._with_ids:
                if (today := self.policy.datasets.get(name)) and not today.party:
                    says = f"It came later, and answers no query {_RESEND}"
                    yield Step(about="dataset", name=name, is_done=False, says=says)
            elif not party:
                due = due_at(request, name, self.refreshes)
                says = (
                    "Queries leave them out."
                    if due <= self.now
                    else f"Queries leave them out from {due:%Y-%m-%d %H:%M} UTC, or once it is "
                    "refreshed."
                )
                yield Step(about="dataset", name=name, is_done=due <= self.now, says=says)

    def _errands(self, *subjects: str) -> list[Errand]:
        theirs = select(Errand).where(col(Errand.subject).in_(subjects))
        return list(self.session.exec(theirs.order_by(col(Errand.party))))

    def _parties(self, request: Request) -> Iterator[Step]:
        holders = {d.party for name, d in self.policy.datasets.items() if name in request.datasets}
        for errand in self._errands(request.id):
            is_done, says = True, "It has the ids, and its jobs leave them out."
            if errand.done_at:
                pass
            elif errand.party not in self.policy.parties:
                says = "It has left the policy, and never had the ids."
            elif not self.policy.parties[errand.party].key:
                says = "It has no key, so its owner must be told by other means."
            elif errand.sealed is None and errand.party not in holders:
                says = "It no longer holds such data, and never had the ids."
            elif errand.sealed is None:
                is_done, says = False, f"It lacks the ids, and runs no job on that data {_RESEND}"
            else:
                is_done, says = False, "The ids wait for its agent, sealed."
            yield Step(about="party", name=errand.party, is_done=is_done, says=says)

    def _job(self, found: Withdrawal) -> Step:
        last = found.tries[-1] if found.tries else None
        is_done, says = False, f"Its model is withdrawn. {self._replacement(found)}"
        if found.settled_at:
            is_done, deletion = self._deletion(found)
            says = f"{found.cause} {deletion}".strip()
        return Step(
            about="job",
            name=found.job_id,
            is_done=is_done,
            says=says,
            replacement=last,
            can_give_up=not found.settled_at,
        )

    def _replacement(self, found: Withdrawal) -> str:
        if found.needs_job or not found.tries:
            return f"No job can replace it yet. {found.cause or ''}".strip()
        job = summary_of_job(self.session.get_one(Job, found.tries[-1]))
        said = f"Its replacement, job {job.id}, is {job.state}.", job.cause
        return " ".join(filter(None, (*said, _WAYS_ON * job.has_ended)))

    def _deletion(self, found: Withdrawal) -> tuple[bool, str]:
        errands = self._errands(found.job_id, *(t for t in found.tries if t != found.replaced_by))
        pending = {errand.party for errand in errands if not errand.done_at}
        if awaited := sorted(pending & self.policy.parties.keys()):
            return False, f"What it kept is yet to be deleted at: {', '.join(awaited)}."
        if pending:
            gone = ", ".join(sorted(pending))
            return True, f"What it kept is deleted, except where a party left the policy: {gone}."
        return True, "Its parties have deleted what it kept." if errands else ""
