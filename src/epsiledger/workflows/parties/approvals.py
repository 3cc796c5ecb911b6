"""Approvals that an owner gives at the party itself. No budget bounds a disclosure, so the
gateway's word that it was approved is not enough.

One covers the job as its owner was shown it, and not the digest that came with that. It also
covers who was erased by then, since erasing all but one would leave an exact result about them.
"""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from epsiledger.errors import JobFailed
from epsiledger.workflows.parties.disks import keep_text
from epsiledger.workflows.parties.erasing import erased_ids
from epsiledger.workflows.parties.files import PartyFile
from epsiledger.workflows.settings import Setting
from epsiledger.workflows.terms import Terms
from epsiledger.workflows.tickets import Offer
from epsiledger.workflows.views import Explanation, JobView


def approve_here(own: PartyFile, job: JobView, erased: frozenset[str]) -> None:
    keep_text(_path(own, job.id), _hash(job.spec, job.rests_on, job.terms, erased))


def check_approved_here(own: PartyFile, offer: Offer, setting: Setting, terms: Terms) -> None:
    way_out = f"Its owner can run `epsiledger party approve {offer.job}` there."
    if not (path := _path(own, offer.job)).exists():
        raise JobFailed(
            "This job is a disclosure, or builds on one, and is not approved at the party.", way_out
        )
    if path.read_text() != _hash(offer.spec, setting.shown, terms, erased_ids(own)):
        raise JobFailed(
            "The job has changed, or people were erased, since it was approved at the party.",
            way_out,
        )


def _path(own: PartyFile, job: str) -> Path:
    return own.state / "approvals" / Path(job).name


def _hash(
    spec: Mapping[str, Any], rests_on: Mapping[str, Any], terms: Explanation, erased: frozenset[str]
) -> str:
    words = terms.model_dump(mode="json", include=set(Explanation.model_fields))
    covered = spec, rests_on["datasets"], rests_on["now"], words, sorted(erased)
    return hashlib.sha256(json.dumps(covered).encode()).hexdigest()
