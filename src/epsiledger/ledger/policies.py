"""Policy versions, and the epochs that say how long a dataset's answers are reused."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache, partial

from pydantic import JsonValue
from sqlmodel import Session, col, func, select

from epsiledger.errors import SetupError
from epsiledger.ledger.accounts import Account, Periods, accounts_of, population_account
from epsiledger.ledger.chain import policy_digest
from epsiledger.ledger.database import Ledger
from epsiledger.ledger.events import Happening, Kind, record_event
from epsiledger.ledger.lineage import History, Lineage, Places, follow
from epsiledger.ledger.pieces import expire_pieces
from epsiledger.ledger.tables import Entry, Head, PolicyVersion, Refresh
from epsiledger.policy.effects import effects_of, in_brief, loosens
from epsiledger.policy.models import Policy
from epsiledger.policy.periods import period_start

OWNER = "owner"  # whoever can reach the ledger itself, as `serve` does
SERVED = "The policy file was served."


@dataclass(frozen=True)
class StoredPolicy:
    version: int
    digest: str
    policy: Policy
    lineage: Lineage

    def accounts_of(
        self, user: str, dataset: str, now: datetime, periods: Periods = None
    ) -> list[Account]:
        return self._accounts_on(user, dataset, period_start("day", now), periods)

    @cached_property
    def _accounts_on(self) -> Callable[[str, str, datetime, Periods], list[Account]]:
        """Caps renew only at midnight."""
        return lru_cache(maxsize=1024)(partial(accounts_of, self.policy, self.lineage))


@dataclass(frozen=True)
class Authorship:
    author: str
    reason: str
    approver: str | None = None
    identity: str | None = None  # the author's account at the identity provider


def _load(row: PolicyVersion) -> StoredPolicy:
    policy, lineage = Policy.model_validate(row.document), Lineage.model_validate(row.lineage)
    return StoredPolicy(row.version, row.digest, policy, lineage)


def stored_version(session: Session, version: int) -> StoredPolicy | None:
    row = session.get(PolicyVersion, version)
    return _load(row) if row else None


def current_policy(ledger: Ledger) -> StoredPolicy | None:
    with ledger.reading() as session:
        return stored_version(session, session.get_one(Head, 1).policy_version)


def append_version(
    session: Session, head: Head, policy: Policy, places: Places, by: Authorship, now: datetime
) -> StoredPolicy:
    current = stored_version(session, head.policy_version)
    lineage = lineage_under(session, current, policy, places)
    effects = effects_of(current.policy, policy) if current else []
    if current and not effects and current.lineage.counts_as(lineage):
        return current
    refuse_changed_accounting(session, current, policy, lineage)
    head.policy_version += 1
    row = PolicyVersion(
        version=head.policy_version,
        applied_at=now,
        document=policy.model_dump(mode="json"),
        lineage=lineage.model_dump(mode="json"),
        author=by.author,
        approver=by.approver,
        reason=by.reason,
        digest="",
    )
    row.digest = policy_digest(row)
    session.add(row)
    approved = f", approved by {by.approver}" if by.approver else ""
    summary = f"Policy version {row.version}, by {by.author}{approved}. {in_brief(effects)}"
    detail: dict[str, JsonValue] = {
        "version": row.version,
        "digest": row.digest,
        "approver": by.approver,
        "reason": by.reason,
        "loosens": loosens(effects),
        "changes": [effect.sentence for effect in effects],
    }
    event = Happening(Kind.POLICY_CHANGE, by.author, summary.strip(), now, detail=detail)
    record_event(session, head, event)
    return _load(row)


def lineage_under(
    session: Session, current: StoredPolicy | None, policy: Policy, places: Places
) -> Lineage:
    past = current.lineage if current else Lineage()
    history = History(past, set(_charged_populations(session)), session.get_one(Head, 1).sequence)
    return follow(history, policy, places)


def _charged_populations(session: Session) -> Iterator[str]:
    """One look in the index for each, so that a freeze does not wait for a scan of all entries."""
    name, first = "", select(func.min(Entry.population))
    while name := session.exec(first.where(Entry.population > name)).one():
        yield name


def refuse_changed_accounting(
    session: Session, current: StoredPolicy | None, policy: Policy, lineage: Lineage
) -> None:
    """Each mode and unit is a valid filter alone; switching between them is not."""
    for name, population in policy.populations.items():
        scope = population_account(policy, lineage, name).scope
        if (
            current
            and (before := current.policy.populations.get(name))
            and before.accounting == population.accounting
            and current.lineage.populations.get(name, {}) == scope.formerly
        ):
            continue
        differs = col(Entry.accounting) != population.accounting
        if entry := session.exec(select(Entry).where(scope.condition(), differs).limit(1)).first():
            raise SetupError(
                f"The people of `{name}` were first charged under `{entry.accounting}`, which "
                "cannot change. Set it back to that."
            )


def refresh_dataset(ledger: Ledger, dataset: str, user: str = OWNER) -> None:
    """End the dataset's epoch now: its next queries read the source again, and pay."""
    with ledger.appending() as (session, head):
        current = stored_version(session, head.policy_version)
        if not current or dataset not in current.policy.datasets:
            raise SetupError(f"The ledger's policy has no dataset `{dataset}`.")
        refresh = session.get(Refresh, dataset) or Refresh(dataset=dataset, count=0)
        refresh.count += 1
        session.add(refresh)
        expire_pieces(session, dataset, ledger.now())
        summary = f"{user} refreshed {dataset}: its earlier answers are no longer reused."
        population = current.policy.datasets[dataset].population
        event = Happening(Kind.REFRESH, user, summary, ledger.now(), dataset, population)
        record_event(session, head, event)
