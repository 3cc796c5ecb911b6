"""Sign and record what a replacement did."""

import hashlib
from datetime import UTC

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import JsonValue
from sqlmodel import col, select

from epsiledger.gateway.erasures import withdrawals
from epsiledger.gateway.jobs.states import Change
from epsiledger.keys import public_key_of
from epsiledger.ledger.erasures import Withdrawal
from epsiledger.ledger.events import Happening, Kind, record_event
from epsiledger.ledger.jobs import SIGNING_KEY, Job, JobFile
from epsiledger.ledger.named_secrets import secret_in
from epsiledger.workflows.erasures import Certificate, Check
from epsiledger.workflows.kinds import kind_named
from epsiledger.workflows.outcomes import Outcome
from epsiledger.workflows.tickets import Certified

_WITHHELD = "The job was an exact disclosure, so only its own report has what it measured."


def certify(change: Change, outcome: Outcome) -> None:
    """In the transaction that releases the job."""
    job, session, ledger = change.job, change.session, change.ledger
    certificate = outcome.certificate or _of_retraining(job, outcome)
    found = session.get_one(Withdrawal, job.spec["replaces"])
    if not certificate.has_passed:
        withdrawals.fail_check(change)
    key = Ed25519PrivateKey.from_private_bytes(secret_in(session, SIGNING_KEY))
    certified = Certified(
        job=job.id,
        kind=job.spec["kind"],
        digest=job.digest,
        replaces=found.job_id,
        erasures=job.setting["serves"],
        certificate=_without_figures(certificate) if job.terms["disclosures"] else certificate,
        files=_file_hashes(change),
        seconds=round(job.seconds, 3),
        bytes=job.traffic,
        charges=[each for each in job.charges or () if not each["repeats"]],
        issued_at=ledger.now().replace(tzinfo=UTC),
        ledger_key=public_key_of(key),
    )
    signed = job.certificate = certified.signed(key)
    job.outcome = (job.outcome or {}) | {"certificate": certificate.model_dump(mode="json")}
    detail: dict[str, JsonValue] = {"job": job.id, "erasures": list(certified.erasures)}
    detail |= {"findings": "\n".join(certified.findings), "certificate": signed}
    populations = list(job.setting["populations"])
    about = ledger.now(), None, populations[0] if len(populations) == 1 else None, detail
    record_event(
        session, change.head, Happening(Kind.CERTIFICATE, job.user, certified.summary, *about)
    )
    if certificate.has_passed:
        withdrawals.settle(ledger, session, change.head, found, job.user, job.id)


def _of_retraining(job: Job, outcome: Outcome) -> Certificate:
    if kind_named(job.spec["kind"]).reads_erased:
        silent = Check(name="verification", passed=False, detail="The job gave no certificate.")
        return Certificate(method=job.spec["kind"], is_exact=False, checks=(silent,))
    elsewhere = "It ran without agents, so only its submitter vouches for what it left out."
    return Certificate(
        method="retraining",
        is_exact=not job.terms["runs_elsewhere"],
        figures={name: {"unlearned": value} for name, value in outcome.accuracy.figures.items()},
        notes=(elsewhere,) * job.terms["runs_elsewhere"],
    )


def _without_figures(certificate: Certificate) -> Certificate:
    """Auditors may not see a disclosure's result."""
    checks = tuple(Check(name=each.name, passed=each.passed) for each in certificate.checks)
    return certificate.model_copy(update={"checks": checks, "figures": {}, "notes": (_WITHHELD,)})


def _file_hashes(change: Change) -> dict[str, str]:
    parts = select(JobFile.name, JobFile.content).where(JobFile.job_id == change.job.id)
    in_order = parts.order_by(col(JobFile.name), col(JobFile.part))
    hashes: dict[str, hashlib._Hash] = {}
    for name, content in change.session.exec(in_order.execution_options(yield_per=16)):
        hashes.setdefault(name, hashlib.sha256()).update(content)
    return {name: each.hexdigest() for name, each in hashes.items()}
