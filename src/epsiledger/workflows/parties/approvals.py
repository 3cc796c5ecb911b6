"""Approvals that an owner gives at the party itself. No budget bounds a disclosure, so the
gateway's word that it was approved is not enough."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from epsiledger.errors import JobFailed
from epsiledger.workflows.parties.disks import keep_text
from epsiledger.workflows.views import Explanation, JobView


def approve_here(state: Path, job: JobView) -> None:
    """It covers the job as its owner was shown it, and not the digest that came with that."""
    keep_text(_path(state, job.id), _shown(job.spec, job.rests_on["datasets"], job.terms))


def check_approved_here(
    state: Path, job: str, spec: Mapping[str, Any], datasets: object, terms: Explanation
) -> None:
    path = _path(state, job)
    if not path.exists() or path.read_text() != _shown(spec, datasets, terms):
        raise JobFailed(
            "This job is a disclosure, and its owner has not approved it at the party.",
            f"They can run `epsiledger party approve {job}` there.",
        )


def _path(state: Path, job: str) -> Path:
    return state / "approvals" / Path(job).name


def _shown(spec: Mapping[str, Any], datasets: object, terms: Explanation) -> str:
    words = terms.model_dump(mode="json", include=set(Explanation.model_fields))
    return hashlib.sha256(json.dumps([spec, datasets, words]).encode()).hexdigest()
