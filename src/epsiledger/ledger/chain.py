"""The hashes that tie each entry to its policy and to the entry before it."""

import hashlib
import json

from epsiledger.ledger.tables import Entry, PolicyVersion

FIRST_HASH = "0" * 64

# Part of the stored format: old entries must hash the same in every later release.
_HASHED_FIELDS = (
    *("sequence", "id", "created_at", "user", "team", "dataset", "population", "query"),
    *("plan_digest", "mechanism", "epsilon", "delta", "selects_keys", "cost", "accounting"),
    *("first_period", "last_period"),
    *("policy_version", "policy_digest", "previous_hash"),
)


def digest(content: object) -> str:
    text = json.dumps(content, sort_keys=True, separators=(",", ":"), default=str)
    return hashlib.sha256(text.encode()).hexdigest()


def entry_hash(entry: Entry) -> str:
    return digest({name: getattr(entry, name) for name in _HASHED_FIELDS})


def policy_digest(stored: PolicyVersion) -> str:
    return digest([stored.version, stored.applied_at, stored.document, stored.lineage])
