"""Prepared statements, and the portals and cursors that are made from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from epsiledger.gateway.wire import limits, oids
from epsiledger.gateway.wire.commands import Command, query_in
from epsiledger.gateway.wire.errors import State, WireError, over_limit
from epsiledger.gateway.wire.oids import Column
from epsiledger.gateway.wire.parameters import Argument
from epsiledger.gateway.wire.queries import Bound
from epsiledger.gateway.wire.settings import Settings

Rows = Sequence[Sequence[Any]]


@dataclass(eq=False)
class Statement:
    """What a client has been told of it, it goes by from then on. So that is kept."""

    command: Command
    size: int  # of its SQL
    declared: Sequence[int]
    described: Sequence[int] | None = None
    columns: list[Column] | None = None

    @classmethod
    def of(cls, command: Command, size: int = 0, types: Sequence[int] = ()) -> "Statement":
        query = query_in(command)
        count = max((slot.number for slot in query.slots), default=0) if query else 0
        declared = [oids.UNSPECIFIED if oid == oids.UNKNOWN else oid for oid in types]
        declared += [oids.UNSPECIFIED] * (count - len(declared))
        return cls(command, size + 8 * len(declared), declared)


@dataclass(eq=False)
class Portal:
    """Its command runs once, when rows are first wanted, so it is charged at most once."""

    statement: Statement
    settings: Settings
    arguments: Sequence[Argument] = ()
    formats: Sequence[bool] = ()
    is_held: bool = False  # it outlives its transaction
    columns: list[Column] | None = None
    tag: str | None = None  # once it has run
    rows: Rows = ()
    position: int = 0  # on a row, counted from 1; or 0 before them all; or just past the last

    def __post_init__(self) -> None:
        given, wanted = len(self.arguments), len(self.statement.declared)
        if given != wanted:
            raise WireError(
                State.UNDEFINED_PARAMETER,
                f"The statement has {wanted} parameters, and {given} are given.",
            )
        self.size = self.statement.size + sum(len(each or "") for each in self.arguments)

    @property
    def bound(self) -> Bound:
        statement = self.statement
        query = query_in(statement.command)
        assert query
        return Bound(query, self.settings, statement.declared, statement.described, self.arguments)

    def fetch(self, direction: str, count: int) -> Rows:
        """Move as FETCH does, and give the rows that it would."""
        start, past_end = self.position, len(self.rows) + 1
        if direction == "absolute":
            target = count if count >= 0 else past_end + count
        else:
            target = start - count if direction == "backward" else start + count
        self.position = end = min(max(target, 0), past_end)
        if direction in ("absolute", "relative") or count == 0:
            return self.rows[end - 1 : end] if end else ()
        if end >= start:
            return self.rows[start:end]
        return self.rows[max(end - 1, 0) : start - 1][::-1]


T = TypeVar("T", Statement, Portal)


class Named(Generic[T]):
    """A connection's statements or portals. The one with an empty name is replaced by the next."""

    def __init__(self, noun: str, most: int, if_missing: State, if_taken: State) -> None:
        self._noun, self._most, self._if_missing, self._if_taken = noun, most, if_missing, if_taken
        self.items: dict[str, T] = {}

    def __getitem__(self, name: str) -> T:
        if name not in self.items:
            raise WireError(self._if_missing, f'{self._noun} "{name[:80]}" does not exist')
        found: T = self.items[name]
        return found

    def add(self, name: str, item: T) -> None:
        if not name:
            self.items[name] = item
            return
        if name in self.items:
            raise WireError(self._if_taken, f'{self._noun} "{name[:80]}" already exists')
        way_out = "Close those that are no longer needed."
        if len(self.items) - ("" in self.items) >= self._most:
            raise over_limit(f"{self._most:,} {self._noun}s", way_out)
        held = sum(len(key) + each.size for key, each in self.items.items())
        if held + len(name) + item.size > limits.HELD_BYTES:
            raise over_limit(f"{limits.HELD_BYTES:,} bytes in {self._noun}s", way_out)
        self.items[name] = item

    def remove(self, name: str | None) -> None:
        """None removes all that have a name."""
        if name is None:
            self.items = {key: each for key, each in self.items.items() if not key}
        elif self[name]:
            del self.items[name]


def new_statements() -> Named[Statement]:
    missing, taken = State.INVALID_SQL_STATEMENT_NAME, State.DUPLICATE_PREPARED_STATEMENT
    return Named("prepared statement", limits.PREPARED_STATEMENTS, missing, taken)


def new_portals() -> Named[Portal]:
    return Named("cursor", limits.PORTALS, State.INVALID_CURSOR_NAME, State.DUPLICATE_CURSOR)
