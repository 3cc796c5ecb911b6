"""Charging: every account that covers a release admits it in one transaction, or none does."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import insert
from sqlmodel import Session, select

from epsiledger.errors import Problem
from epsiledger.ledger.accounts import Account, Periods, Standing
from epsiledger.ledger.answers import RequestKey, claim_key, find_key, has_rival_paid
from epsiledger.ledger.balances import spent_by_scope, store_balances
from epsiledger.ledger.chain import entry_hash
from epsiledger.ledger.database import Ledger
from epsiledger.ledger.policies import StoredPolicy
from epsiledger.ledger.standings import refuse_if_short, remember
from epsiledger.ledger.tables import Entry, Head
from epsiledger.ledger.totals import add_to_totals, total_of
from epsiledger.ledger.vocabularies import index_if_block_ends
from epsiledger.mechanisms.costs import Price
from epsiledger.policy.columns import naive_utc

_ADD_ENTRY = insert(Entry)


class Outdated(Exception):
    """Since the request looked, the policy has changed, or another has got there first."""


@dataclass(frozen=True)
class Order:
    """What is being bought, by whom, and under which policy."""

    stored: StoredPolicy
    user: str
    dataset: str
    query: str
    plan_digest: str
    price: Price
    key: RequestKey | None = None
    periods: Periods = None
    unbought_at: int | None = None  # the last entry, when nobody had bought this plan
    reads: Mapping[str, list[str]] = field(default_factory=dict)
    via: str | None = None
    job: str | None = None
    repeats: bool = False  # see `Entry`


def charge(ledger: Ledger, order: Order) -> Entry:
    """Append the order's entry, durably. If its key already has an entry, give that one."""
    return ledger.together(_charge_all, order)


def charge_at_once(session: Session, head: Head, now: datetime, orders: list[Order]) -> list[Entry]:
    """In the caller's transaction, which a refusal of any order undoes."""
    batch = _Batch(session, head, now, orders)
    entries = list(map(batch.admit, orders, batch.accounts))
    batch.write()
    return entries


def _charge_all(ledger: Ledger, orders: list[Order]) -> list[Entry | Exception]:
    with ledger.appending() as (session, head):
        batch = _Batch(session, head, ledger.clock(), orders)
        outcomes: list[Entry | Exception] = []
        for order, accounts in zip(orders, batch.accounts, strict=True):
            try:
                outcomes.append(batch.admit(order, accounts))
            except (Problem, Outdated) as refusal:
                outcomes.append(refusal)
        batch.write()
    remember(ledger, batch.spent, head.sequence)
    return outcomes


class _Batch:
    """Orders under one hold of the head. One that is refused leaves nothing behind."""

    def __init__(self, session: Session, head: Head, now: datetime, orders: list[Order]) -> None:
        self._session, self._head, self._now = session, head, now
        self.accounts = [
            order.stored.accounts_of(order.user, order.dataset, now, order.periods)
            if order.stored.version == head.policy_version
            else []  # no later charge would keep the balances of its accounts up to date
            for order in orders
        ]
        every = [account for accounts in self.accounts for account in accounts]
        self._scopes = {account.scope.key: account.scope for account in every}
        self.spent = spent_by_scope(session, every, head.sequence)
        self._last_stored = head.sequence
        self._added: dict[str, Entry] = {}

    def admit(self, order: Order, accounts: list[Account]) -> Entry:
        session, head = self._session, self._head
        if head.policy_version != order.stored.version:
            raise Outdated
        keyed = find_key(session, order.key) if order.key else None
        if keyed and keyed.entry_id:
            stored = select(Entry).where(Entry.id == keyed.entry_id)
            return self._added.get(keyed.entry_id) or session.exec(stored).one()
        if (keyed and keyed.answer) or self._was_bought(order):
            raise Outdated
        if order.key and has_rival_paid(session, order.key):
            raise Outdated
        for account in accounts:
            if not (order.repeats and account.scope.population):
                standing = Standing(account, self.spent[account.scope.key])
                refuse_if_short(standing, order.price, is_job=bool(order.job))

        entry = _entry_for(order, head, self._now)
        head.sequence, head.hash = entry.sequence, entry.hash
        self._added[entry.id] = entry
        for key, scope in self._scopes.items():
            if scope.covers(entry, entry.sequence):
                self.spent[key] = self.spent[key].plus(entry.cost)
        if order.key:
            self._store_entries()  # the key refers to its entry
            claim_key(session, order.key).entry_id = entry.id
        return entry

    def _was_bought(self, order: Order) -> bool:
        if order.unbought_at is None:
            return False
        if any(entry.plan_digest == order.plan_digest for entry in self._added.values()):
            return True
        since = select(Entry.id).where(Entry.sequence > order.unbought_at)
        bought = since.where(Entry.plan_digest == order.plan_digest)
        return order.unbought_at < self._last_stored and bool(self._session.exec(bought).first())

    def _store_entries(self) -> None:
        new = [dict(each) for each in self._added.values() if each.sequence > self._last_stored]
        if new:
            self._session.connection().execute(_ADD_ENTRY, new)
        self._last_stored = self._head.sequence

    def write(self) -> None:
        if not self._added:
            return
        self._store_entries()
        add_to_totals(self._session, [total_of(entry) for entry in self._added.values()])
        for entry in self._added.values():
            index_if_block_ends(self._session, entry.sequence)
        store_balances(self._session, self.spent, self._head.sequence)


def _entry_for(order: Order, head: Head, now: datetime) -> Entry:
    policy = order.stored.policy
    entry = Entry(
        sequence=head.sequence + 1,
        id=str(uuid.uuid4()),
        created_at=naive_utc(now),
        user=order.user,
        team=policy.users[order.user].team,
        dataset=order.dataset,
        population=policy.datasets[order.dataset].population,
        query=order.query,
        reads=dict(order.reads),
        via=order.via,
        plan_digest=order.plan_digest,
        mechanism=order.price.mechanism.value,
        epsilon=float(order.price.epsilon),
        delta=abs(float(order.price.delta)),  # −0.0 would not read back as it was hashed
        selects_keys=order.price.selects_keys,
        curve=list(order.price.curve) if order.price.curve else None,
        job=order.job,
        repeats=order.repeats,
        cost=order.price.cost,
        accounting=policy.population_of(order.dataset).accounting,
        first_period=order.periods[0] if order.periods else None,
        last_period=order.periods[1] if order.periods else None,
        policy_version=order.stored.version,
        policy_digest=order.stored.digest,
        previous_hash=head.hash,
    )
    entry.hash = entry_hash(entry)
    return entry
