"""A whole policy: populations and their budgets, datasets, users and grants."""

import math
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from epsiledger.mechanisms.composition import Budget, Mode
from epsiledger.policy.alerts import Alerts
from epsiledger.policy.columns import Model
from epsiledger.policy.datasets import Dataset, Epsilon, Name
from epsiledger.policy.faults import Location, Misplaced, nearest
from epsiledger.policy.parties import Party, PartyName
from epsiledger.policy.people import SignIn, User
from epsiledger.policy.periods import Period

_PERIODS: dict[str, Period] = {"person-day": "day", "person-week": "week", "person-month": "month"}
_budget = lru_cache(maxsize=4096)(Budget)  # each works out its limits once
_WEAK_EPSILON = 10
_WEAK_DELTA = 1e-4
_MOST_EXPOSED = 0.1  # people, on average, that a delta may allow to be exposed outright


class Limit(Model):
    epsilon: Epsilon
    delta: Annotated[float, Field(ge=0, lt=1)]


class Population(Model):
    budget: Limit = Field(description="The guarantee, over every user and dataset.")
    composition: Mode = Field(default=Mode.GDP, description="Fixed at the first charge.")
    unit: Literal["person", "person-day", "person-week", "person-month"] = "person"
    size: Annotated[int, Field(ge=1, le=10**15)] | None = Field(
        default=None, description="Roughly how many people, as is publicly known. It checks delta."
    )

    disjoint: tuple[Name, ...] = Field(
        default=(), description="Datasets of which nobody is in two. Their joint jobs cost less."
    )

    @property
    def period(self) -> Period | None:
        return _PERIODS.get(self.unit)

    @property
    def accounting(self) -> str:
        """What cannot change once the population has been charged."""
        return f"composition: {self.composition}, unit: {self.unit}"

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.budget_of(self.budget.epsilon)
        return self

    def budget_of(self, epsilon: float) -> Budget:
        """The population's own budget, or a cap's: both use its delta and mode."""
        return _budget(epsilon, self.budget.delta, self.composition)

    def delta_warning(self, name: str, people: int) -> str | None:
        """Publishing each person's rows with a chance of delta would be within any budget."""
        if self.budget.delta * people <= _MOST_EXPOSED * (1 + 1e-9):
            return None
        return (
            f"The delta of `{name}` ({self.budget.delta:g}) is too large for {people:,} people: "
            f"it would allow the rows of {self.budget.delta * people:.3g} of them, on average, to "
            f"be exposed. Set it to 1e-{math.ceil(math.log10(people / _MOST_EXPOSED))} or less."
        )


class Grant(Model):
    user: Name | None = None
    team: Name | None = None
    dataset: Name
    epsilon: Epsilon | None = Field(default=None, description="A cap. Every cap holds.")
    per: Literal["day", "week", "month"] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.user is None) == (self.team is None):
            raise ValueError("a grant names either a `user` or a `team`")
        if self.per and self.epsilon is None:
            raise ValueError("`per` needs an `epsilon` to cap")
        return self

    def covers(self, user: str | None, team: str | None, dataset: str) -> bool:
        is_theirs = self.user == user if self.user else self.team == team
        return is_theirs and self.dataset == dataset

    @property
    def holder(self) -> str:
        return f"user {self.user}" if self.user else f"team {self.team}"

    @property
    def label(self) -> str:
        """As its account is named, if it has a cap."""
        return f"{self.holder} on {self.dataset}" + (f" per {self.per}" if self.per else "")


class Approvals(Model):
    second_approver: bool = Field(
        default=True,
        description="Whether loosening needs a second person, once two have the compliance role.",
    )


class Policy(Model):
    based_on: Annotated[int, Field(ge=1, lt=2**31)] | None = Field(
        default=None,
        exclude=True,  # it describes a file, and is not stored
        description="The version that this file was edited from. Later changes are kept.",
    )
    populations: dict[Name, Population]
    datasets: dict[Name, Dataset]
    users: dict[Name, User] = Field(default_factory=dict)
    grants: tuple[Grant, ...] = ()
    parties: dict[PartyName, Party] = Field(default_factory=dict)
    frozen: tuple[Name, ...] = Field(
        default=(), description="Datasets that answer nothing, not even for free."
    )
    exact_disclosures: tuple[Name, ...] = Field(
        default=(), description="Datasets that may take part in a disclosure without noise."
    )
    approvals: Approvals = Approvals()
    sign_in: SignIn = SignIn()
    alerts: Alerts = Alerts()

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        for name, dataset in self.datasets.items():
            where = ("datasets", name, "population")
            _check_listed(where, dataset.population, self.populations, "populations")
        for setting in ("frozen", "exact_disclosures"):
            for at, name in enumerate(getattr(self, setting)):
                _check_listed((setting, at), name, self.datasets, "datasets")
        teams = {user.team for user in self.users.values() if user.team}
        teams.update(self.sign_in.teams_by_group.values())
        for at, grant in enumerate(self.grants):
            _check_listed(("grants", at, "dataset"), grant.dataset, self.datasets, "datasets")
            if grant.user:
                _check_listed(("grants", at, "user"), grant.user, self.users, "users")
            if grant.team and grant.team not in teams:
                raise Misplaced(
                    ("grants", at, "team"),
                    f"the team `{grant.team}` has no user; "
                    + (nearest(grant.team, teams) or "give a user that `team`"),
                )
        return self

    @model_validator(mode="after")
    def _check_parties(self) -> Self:
        for name, party in self.parties.items():
            for at, owner in enumerate(party.owners):
                _check_listed(("parties", name, "owners", at), owner, self.users, "users")
        for name, dataset in self.datasets.items():
            if dataset.party is not None:
                _check_listed(("datasets", name, "source"), dataset.party, self.parties, "parties")
        return self

    @model_validator(mode="after")
    def _check_populations(self) -> Self:
        for name, population in self.populations.items():
            own = {each: held for each, held in self.datasets.items() if held.population == name}
            for at, dataset in enumerate(population.disjoint):
                if dataset not in own:
                    where = ("populations", name, "disjoint", at)
                    raise Misplaced(where, f"`{dataset}` is not a dataset of `{name}`")
            _check_rows_as_people(name, own, population.disjoint)
        return self

    @model_validator(mode="after")
    def _check_periods(self) -> Self:
        for name, dataset in self.datasets.items():
            has_periods = self.population_of(name).period is not None
            for table, own in dataset.tables.items():
                needs_time = has_periods and not own.public
                if bool(own.time) != needs_time or (needs_time and own.person_through):
                    raise Misplaced(
                        ("datasets", name, "tables", table),
                        f"table `{table}` must have `time` if, and only if, it is private and its "
                        "population's `unit` is a period; it then cannot use `person_through`",
                    )
        return self

    def population_of(self, dataset: str) -> Population:
        return self.populations[self.datasets[dataset].population]

    def grants_of(self, user: str, dataset: str) -> list[Grant]:
        team = self.users[user].team
        return [grant for grant in self.grants if grant.covers(user, team, dataset)]

    def datasets_of(self, user: str) -> list[str]:
        return [name for name in self.datasets if self.grants_of(user, name)]

    def queryable_by(self, user: str) -> list[str]:
        """A party's dataset takes part only in jobs."""
        return [name for name in self.datasets_of(user) if self.datasets[name].party is None]

    def parties_of(self, user: str) -> list[str]:
        return [name for name, party in self.parties.items() if user in party.owners]

    def population_budget(self, dataset: str) -> Budget:
        population = self.population_of(dataset)
        return population.budget_of(population.budget.epsilon)

    def warnings(self) -> list[str]:
        """What is allowed, but protects less than its owner may think."""
        return [*self._budget_warnings(), *self._table_warnings(), *self._enclave_warnings()]

    def _enclave_warnings(self) -> Iterator[str]:
        for name, party in self.parties.items():
            yield from party.enclave.warnings(name) if party.enclave else ()

    def _budget_warnings(self) -> Iterator[str]:
        for name, population in self.populations.items():
            limit = population.budget
            if limit.epsilon > _WEAK_EPSILON or limit.delta > _WEAK_DELTA:
                yield (
                    f"The budget of `{name}` (epsilon {limit.epsilon:g}, delta {limit.delta:g}) is "
                    f"weak: above epsilon {_WEAK_EPSILON} or delta {_WEAK_DELTA:g}, answers can "
                    "single people out."
                )
            if warning := population.delta_warning(name, population.size or 0):
                yield warning

    def _table_warnings(self) -> Iterator[str]:
        for name, dataset in self.datasets.items():
            for table, own in dataset.tables.items():
                if own.rows_without_person == "own_person":
                    yield (
                        f"In `{name}`, each row of `{table}` without a person counts as a "
                        "different person. Someone with several such rows is protected less."
                    )

    def notes(self) -> list[str]:
        """What a reviewer should know, though nothing is wrong."""
        notes = [
            f"`{name}` has no `size`, so its delta is not checked against its number of people."
            for name, population in self.populations.items()
            if population.size is None and population.budget.delta
        ]
        for name, dataset in self.datasets.items():
            for table, own in dataset.tables.items():
                if own.leaves_rows_out:
                    fate = "rows without a person are left out of every answer"
                    notes.append(f"In `{name}`, table `{table}`: {fate}.")
                elif own.person_per_row:
                    fate = "each row is protected, and not someone who has several"
                    notes.append(f"In `{name}`, table `{table}`: {fate}.")
        return notes


def _check_rows_as_people(
    population: str, datasets: Mapping[str, Dataset], disjoint: Collection[str]
) -> None:
    """Rows cannot be traced from table to table, so they share a population only with datasets
    that have other people."""
    if all(name in disjoint and len(each.private_tables) == 1 for name, each in datasets.items()):
        return
    readings = {
        (dataset.source, dataset.source_schema, table, dataset.tables[table].person_per_row)
        for dataset in datasets.values()
        for table in dataset.private_tables
    }
    by_rows = [table for *_, table, person_per_row in readings if person_per_row]
    if by_rows and len(readings) > 1:
        raise Misplaced(
            ("populations", population),
            f"table `{min(by_rows)}` has `person_per_row`, so it needs a population of its own, "
            f"but `{population}` has other private tables",
        )


def _check_listed(where: Location, name: str, names: Collection[str], section: str) -> None:
    if name not in names:
        fix = nearest(name, names) or "add it there"
        raise Misplaced(where, f"`{name}` is not under `{section}`; {fix}")
