"""What the gateway and the parties sign, as JSON Web Tokens under Ed25519."""

import hashlib
import json
import time
from datetime import datetime
from typing import Any, TypeVar

import jwt
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from jwt.algorithms import OKPAlgorithm
from pydantic import BaseModel, ValidationError

from epsiledger.errors import Unauthenticated
from epsiledger.workflows.erasures import Certificate, Erasure, Id
from epsiledger.workflows.views import JobCharge

_PASS_SECONDS = 300  # which also allows for clocks that differ


def _as_jwk(key: Ed25519PrivateKey | Ed25519PublicKey) -> jwt.PyJWK:
    return jwt.PyJWK(OKPAlgorithm.to_jwk(key, as_dict=True), "EdDSA")


class Ticket(BaseModel, frozen=True):
    def signed(self, key: Ed25519PrivateKey, **claims: Any) -> str:
        """The audience is the kind of ticket, so that none can stand in for another."""
        payload = self.model_dump(mode="json") | {"aud": type(self).__name__} | claims
        return jwt.encode(payload, _as_jwk(key), "EdDSA")


T = TypeVar("T", bound=Ticket)


def checked(kind: type[T], token: str, public_key: str) -> T:
    key = _as_jwk(Ed25519PublicKey.from_public_bytes(bytes.fromhex(public_key)))
    try:
        return kind.model_validate(jwt.decode(token, key, ["EdDSA"], audience=kind.__name__))
    except jwt.ExpiredSignatureError:
        raise Unauthenticated("The signature has expired.", "Set both hosts' clocks.") from None
    except (jwt.InvalidTokenError, ValidationError):
        raise Unauthenticated(f"It is not signed by the pinned key {public_key}.") from None


class Pass(Ticket, frozen=True):
    """From a party, with each call."""

    party: str
    ledger_key: str

    def header(self, key: Ed25519PrivateKey) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.signed(key, exp=time.time() + _PASS_SECONDS)}"}


class Offer(Ticket, frozen=True):
    """From the gateway: an approved job, for which a party is to get ready."""

    job: str
    attempt: int
    release: str  # of epsiledger
    spec: dict[str, Any]
    setting: dict[str, Any]
    terms: dict[str, Any]
    approvals: dict[str, str]

    @property
    def digest(self) -> str:
        return job_digest(self.spec, self.setting, self.terms)


class Greeting(Ticket, frozen=True):
    """From a party that is ready, to the others: its key for this attempt alone."""

    party: str
    job: str
    attempt: int
    digest: str
    key: str


class Receipt(Ticket, frozen=True):
    """From the gateway: the ledger holds the job's charges and disclosures."""

    job: str
    attempt: int
    digest: str
    entries: list[str]
    greetings: dict[str, str]


class Errand(Ticket, frozen=True):
    """From the gateway, for an erasure: keep these ids, or else delete this job's folder."""

    party: str
    subject: Id
    sealed: str | None


class Certified(Ticket, frozen=True):
    """From the gateway, for auditors: how a withdrawn model was made to forget."""

    job: str
    kind: str
    digest: str
    replaces: str
    erasures: dict[str, Erasure]
    certificate: Certificate
    files: dict[str, str]  # the SHA-256 of each that was published
    seconds: float
    bytes: int
    charges: list[JobCharge]  # one for each population
    issued_at: datetime
    ledger_key: str

    @property
    def summary(self) -> str:
        own = self.certificate
        ending = "It passed." if own.has_passed else "It failed, and published no model."
        return (
            f"Job {self.job} served erasure {', '.join(self.erasures)} for the model of job "
            f"{self.replaces}, by {own.method} ({'exact' if own.is_exact else 'approximate'}). "
            + ending
        )

    @property
    def findings(self) -> list[str]:
        paid = (
            f"epsilon {each.epsilon:g}, delta {each.delta:g} of {each.population}"
            for each in self.charges
        )
        return [
            *self.certificate.findings,
            f"Time: {self.seconds:g} s. Traffic: {self.bytes:,} bytes.",
            f"Budget used: {'; '.join(paid) or 'none'}.",
            *(f"SHA-256 of {name}: {digest}" for name, digest in self.files.items()),
        ]


def job_digest(spec: dict[str, Any], setting: dict[str, Any], terms: dict[str, Any]) -> str:
    """Keys are not sorted, since the order of parties and columns can matter. An erasure only
    takes rows away, so it voids no approval."""
    approved = {name: value for name, value in setting.items() if name != "erasures"}
    return hashlib.sha256(json.dumps([spec, approved, terms]).encode()).hexdigest()
