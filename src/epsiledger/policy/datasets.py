"""What the policy says of a dataset: where it lives, and whose rows its tables hold."""

from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from epsiledger.policy.columns import Column, ColumnType, Model
from epsiledger.policy.periods import Period, next_period_start, period_start

Name = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]+$")]
Epsilon = Annotated[float, Field(gt=0)]

AT_PARTY = "party://"

_TIMES = (ColumnType.DATE, ColumnType.TIMESTAMP)
_REFRESH_PERIODS: dict[str, Period] = {
    "hourly": "hour",
    "daily": "day",
    "weekly": "week",
    "monthly": "month",
}


class ForeignKey(Model):
    """Rows belong to the person of the row in `table` whose unique `key` equals their `column`."""

    column: Name
    table: Name
    key: Name


class Table(Model):
    person: Name | None = Field(default=None, description="The column that says whose row it is.")
    person_through: ForeignKey | None = None
    person_per_row: bool = Field(default=False, description="Each row is taken for a person.")
    public: bool = Field(default=False, description="About nobody: its rows can be read.")
    rows_without_person: Literal["left_out", "own_person"] = "left_out"
    time: Name | None = None  # puts each row in a period, where a person's period is the unit
    max_rows: Annotated[int, Field(ge=1, le=10**9)] = Field(
        default=1000, description="The most rows that one person counts for."
    )
    columns: dict[Name, Column] = Field(
        default_factory=dict, description="Those that exist for analysts."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        owners = (self.person, self.person_through, self.person_per_row, self.public)
        if sum(map(bool, owners)) != 1:
            raise ValueError(
                "say whose rows these are, with exactly one of `person: COLUMN`, "
                "`person_through`, `person_per_row: true` and `public: true`"
            )
        if self.rows_without_person == "own_person" and not self.person:
            raise ValueError("`rows_without_person` needs `person: COLUMN`")
        timed = self.columns.get(self.time or "")
        if self.time and not (timed and timed.bounds and timed.type in _TIMES):
            raise ValueError("`time` must name a listed date or timestamp that has `bounds`")
        return self

    @property
    def leaves_rows_out(self) -> bool:
        return bool(self.person or self.person_through) and self.rows_without_person == "left_out"

    @property
    def rows_a_person(self) -> int:
        return 1 if self.person_per_row else self.max_rows


class QueryDefaults(Model):
    epsilon: Epsilon = Field(default=0.1, description="The price of a query that names none.")
    tolerance: Annotated[float, Field(ge=0, le=1)] = 0.05
    when_short: Literal["refuse", "less_precise"] = "refuse"


class Dashboard(Model):
    """Queries that are priced and released as one, when the first of them is asked in an epoch."""

    epsilon: Epsilon
    queries: Annotated[tuple[str, ...], Field(min_length=1)]


class Dataset(Model):
    model_config = ConfigDict(serialize_by_alias=True)

    population: Name
    source: Annotated[str, Field(min_length=1, max_length=4000, pattern=r"^[^\x00]*$")]
    source_schema: Name | None = Field(default=None, alias="schema")
    query: QueryDefaults = QueryDefaults()
    refresh: Literal["hourly", "daily", "weekly", "monthly", "never"] = "daily"
    snapshot: bool = Field(default=False, description="Read from a copy at the gateway.")
    dashboards: dict[Name, Dashboard] = Field(default_factory=dict)
    tables: Annotated[dict[Name, Table], Field(min_length=1)]

    @model_validator(mode="after")
    def _check_foreign_keys(self) -> Self:
        for name, table in self.tables.items():
            path = [name]
            while link := table.person_through:
                if link.table not in self.tables or link.table in path:
                    raise ValueError(
                        f"table `{name}` must reach a person through tables of this dataset, "
                        f"and `{link.table}` is missing or leads in a circle"
                    )
                path.append(link.table)
                table = self.tables[link.table]
            if len(path) > 1 and (not table.person or table.rows_without_person != "left_out"):
                raise ValueError(
                    f"table `{name}` reaches its person through `{path[-1]}`, which therefore "
                    "needs `person: COLUMN` and must leave out rows without one"
                )
        return self

    @property
    def party(self) -> str | None:
        """Who holds it, if the gateway does not."""
        return self.source.removeprefix(AT_PARTY) if self.source.startswith(AT_PARTY) else None

    @property
    def private_tables(self) -> list[str]:
        return [name for name, table in self.tables.items() if not table.public]

    def identifying_columns(self, table: str) -> dict[str, str | None]:
        """The table's person column, with None, and its keys, with the name of each one's table."""
        own = self.tables[table]
        links = [other.person_through for other in self.tables.values() if other.person_through]
        found: dict[str, str | None] = {link.key: table for link in links if link.table == table}
        if link := own.person_through:
            found[link.column] = link.table
        return found | ({own.person: None} if own.person else {})

    def key_of(self, table: str, column: str) -> str | None:
        """The key that an identifying column holds, by the name that it has in its own table.
        None if it holds the person."""
        owner, link = self.identifying_columns(table)[column], self.tables[table].person_through
        key = link.key if link and link.column == column else column
        if owner is None or key.lower() == (self.tables[owner].person or "").lower():
            return None
        return f"{owner}.{key}".lower()

    def alike_ids(self, table: str, column: str) -> list[tuple[str, str]]:
        """The tables and columns that hold the same ids as this one, itself among them."""
        return [
            (name, each)
            for name in self.tables
            for each in self.identifying_columns(name)
            if self.key_of(name, each) == self.key_of(table, column)
        ]

    def listed_id_type(self, table: str, column: str) -> ColumnType | None:
        """The type that any table lists for these ids."""
        for name, each in self.alike_ids(table, column):
            if found := match_name(each, self.tables[name].columns):
                return self.tables[name].columns[found].type
        return None

    def epoch_start(self, moment: datetime) -> datetime | None:
        """When answers last expired by the calendar, if they ever do."""
        period = _REFRESH_PERIODS.get(self.refresh)
        return period_start(period, moment) if period else None

    def epoch_end(self, moment: datetime) -> datetime | None:
        period = _REFRESH_PERIODS.get(self.refresh)
        return next_period_start(period, moment) if period else None


def match_name(name: str, names: Iterable[str]) -> str | None:
    """The name itself or, failing that, the only one that differs from it just in letter case."""
    alike = [other for other in names if other.lower() == name.lower()]
    if name in alike:
        return name
    return alike[0] if len(alike) == 1 else None
