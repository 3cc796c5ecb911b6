"""A job as its caller may see it."""

from collections.abc import Collection, Iterable
from datetime import UTC
from typing import Any

from epsiledger.gateway.callers import Caller
from epsiledger.gateway.jobs.access import job_for, parties_owned, withheld_from
from epsiledger.gateway.jobs.decisions import can_resume
from epsiledger.gateway.jobs.drafts import Draft
from epsiledger.gateway.jobs.queue import present_parties
from epsiledger.ledger.accounts import Standing, population_account
from epsiledger.ledger.database import Ledger
from epsiledger.ledger.jobs import Job, State, file_sizes, list_jobs
from epsiledger.ledger.standings import standings
from epsiledger.mechanisms.costs import Price
from epsiledger.workflows.settings import Setting
from epsiledger.workflows.terms import Terms
from epsiledger.workflows.views import (
    AccountShare,
    Explanation,
    JobEstimate,
    JobPage,
    JobSummary,
    JobView,
    PartyView,
    Report,
)


def _explanation(terms: dict[str, Any]) -> Explanation:
    return Explanation.model_validate({name: terms[name] for name in Explanation.model_fields})


def _shares(found: Iterable[Standing], price: Price | None) -> list[AccountShare]:
    return [
        AccountShare(
            account=standing.account.name,
            share_taken=standing.account.budget.share_taken_by(price.cost),
            share_used=standing.share_used,
            affordable=standing.room_for(price.cost) > 0,
        )
        for standing in found
        if price
    ]


def _population_shares(ledger: Ledger, caller: Caller, job: Job) -> list[AccountShare]:
    if job.state not in (State.WAITING, State.APPROVED) or job.charges is not None:
        return []
    policy, lineage = caller.stored.policy, caller.stored.lineage
    names = [name for name in job.setting["populations"] if name in policy.populations]
    accounts = [population_account(policy, lineage, name) for name in names]
    return _shares(standings(ledger, accounts), Terms.model_validate(job.terms).price)


def estimate_of(ledger: Ledger, draft: Draft) -> JobEstimate:
    accounts, terms = _shares(draft.standings(ledger), draft.terms.price), draft.stored["terms"]
    return JobEstimate(
        terms=_explanation(terms),
        price=terms["price"],
        accounts=accounts,
        affordable=all(account.affordable for account in accounts),
    )


def summary_of(job: Job) -> JobSummary:
    cause = job.withdrawn or job.cause
    if job.state == State.WAITING:
        pending = [party for party in job.spec["parties"] if party not in job.approvals]
        cause = f"{cause or ''} It waits for an owner of: {', '.join(pending)}.".strip()
    elif job.state == State.APPROVED:
        whom = "its submitter to start it" if job.terms["runs_elsewhere"] else "its parties' agents"
        cause = f"It waits for {whom}."
    return JobSummary.model_validate(
        job.model_dump(include={"id", "user", "state"})
        | {"kind": job.spec["kind"], "name": job.spec["name"], "cause": cause}
        | {"price": job.terms["price"], "is_disclosure": bool(job.terms["disclosures"])}
        | {"is_withdrawn": bool(job.withdrawn)}
        | {"created_at": job.created_at.replace(tzinfo=UTC)}
    )


def view_of(ledger: Ledger, caller: Caller, job: Job) -> JobView:
    summary, report = summary_of(job), None
    if job.state == State.DONE:
        withheld = withheld_from(caller, job)
        summary.cause = withheld or job.withdrawn
        report = None if withheld else _report(ledger, job)
    elif job.state == State.APPROVED and not (job.terms["runs_elsewhere"] or job.lease):
        absent = ", ".join(sorted(job.spec["parties"].keys() - present_parties(ledger)))
        summary.cause = f"It waits for the agent of: {absent}." if absent else "It waits its turn."
    parties = [
        PartyView(
            name=name,
            dataset=dataset,
            owners=job.setting["parties"][name]["owners"],
            approved_by=job.approvals.get(name),
            progress=None if summary.has_ended else job.progress.get(name),
            left=job.left.get(name),
        )
        for name, dataset in job.spec["parties"].items()
    ]
    return JobView(
        **dict(summary),
        digest=job.digest,
        spec=job.spec,
        rests_on=Setting.model_validate(job.setting).shown,
        terms=_explanation(job.terms),
        parties=parties,
        charges=job.charges or [],
        populations=_population_shares(ledger, caller, job),
        can_resume=can_resume(job),
        report=report,
    )


def _report(ledger: Ledger, job: Job) -> Report:
    outcome = job.outcome or {}
    return Report.model_validate(
        outcome
        | {"notes": [*outcome["notes"], *job.left.values()], "files": file_sizes(ledger, job.id)}
        | {"seconds": round(job.seconds, 3), "bytes": job.traffic, "charges": job.charges}
        | {"disclosures": job.terms["disclosures"], "signed_certificate": job.certificate}
    )


def page_of(
    ledger: Ledger, caller: Caller, states: Collection[str], before: str | None, limit: int
) -> JobPage:
    user, last = (
        None if caller.oversees else caller.name,
        before and job_for(ledger, caller, before),
    )
    jobs = list_jobs(ledger, user, parties_owned(caller), states, last or None, limit + 1)
    following = jobs[limit - 1].id if len(jobs) > limit else None
    return JobPage(jobs=list(map(summary_of, jobs[:limit])), next=following)
