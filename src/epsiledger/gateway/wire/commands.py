"""The statements that a session runs."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Slot:
    """Where a parameter, such as $1, stands in a query's text."""

    number: int
    start: int
    end: int
    takes_array: bool = False  # as in ANY($1) or $1::text[]
    element_cast: str = ""  # the `::text` of `$1::text[]`


@dataclass(frozen=True)
class Query:
    """For the catalogs or the planner, which refuses whatever is not a SELECT."""

    sql: str
    is_select: bool
    slots: tuple[Slot, ...]
    price: dict[str, str]  # the settings that its comments give


@dataclass(frozen=True)
class Empty:
    pass


@dataclass(frozen=True)
class Begin:
    tag: str
    modes: dict[str, str | None]


@dataclass(frozen=True)
class End:
    commits: bool
    chains: bool


@dataclass(frozen=True)
class Savepoint:
    name: str


@dataclass(frozen=True)
class Release:
    name: str


@dataclass(frozen=True)
class RollbackTo:
    name: str


@dataclass(frozen=True)
class Set:
    values: dict[str, str | None]  # None stands for DEFAULT
    is_local: bool = False
    tag: str = "SET"


@dataclass(frozen=True)
class ResetAll:
    pass


@dataclass(frozen=True)
class Show:
    name: str | None  # None stands for ALL, here and below


@dataclass(frozen=True)
class DiscardAll:
    pass


@dataclass(frozen=True)
class AlreadySo:
    """Undoes what cannot be done here, as UNLISTEN does. Pools send these to clean up."""

    tag: str


@dataclass(frozen=True)
class Declare:
    name: str
    query: Query
    is_binary: bool
    is_held: bool


@dataclass(frozen=True)
class Fetch:
    name: str
    direction: str  # forward, backward, absolute or relative
    count: int
    only_moves: bool


@dataclass(frozen=True)
class Close:
    name: str | None


@dataclass(frozen=True)
class Prepare:
    name: str
    types: tuple[int, ...]
    query: Query


@dataclass(frozen=True)
class Execute:
    name: str
    values: tuple[str | None, ...]
    price: dict[str, str]


@dataclass(frozen=True)
class Deallocate:
    name: str | None


TransactionCommand = Begin | End | Savepoint | Release | RollbackTo
Command = (
    Query
    | Empty
    | TransactionCommand
    | Set
    | ResetAll
    | Show
    | DiscardAll
    | AlreadySo
    | Declare
    | Fetch
    | Close
    | Prepare
    | Execute
    | Deallocate
)


def query_in(command: Command) -> Query | None:
    """The query that a command's parameters are for."""
    if isinstance(command, Declare):
        return command.query
    return command if isinstance(command, Query) else None
