"""Transactions and savepoints. They govern settings and portals, and never touch the ledger."""

from dataclasses import dataclass
from enum import Enum
from weakref import WeakSet

from epsiledger.gateway.wire import commands, limits
from epsiledger.gateway.wire.commands import Command, TransactionCommand
from epsiledger.gateway.wire.errors import Notice, State, WireError, over_limit
from epsiledger.gateway.wire.portals import Portal, new_portals
from epsiledger.gateway.wire.settings import Settings


class Status(Enum):
    IDLE = b"I"
    IN_BLOCK = b"T"
    FAILED = b"E"


@dataclass(frozen=True)
class _Mark:
    """A point to roll back to."""

    name: str
    settings: Settings
    portals: WeakSet[Portal]  # weak, so that a closed portal's rows are freed


class Transaction:
    """Outside a block, all that comes before the next ReadyForQuery is one transaction."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.portals = new_portals()
        self.status = Status.IDLE
        self._start = self._mark()
        self._savepoints: list[_Mark] = []

    def admit(self, command: Command) -> None:
        may_run = isinstance(command, commands.End | commands.RollbackTo | commands.Empty)
        if self.status is Status.FAILED and not may_run:
            raise WireError(
                State.IN_FAILED_SQL_TRANSACTION,
                "current transaction is aborted, commands ignored until end of transaction block",
                "Send ROLLBACK.",
            )

    def require_block(self, what: str) -> None:
        if self.status is Status.IDLE:
            raise WireError(
                State.NO_ACTIVE_SQL_TRANSACTION,
                f"{what} can only be used in transaction blocks",
                "Send BEGIN first.",
            )

    def fail(self) -> None:
        if self.status is Status.IDLE:
            self._end(commits=False)
        else:
            self.status = Status.FAILED

    def commit_unless_in_block(self) -> None:
        if self.status is Status.IDLE:
            self._end(commits=True)

    def set(self, values: dict[str, str | None], is_local: bool) -> None:
        for name, value in values.items():
            self.settings = self.settings.changed(name, value, is_local)

    def run(self, command: TransactionCommand, notices: list[Notice]) -> str:
        """Gives the command's tag."""
        match command:
            case commands.Begin(tag, modes):
                if self.status is not Status.IDLE:
                    text = "there is already a transaction in progress"
                    notices.append(Notice(text, "WARNING", State.ACTIVE_SQL_TRANSACTION))
                self.status = Status.IN_BLOCK
                self.set(modes, is_local=True)
                return tag
            case commands.End(commits, chains):
                if chains:
                    self.require_block("AND CHAIN")
                if self.status is Status.IDLE:
                    text = "there is no transaction in progress"
                    notices.append(Notice(text, "WARNING", State.NO_ACTIVE_SQL_TRANSACTION))
                commits = commits and self.status is not Status.FAILED
                self._end(commits)
                self.status = Status.IN_BLOCK if chains else Status.IDLE
                return "COMMIT" if commits else "ROLLBACK"
            case commands.Savepoint(name):
                self.require_block("SAVEPOINT")
                if len(self._savepoints) >= limits.SAVEPOINTS:
                    raise over_limit(f"{limits.SAVEPOINTS:,} savepoints", "Release some.")
                self._savepoints.append(self._mark(name[: limits.NAME_CHARACTERS]))
                return "SAVEPOINT"
            case commands.Release(name):
                self.require_block("RELEASE SAVEPOINT")
                del self._savepoints[self._index_of(name) :]
                return "RELEASE"
            case commands.RollbackTo(name):
                self.require_block("ROLLBACK TO SAVEPOINT")
                del self._savepoints[self._index_of(name) + 1 :]
                self._go_back(self._savepoints[-1])
                self.status = Status.IN_BLOCK
                return "ROLLBACK"

    def _mark(self, name: str = "") -> _Mark:
        return _Mark(name, self.settings, WeakSet(self.portals.items.values()))

    def _index_of(self, name: str) -> int:
        for index in reversed(range(len(self._savepoints))):
            if self._savepoints[index].name == name[: limits.NAME_CHARACTERS]:
                return index
        raise WireError(
            State.INVALID_SAVEPOINT_SPECIFICATION, f'savepoint "{name[:80]}" does not exist'
        )

    def _go_back(self, mark: _Mark) -> None:
        self.settings = mark.settings
        portals = self.portals.items.items()
        self.portals.items = {name: each for name, each in portals if each in mark.portals}

    def _end(self, commits: bool) -> None:
        if not commits:
            self._go_back(self._start)
        self.settings = self.settings.after_commit()
        self.portals.items = {name: p for name, p in self.portals.items.items() if p.is_held}
        self._start, self._savepoints = self._mark(), []
