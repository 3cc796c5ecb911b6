"""Commands that go straight to the ledger, for whoever runs the gateway."""

import logging
from pathlib import Path

from epsiledger.errors import SetupError
from epsiledger.ledger.audit import verify
from epsiledger.ledger.database import LEDGER_FILE, Ledger
from epsiledger.ledger.policies import current_policy, refresh_dataset
from epsiledger.ledger.tokens import issue_token

log = logging.getLogger(__name__)

DEFAULT_STATE = Path(".epsiledger")


def open_ledger(state: Path | None, url: str | None, *, may_create: bool) -> Ledger:
    if state and url:
        raise SetupError("Give --state or --ledger (or EPSILEDGER_LEDGER), not both.")
    if url:
        return Ledger.at_url(url, may_create=may_create)
    folder = state or DEFAULT_STATE
    if not may_create and not (folder / LEDGER_FILE).exists():
        raise SetupError(f"There is no ledger in {folder}. Give the --state that `serve` has.")
    return Ledger.in_folder(folder)


def new_token(user: str, state: Path | None, url: str | None) -> str:
    ledger = open_ledger(state, url, may_create=True)
    stored = current_policy(ledger)
    if stored is None:
        log.warning("This ledger has no policy yet. The token works once `serve` applies one.")
    elif user not in stored.policy.users:
        users = ", ".join(stored.policy.users) or "none"
        raise SetupError(f"The policy has no user `{user}`. Its users are: {users}.")
    return issue_token(ledger, user)


def refresh_now(dataset: str, state: Path | None, url: str | None) -> None:
    refresh_dataset(open_ledger(state, url, may_create=False), dataset)
    print(f"The next queries of {dataset} read its source again, and are charged.")


def verify_ledger(state: Path | None, url: str | None) -> bool:
    ledger = open_ledger(state, url, may_create=False)
    verdict = verify(ledger)
    if verdict.faults:
        print("The ledger has been altered:", *verdict.faults[:50], sep="\n  ")
        return False
    if current_policy(ledger) is None:
        raise SetupError("This ledger has never been served from. Is it the right one?")
    print(
        f"{verdict.entries:,} entries: chain and balances agree. The head is {verdict.head_hash}."
    )
    return True
