"""Fills a ledger with valid, chained entries, far faster than charging them one by one."""

import random
import uuid
from datetime import timedelta
from functools import reduce
from types import SimpleNamespace

from sqlalchemy import insert

from epsiledger.ledger.audit import list_entries
from epsiledger.ledger.balances import spent_by_scope, store_balances
from epsiledger.ledger.chain import digest, entry_hash
from epsiledger.ledger.policies import current_policy
from epsiledger.ledger.spending import every_account
from epsiledger.ledger.tables import Entry
from epsiledger.ledger.totals import add_to_totals, as_floats, key_of, total_of
from epsiledger.ledger.vocabularies import BLOCK, index_if_block_ends
from epsiledger.mechanisms.costs import Cost
from epsiledger.mechanisms.pricing import choose_price

_ROOM_SPENT = 0.6


def fill_ledger(ledger, count, days=365, seed=0):
    """Append `count` entries over the `days` up to now, for the current policy's analysts.

    They are priced to use at most 60% of each empty account. Datasets whose unit is a period get
    none.
    """
    stored, rng = current_policy(ledger), random.Random(seed)
    policy, now = stored.policy, ledger.now()
    buyers = [
        (user, dataset)
        for user in policy.users
        for dataset in policy.datasets_of(user)
        if not policy.population_of(dataset).period and dataset not in policy.frozen
    ]
    weights = [1 / (rank + 2) for rank in range(len(buyers))]
    prices = {dataset: _prices(stored, dataset, count, ledger.clock()) for _, dataset in buyers}
    queries = {dataset: list(_queries(policy.datasets[dataset])) for dataset in prices}
    accounting = {dataset: policy.population_of(dataset).accounting for dataset in prices}
    with ledger.appending() as (session, head):
        sequence, previous, plan, batch = head.sequence, head.hash, digest(seed), []
        for number, (user, dataset) in enumerate(rng.choices(buyers, weights, k=count), 1):
            price, (sql, reads) = rng.choice(prices[dataset]), rng.choice(queries[dataset])
            sequence += 1
            entry = SimpleNamespace(
                sequence=sequence,
                id=str(uuid.UUID(int=sequence << 96 | rng.getrandbits(96), version=4)),
                created_at=now - timedelta(days=days) * (1 - number / count),
                user=user,
                team=policy.users[user].team,
                via=None,
                dataset=dataset,
                population=policy.datasets[dataset].population,
                query=f"{sql} /* chart {rng.randrange(100_000)} */",
                reads=reads,
                plan_digest=plan,
                mechanism=price.mechanism.value,
                epsilon=price.epsilon,
                delta=price.delta,
                selects_keys=False,
                curve=None,
                job=None,
                repeats=False,
                cost=price.cost,
                accounting=accounting[dataset],
                first_period=None,
                last_period=None,
                policy_version=stored.version,
                policy_digest=stored.digest,
                previous_hash=previous,
            )
            entry.hash = previous = entry_hash(entry)
            batch.append(entry)
            if sequence % BLOCK == 0 or number == count:
                _write(session, batch)
                batch = []
        head.sequence, head.hash = sequence, previous
    accounts = every_account(ledger, stored)
    with ledger.appending() as (session, head):
        store_balances(session, spent_by_scope(session, accounts, head.sequence), head.sequence)


def plain_sum(ledger, scope):
    """Of a scope's entries, one by one, with no balance or total to help."""
    entries = list_entries(ledger, 0, 10**6)
    own = (each.cost for each in entries if scope.covers(each, each.sequence))
    return reduce(Cost.plus, own, Cost())


def _prices(stored, dataset, count, now):
    policy = stored.policy
    budgets = [
        account.budget
        for user in policy.users
        if dataset in policy.datasets_of(user)
        for account in stored.accounts_of(user, dataset, now)
    ]
    budget, epsilon = policy.population_budget(dataset), policy.datasets[dataset].query.epsilon
    delta = budget.delta / max(2 * count, 10_000) or None
    while any(
        each.share_taken_by(choose_price(budget, epsilon, delta).cost) * count > _ROOM_SPENT
        for each in budgets
    ):
        epsilon = float(f"{epsilon * 0.8:.2g}")
    return [choose_price(budget, each, delta) for each in (epsilon, epsilon, epsilon / 2)]


def _queries(dataset):
    for name in dataset.private_tables:
        table = dataset.tables[name]
        person = [table.person] if table.person else []
        yield f"SELECT COUNT(*) FROM {name}", {name: person}
        for column in table.columns:
            sql = f"SELECT {column}, COUNT(*) FROM {name} GROUP BY {column} ORDER BY 2 DESC"
            yield sql, {name: sorted({column, *person})}


def _write(session, batch):
    session.connection().execute(insert(Entry), [vars(entry) for entry in batch])
    groups = {}
    for entry in batch:
        groups.setdefault(key_of(entry), []).append(entry)
    totals = []
    for first, *others in groups.values():
        cost = first.cost
        for entry in others:
            cost = cost.plus(entry.cost)
        summed = {"entries": 1 + len(others), "sequence": (others or [first])[-1].sequence}
        totals.append(total_of(first) | summed | as_floats(cost))
    add_to_totals(session, totals)
    index_if_block_ends(session, batch[-1].sequence)
