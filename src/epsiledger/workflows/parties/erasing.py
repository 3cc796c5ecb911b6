"""A party's side of erasure. It keeps the ids without looking at a row, so what it tells the
gateway, and when, is the same whether or not it holds those people."""

import logging
import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from nacl.exceptions import CryptoError
from nacl.public import SealedBox
from nacl.signing import SigningKey, VerifyKey
from pydantic import Field

from epsiledger.analytics_backends.algebra.catalog import People
from epsiledger.errors import JobFailed, SetupError
from epsiledger.policy.columns import Model
from epsiledger.policy.datasets import Dataset
from epsiledger.workflows.parties.disks import keep_text, sync
from epsiledger.workflows.parties.files import PartyFile
from epsiledger.workflows.parties.held import Erased
from epsiledger.workflows.parties.spending import Account
from epsiledger.workflows.settings import Setting
from epsiledger.workflows.tickets import Errand

log = logging.getLogger(__name__)

_PADDED_TO = 1024  # so that the size does not tell an id's length


class Told(Model):
    ids: frozenset[str] = Field(repr=False)
    datasets: dict[str, Dataset] = Field(description="For its owner to check the ids against.")


def sealed(told: Told, party_key: str) -> bytes | None:
    """None if the policy's key is not a key."""
    content = told.model_dump_json().encode()
    try:
        box = SealedBox(VerifyKey(bytes.fromhex(party_key)).to_curve25519_public_key())
    except CryptoError:
        return None
    return box.encrypt(content + b" " * (-len(content) % _PADDED_TO))


def carry_out(own: PartyFile, errand: Errand) -> None:
    """It is on disk when this returns."""
    if errand.party != own.name:
        raise SetupError(f"It is for {errand.party}.")
    if errand.sealed is not None:
        _keep(own, errand.subject, errand.sealed)
        log.info("Erasure %s is kept. `epsiledger party erasures` checks it.", errand.subject)
    elif (folder := own.state / "jobs" / errand.subject).exists():
        Account(own).close(errand.subject)
        shutil.rmtree(folder)
        sync(folder.parent)
        log.info("What job %s kept is deleted, for an erasure.", errand.subject)


def _keep(own: PartyFile, erasure: str, box: str) -> None:
    """Ids that are sent again are added, so a mistake there lets nobody back in."""
    key = SigningKey(own.key.private_bytes_raw()).to_curve25519_private_key()
    try:
        told = Told.model_validate_json(SealedBox(key).decrypt(bytes.fromhex(box)))
    except CryptoError:
        raise SetupError(
            "It is sealed to an earlier key. Compliance staff can resend it."
        ) from None
    with suppress(JobFailed):
        told = Told(ids=told.ids | kept(own, erasure).ids, datasets=told.datasets)
    keep_text(_path(own, erasure), told.model_dump_json())


def _path(own: PartyFile, erasure: str) -> Path:
    return own.state / "erasures" / f"{erasure}.json"


def kept_erasures(own: PartyFile) -> list[str]:
    """Oldest first."""
    paths = (own.state / "erasures").glob("*.json")
    return [path.stem for path in sorted(paths, key=os.path.getmtime)]


def kept(own: PartyFile, erasure: str) -> Told:
    try:
        return Told.model_validate_json(_path(own, erasure).read_bytes())
    except (FileNotFoundError, ValueError):
        raise JobFailed(
            f"It does not have the ids of erasure {erasure}, so it cannot leave them out.",
            "Compliance staff can run `epsiledger erasure resend`.",
        ) from None


def erased_ids(own: PartyFile) -> frozenset[str]:
    return frozenset[str]().union(*(kept(own, each).ids for each in kept_erasures(own)))


def erased_in(own: PartyFile, setting: Setting, reads_erased: bool) -> Erased:
    ours = {name: each for name, each in setting.erasures.items() if own.name in each.parties}
    served = ours.keys() & setting.serves.keys() if reads_erased else set()
    if any(ours[each].scope == "client" for each in ours.keys() - served):
        raise JobFailed("All its data is erased, so it takes part only to be forgotten.")

    def people(erasures: Collection[str]) -> People | None:
        if any(ours[each].scope == "client" for each in erasures):
            return People(is_everyone=True)
        ids = frozenset[str]().union(*(kept(own, each).ids for each in erasures))
        return People(ids) if ids else None

    return Erased(people(ours.keys() - served), people(served))
