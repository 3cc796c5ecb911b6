"""Find the jobs whose models, or lists of people, may hold a request's data."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from sqlmodel import Session, col, select

from epsiledger.gateway.erasures.scopes import holders_in
from epsiledger.ledger.erasures import Request, Withdrawal
from epsiledger.ledger.jobs import Job, State
from epsiledger.workflows.kinds import kind_named, read_spec

_IS_SETTLED = (
    select(Withdrawal)
    .where(Withdrawal.job_id == Job.id, col(Withdrawal.settled_at).is_not(None))
    .exists()
)
_CANDIDATES = (
    select(Job.id, Job.setting)
    .where(col(Job.may_hold_people), Job.state != State.WAITING, ~_IS_SETTLED)
    .order_by(col(Job.created_at))
    .execution_options(yield_per=200)
)


def jobs_holding(session: Session, request: Request) -> Iterator[Job]:
    """Oldest first, the charged jobs with a model or a list that read the data, or that rest on a
    job that did. One that is now using such a model is among them. A settled one is not."""

    @lru_cache(maxsize=1000)
    def setting_of(job_id: str) -> Mapping[str, Any]:
        return session.exec(select(Job.setting).where(Job.id == job_id)).one()

    def is_tainted(setting: Mapping[str, Any]) -> bool:
        return any(holders_in(request, each) for each in _with_its_past(setting, setting_of))

    tainted = [job_id for job_id, setting in session.exec(_CANDIDATES) if is_tainted(setting)]
    for job in (session.get_one(Job, each) for each in tainted):
        uses_one = job.state != State.DONE and any(
            is_tainted(setting_of(each)) for each in _models_used(job)
        )
        leaves_one = kind_named(job.spec["kind"]).releases_model or read_spec(job.spec).lists_people
        if job.charges is not None and (uses_one or leaves_one):
            yield job


def _with_its_past(
    setting: Mapping[str, Any], setting_of: Callable[[str], Mapping[str, Any]]
) -> Iterator[Mapping[str, Any]]:
    yield setting
    seen, unread = set(setting["earlier"]), list(setting["earlier"])
    while unread:
        yield (older := setting_of(unread.pop()))
        unread += older["earlier"].keys() - seen
        seen.update(older["earlier"])


def _models_used(job: Job) -> Iterable[str]:
    earlier = job.setting["earlier"].items()
    return (name for name, each in earlier if kind_named(each["spec"]["kind"]).releases_model)
