"""What accounts have spent: a stored balance, and the entries that have come since.

A charge waits for this while it holds the head, so it reads no more entries than it must.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from datetime import date
from itertools import accumulate
from typing import Any, NamedTuple

from sqlalchemy import bindparam, delete, func, insert, select
from sqlmodel import Session, col

from epsiledger.ledger.accounts import Account, Scope
from epsiledger.ledger.tables import Balance, DailyTotal, Entry
from epsiledger.mechanisms.costs import Cost

Balances = Mapping[str, tuple[int, Cost]]  # by a scope's key: an entry, and the sum up to it

_FEW_ENTRIES = 2000  # past this, the daily totals are quicker to search than the entries

_OF_SCOPES = col(Balance.scope).in_(bindparam("scopes", expanding=True))
_BALANCES = select(col(Balance.scope), col(Balance.through), col(Balance.spent)).where(_OF_SCOPES)
_FORGET_BALANCES, _ADD_BALANCE = delete(Balance).where(_OF_SCOPES), insert(Balance)


class _Stretch(NamedTuple):
    """Where the entries lie that read one span of periods, or that read none."""

    first_period: date | None
    last_period: date | None
    first_entry: int
    last_entry: int


class _Family:
    """One scope, or some periods of one population, which are all summed in one pass."""

    def __init__(self, scopes: Iterable[Scope]) -> None:
        self.scopes = sorted(scopes, key=lambda scope: scope.period or date.min)
        self._periods = [scope.period for scope in self.scopes if scope.period]

    def places_counting(self, first_period: Any, last_period: Any) -> range:
        """Of the scopes that count an entry with these periods."""
        if not self._periods:
            return range(len(self.scopes))
        start = bisect_left(self._periods, first_period)
        return range(start, bisect_right(self._periods, last_period))

    def stretches(self, session: Session, after: int, through: int) -> list[_Stretch]:
        table: Any = Entry if through - after <= _FEW_ENTRIES else DailyTotal
        first = col(Entry.sequence) if table is Entry else col(DailyTotal.first_sequence)
        periods = table.first_period, table.last_period
        query = select(*periods, func.min(first), func.max(table.sequence)).group_by(*periods)
        own = self.scopes[0].condition(table, self.scopes[-1].period)
        query = query.where(own, table.sequence > after, first <= through)
        return [_Stretch(*row) for row in session.connection().execute(query)]

    def sums(self, session: Session, first_entry: int, last_entry: int) -> Iterator[Cost]:
        alike = col(Entry.first_period), col(Entry.last_period), col(Entry.cost)
        own = self.scopes[0].condition(Entry, self.scopes[-1].period)
        within = col(Entry.sequence).between(first_entry, last_entry)
        query = select(*alike, func.count()).where(own, within).group_by(*alike)
        rises = [Cost()] * (len(self.scopes) + 1)  # from each scope's sum to the next one's
        rows = session.connection().execute(query.execution_options(yield_per=5000))
        for first_period, last_period, cost, count in rows:
            places = self.places_counting(first_period, last_period)
            rises[places.start] = rises[places.start].plus(cost.times(count))
            rises[places.stop] = rises[places.stop].plus(cost.times(-count))
        return accumulate(rises[:-1], Cost.plus)


def spent_by_scope(
    session: Session, accounts: Iterable[Account], through: int, known: Balances | None = None
) -> dict[str, Cost]:
    """What each account has spent up to the entry `through`, by its scope's key.

    A stored balance is only a shortcut, so a cap that is new, or back after a while, still counts
    all that was spent in its scope. So are the `known` ones, which were added up earlier.
    """
    scopes = {account.scope.key: account.scope for account in accounts}
    rows = session.connection().execute(_BALANCES, {"scopes": list(scopes)})
    stored: Balances = {key: (last, spent) for key, last, spent in rows}
    found: dict[str, Cost] = {}
    behind: dict[Hashable, dict[int, list[Scope]]] = defaultdict(lambda: defaultdict(list))
    for key, scope in scopes.items():
        last, found[key] = stored.get(key, (0, Cost()))
        if known and (later := known.get(key)) and last < later[0] <= through:
            last, found[key] = later
        if last < through:
            family = (scope.population, *scope.formerly.items()) if scope.period else key
            behind[family][last].append(scope)
    for by_last in behind.values():
        for scope, cost in _spent_since(session, by_last, through):
            found[scope.key] = found[scope.key].plus(cost)
    return found


def _spent_since(
    session: Session, by_last: Mapping[int, Sequence[Scope]], through: int
) -> Iterator[tuple[Scope, Cost]]:
    """For a family's scopes, by the last entry that each has counted. Most have missed none."""
    whole = _Family(scope for scopes in by_last.values() for scope in scopes)
    stretches = whole.stretches(session, min(by_last), through)
    for last, scopes in by_last.items():
        family = _Family(scopes)
        missed = [
            each
            for each in stretches
            if each.last_entry > last
            and family.places_counting(each.first_period, each.last_period)
        ]
        if missed:
            first_entry = max(last + 1, min(each.first_entry for each in missed))
            last_entry = min(through, max(each.last_entry for each in missed))
            sums = family.sums(session, first_entry, last_entry)
            yield from zip(family.scopes, sums, strict=True)


def store_balances(session: Session, spent: Mapping[str, Cost], through: int) -> None:
    connection = session.connection()
    connection.execute(_FORGET_BALANCES, {"scopes": list(spent)})
    rows = [{"scope": key, "through": through, "spent": cost} for key, cost in spent.items()]
    connection.execute(_ADD_BALANCE, rows)
