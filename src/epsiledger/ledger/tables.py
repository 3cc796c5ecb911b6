"""The ledger's tables. Times are UTC. A change here needs a migration."""

import secrets
from datetime import date, datetime
from typing import Any

from sqlalchemy import JSON, BigInteger, DateTime, Dialect, Index, Text, TypeDecorator
from sqlmodel import Field, SQLModel

from epsiledger.mechanisms.costs import Cost, Price
from epsiledger.mechanisms.noise import Mechanism


class CostText(TypeDecorator[Cost]):
    """The counters of a cost, which outgrow every SQL integer, as digits with spaces between."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Cost | None, dialect: Dialect) -> str:
        return " ".join(map(str, value or ()))

    def process_result_value(self, value: str | None, dialect: Dialect) -> Cost:
        return Cost(*map(int, (value or "").split()))


class Head(SQLModel, table=True):
    """The one row that says where the chains end. Writers lock it, and so take turns."""

    id: int = Field(primary_key=True)
    sequence: int = Field(sa_type=BigInteger)
    hash: str
    policy_version: int
    event_sequence: int = Field(sa_type=BigInteger)
    event_hash: str


class PolicyVersion(SQLModel, table=True):
    __tablename__ = "policy_version"

    version: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    applied_at: datetime = Field(sa_type=DateTime)
    document: dict[str, Any] = Field(sa_type=JSON)
    lineage: dict[str, Any] = Field(sa_type=JSON)
    author: str
    approver: str | None
    reason: str
    # Never exported, so that no guess at a password in the document can be tested.
    salt: str = Field(default_factory=secrets.token_hex)
    digest: str


class Entry(SQLModel, table=True):
    """One charge. The database refuses to change or remove it."""

    __table_args__ = (
        Index("entry_by_population", "population", "sequence"),
        Index("entry_by_user", "user", "sequence"),
        Index("entry_by_time", "created_at"),
    )

    sequence: int = Field(
        primary_key=True, sa_type=BigInteger, sa_column_kwargs={"autoincrement": False}
    )
    id: str = Field(unique=True)
    created_at: datetime = Field(sa_type=DateTime)
    user: str
    team: str | None
    via: str | None  # the service account that acted for the user
    dataset: str
    population: str
    query: str
    reads: dict[str, list[str]] = Field(sa_type=JSON)  # each table's columns
    plan_digest: str
    mechanism: str
    epsilon: float
    delta: float
    selects_keys: bool
    curve: list[float] | None = Field(default=None, sa_type=JSON)  # see `Price`
    job: str | None = None
    # The entry before it, for another dataset of the same job, has charged its population. So
    # only caps count this one.
    repeats: bool = False
    cost: Cost = Field(sa_type=CostText)
    accounting: str
    first_period: date | None  # that it read, where a person's period is the unit
    last_period: date | None
    policy_version: int
    policy_digest: str
    previous_hash: str
    hash: str = ""

    @property
    def price(self) -> Price:
        curve = (self.curve[0], self.curve[1]) if self.curve else None
        return Price(Mechanism(self.mechanism), self.epsilon, self.delta, self.selects_keys, curve)


class Event(SQLModel, table=True):
    """Something besides a charge that an auditor must see. It can no more change than an entry."""

    __table_args__ = (
        Index("event_by_kind", "kind", "sequence"),
        Index("event_by_user", "user", "sequence"),
        Index("event_by_doer", "user", "kind", "created_at"),
        Index("event_by_time", "created_at"),
    )

    sequence: int = Field(
        primary_key=True, sa_type=BigInteger, sa_column_kwargs={"autoincrement": False}
    )
    created_at: datetime = Field(sa_type=DateTime)
    kind: str
    user: str
    dataset: str | None
    population: str | None
    summary: str
    detail: dict[str, Any] = Field(sa_type=JSON)
    last_entry: int = Field(sa_type=BigInteger)  # when it was recorded
    previous_hash: str
    hash: str = ""


class Balance(SQLModel, table=True):
    """The sum of a scope's entries up to `through`, kept so that a charge need not read them."""

    scope: str = Field(primary_key=True)
    through: int = Field(sa_type=BigInteger)
    spent: Cost = Field(sa_type=CostText)


class DailyTotal(SQLModel, table=True):
    """The entries of one day that agree in all that an account looks at, under the same names.

    Its sums are floats, so that the database can add them up. A charge never reads those, but
    looks here for where an account's entries lie.
    """

    __tablename__ = "daily_total"
    __table_args__ = (
        Index("daily_total_by_user", "user"),
        Index("daily_total_by_dataset", "dataset", "created_at"),
        {"sqlite_with_rowid": False},
    )

    population: str = Field(primary_key=True)
    created_at: datetime = Field(primary_key=True, sa_type=DateTime)  # the day's start
    dataset: str = Field(primary_key=True)
    user: str = Field(primary_key=True)
    policy_version: int = Field(primary_key=True)  # so no rename falls inside a total
    first_period: date = Field(primary_key=True)  # date.min, where the unit is not a period
    last_period: date = Field(primary_key=True)
    team: str = Field(primary_key=True)  # or empty. A provider can change it within one version.
    repeats: bool = Field(primary_key=True)
    first_sequence: int = Field(sa_type=BigInteger)
    sequence: int = Field(sa_type=BigInteger)  # of its last entry
    entries: int = Field(sa_type=BigInteger)
    epsilon: float
    delta: float
    impure: float
    variance: float
    mu_squared: float
    tail: float


class Vocabulary(SQLModel, table=True):
    """The words in the queries of a block of entries, so that a search can skip the block."""

    block: int = Field(
        primary_key=True, sa_type=BigInteger, sa_column_kwargs={"autoincrement": False}
    )
    words: str | None  # unless its queries are too long to index


class Stage(SQLModel, table=True):
    """That one release of a charge is settled. A retry with the charge's key goes on from here."""

    entry_id: str = Field(primary_key=True, foreign_key="entry.id")
    number: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    is_last: bool
    content: str


class StoredPiece(SQLModel, table=True):
    """Noisy cells that any later query of their family may reuse."""

    __tablename__ = "piece"

    id: str = Field(primary_key=True)
    entry_id: str = Field(foreign_key="entry.id")
    sequence: int = Field(sa_type=BigInteger)
    family: str = Field(index=True)
    outline: str
    erasures: int = 0  # how many were in force for its dataset
    expires_at: datetime | None = Field(default=None, sa_type=DateTime, index=True)  # as its epoch
    strength: float
    about: str
    content: str


class KeyedRequest(SQLModel, table=True):
    """A request that came with an idempotency key, its charge if any, and what it was told."""

    __tablename__ = "keyed_request"

    user: str = Field(primary_key=True)
    key: str = Field(primary_key=True)
    digest: str
    entry_id: str | None = Field(default=None, foreign_key="entry.id")
    answer: str | None = None
    dataset: str | None = None  # that gave the answer
    expires_at: datetime | None = Field(default=None, sa_type=DateTime, index=True)  # a free one


class Refresh(SQLModel, table=True):
    """How many times the owner has ended a dataset's epoch by hand."""

    dataset: str = Field(primary_key=True)
    count: int
