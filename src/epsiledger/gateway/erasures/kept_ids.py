"""The ids that the gateway's own queries must go on leaving out.

The ledger holds them encrypted, under a key that it never holds. So its backups, its standbys and
whoever reads its tables do not learn who was erased.
"""

import base64
import hashlib
import json
import os
import secrets
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from sqlmodel import Session, col, select

from epsiledger.errors import SetupError, SourceUnavailable
from epsiledger.ledger.database import Ledger
from epsiledger.ledger.erasures import KeptIds
from epsiledger.workflows.parties.disks import write_durably

KEY_VARIABLE, KEY_FILE = "EPSILEDGER_ERASURE_KEY", "erasure.key"

_SHORTEST_KEY = 32


def keep_ids(ledger: Ledger, session: Session, erasure: str, ids: Collection[str]) -> None:
    """The transaction holds the head, so only one gateway makes a key's file."""
    keys = _keys(ledger)
    if not keys and ledger.folder:
        write_durably(ledger.folder / KEY_FILE, _write_new_key)
        keys = _keys(ledger)
    if not keys:
        raise SourceUnavailable(
            "The gateway has no key to keep these ids under, so nothing was changed.",
            f"Whoever runs it must give every gateway the same {KEY_VARIABLE}, of at least "
            f"{_SHORTEST_KEY} random characters.",
        )
    # Nothing is replaced: resent ids may be wrong, and another gateway may open the earlier ones.
    row = session.get(KeptIds, erasure) or KeptIds(erasure_id=erasure, sealed=b"")
    row.sealed += keys.encrypt(json.dumps(list(ids)).encode()) + b"\n"
    session.add(row)


def kept_ids(ledger: Ledger, session: Session, erasures: Collection[str]) -> dict[str, set[str]]:
    """By request, of those that the ledger has and this gateway's key opens."""
    rows = session.exec(select(KeptIds).where(col(KeptIds.erasure_id).in_(erasures))).all()
    found: dict[str, set[str]] = {}
    if rows and (keys := _keys(ledger)):
        for row in rows:
            for token in row.sealed.splitlines():
                with suppress(InvalidToken):
                    ids = json.loads(keys.decrypt(token))
                    found.setdefault(row.erasure_id, set()).update(ids)
    return found


def keys_in_variable() -> list[str]:
    """Passing over a weak one would seal ids under another key than the one that is backed up."""
    texts = os.environ.get(KEY_VARIABLE, "").split()
    if any(len(each) < _SHORTEST_KEY for each in texts):
        raise SetupError(
            f"Each key in {KEY_VARIABLE} needs at least {_SHORTEST_KEY} random characters, and a "
            "space begins another key. `openssl rand -hex 24` makes one."
        )
    return texts


def _keys(ledger: Ledger) -> MultiFernet | None:
    """The first encrypts, and any decrypts."""
    texts = keys_in_variable()
    if ledger.folder and (file := ledger.folder / KEY_FILE).exists():
        texts += file.read_text().split()
    hashed = [hashlib.sha256(each.encode()) for each in texts]
    keys = [Fernet(base64.urlsafe_b64encode(each.digest())) for each in hashed]
    return MultiFernet(keys) if keys else None


def _write_new_key(file: Path) -> None:
    file.touch(mode=0o600)
    file.write_text(f"{secrets.token_hex(32)}\n")
