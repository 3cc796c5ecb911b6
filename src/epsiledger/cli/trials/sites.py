"""From a spec's `try` section to a policy, the parties' files and their sample data."""

from pathlib import Path
from typing import Any

import duckdb
from pydantic import ConfigDict, Field

from epsiledger.client.jobs import read_spec_file
from epsiledger.errors import SetupError
from epsiledger.policy.columns import Model
from epsiledger.policy.datasets import AT_PARTY, Name
from epsiledger.policy.documents import read_as
from epsiledger.policy.enclaves import Platform
from epsiledger.policy.parties import PartyName
from epsiledger.workflows.enclaves.simulated import TEST_ROOT_FILE, write_test_root
from epsiledger.workflows.parties.files import LocalPath, LocalSource, OwnArray, make_key

ANALYST, OFFICER = "analyst", "officer"

_DEFAULT_POPULATION = {"budget": {"epsilon": 10, "delta": 1e-5}}
# One person runs a trial's gateway and its parties, so only the populations' budgets hold.
_NO_CEILING = {"budget": {"epsilon": 1e300, "delta": 0.999}, "composition": "basic"}


class TrialDataset(Model):
    """Its other settings are the policy's, such as `tables`."""

    model_config = ConfigDict(extra="allow")

    population: Name = "people"
    party: PartyName | None = Field(default=None, description="If no spec says who holds it.")
    source: LocalSource | None = None
    rows: dict[Name, str] = Field(default_factory=dict, description="DuckDB's SQL for each table.")
    arrays: dict[Name, OwnArray] = Field(default_factory=dict)


class TrialParty(Model):
    """Its other settings are those of a party's own file, such as `modules`."""

    model_config = ConfigDict(extra="allow")

    files: dict[Name, LocalPath] = Field(default_factory=dict)
    policy: dict[str, Any] = Field(default_factory=dict, description="More for its policy entry.")
    simulates: Platform | None = Field(default=None, description="An enclave, under a test root.")


class TrialErasure(Model):
    """A request that is filed after the specs of `before` have run. A spec with `replaces: $NAME`
    then takes the place of the job that the gateway has submitted for that model."""

    party: PartyName | None = Field(default=None, description="Without it, wherever they appear.")
    population: Name | None = None
    people: tuple[str | int, ...] = Field(default=(), description="Their ids.")
    everyone: bool = Field(default=False, description="All of the party's data.")


class TrialSettings(Model):
    populations: dict[Name, Any] = Field(default_factory=dict)
    datasets: dict[Name, TrialDataset] = Field(default_factory=dict)
    parties: dict[PartyName, TrialParty] = Field(default_factory=dict)
    before: dict[Name, LocalPath] = Field(
        default_factory=dict, description="Specs to run first. `$NAME` stands for each one's id."
    )
    erase: tuple[TrialErasure, ...] = ()


class _TrialSpec(Model):
    model_config = ConfigDict(extra="ignore")

    parties: dict[PartyName, Name | None] = Field(default_factory=dict)
    settings: TrialSettings = Field(alias="try")


def owner_of(party: str) -> str:
    return f"{party}-owner"


class Site:
    """All that a spec, and those before it, say of their trial."""

    def __init__(self, document: dict[str, Any], beside: Path, folder: Path) -> None:
        self.folder = folder
        self.before: dict[str, dict[str, Any]] = {}  # in the order that they must run
        self.erasures: list[TrialErasure] = []  # that are yet to be filed
        self.parties: dict[str, TrialParty] = {}
        self._populations: dict[str, Any] = {}
        self._datasets: dict[str, TrialDataset] = {}
        self._holders: dict[str, str] = {}
        self._add(document, beside, ())
        self.keys = {party: make_key(self.state_of(party)) for party in self.parties}
        self._enclaves: dict[str, Any] = {}
        for name, party in self.parties.items():
            if party.simulates:
                self._simulate(name, party, party.simulates)
        self._sources = {name: self._source(at, name) for at, name in enumerate(self._datasets)}

    def _add(self, document: dict[str, Any], beside: Path, path: tuple[Path, ...]) -> None:
        if "try" not in document and not path:
            raise SetupError("The spec has no `try` section to say what data its parties hold.")
        spec = read_as(_TrialSpec, {"try": {}} | document, "spec", context={"folder": beside})
        for name, file in spec.settings.before.items():
            if file.resolve() in path:
                raise SetupError(f"{file} is to run before itself.")
            earlier = read_spec_file(file)
            self._add(earlier, file.parent, (*path, file.resolve()))
            self.before[name] = earlier
        self.erasures += () if path else spec.settings.erase
        self._populations |= spec.settings.populations
        self._datasets |= spec.settings.datasets
        self._holders |= {name: own.party for name, own in self._datasets.items() if own.party}
        self._holders |= {dataset: party for party, dataset in spec.parties.items() if dataset}
        named = dict.fromkeys([*spec.parties, *self._holders.values()], TrialParty())
        self.parties = named | self.parties | spec.settings.parties

    def state_of(self, party: str) -> Path:
        return self.folder / "parties" / party

    def _simulate(self, name: str, party: TrialParty, platform: Platform) -> None:
        root = self.state_of(name) / TEST_ROOT_FILE
        self._enclaves[name] = enclave = write_test_root(root, platform).model_dump(mode="json")
        files, policy = party.files | {TEST_ROOT_FILE: root}, {"enclave": enclave} | party.policy
        self.parties[name] = party.model_copy(update={"files": files, "policy": policy})

    def _source(self, number: int, name: str) -> str:
        dataset = self._datasets[name]
        if bool(dataset.source) == bool(dataset.rows):
            raise SetupError(f"Under `try`, give the dataset `{name}` either a `source` or `rows`.")
        if dataset.source:
            return dataset.source
        path = self.folder / f"dataset-{number}.duckdb"
        with duckdb.connect(path) as database:
            database.execute("SET enable_external_access = false; SET lock_configuration = true")
            for table, sql in dataset.rows.items():
                try:
                    database.sql(sql).create('"{}"'.format(table.replace('"', '""')))
                except (duckdb.Error, AttributeError) as error:
                    raise SetupError(f"The `rows` of `{table}` cannot be made: {error}") from None
        return str(path)

    def policy(self) -> dict[str, Any]:
        if missing := self._holders.keys() - self._datasets.keys():
            raise SetupError(f"Under `try`, `datasets` does not have `{min(missing)}`.")
        datasets = {
            name: (own.model_extra or {})
            | {"population": own.population}
            | {"source": AT_PARTY + self._holders[name] if name in self._holders else source}
            for (name, own), source in zip(
                self._datasets.items(), self._sources.values(), strict=True
            )
        }
        used = dict.fromkeys(own.population for own in self._datasets.values())
        return {
            "populations": {n: _DEFAULT_POPULATION | self._populations.get(n, {}) for n in used},
            "datasets": datasets,
            "parties": {
                name: {"owners": [owner_of(name)], "key": self.keys[name]} | party.policy
                for name, party in self.parties.items()
            },
            "users": {ANALYST: {}, OFFICER: {"roles": ["compliance"]}}
            | {owner_of(name): {"roles": []} for name in self.parties},
            "grants": [{"user": ANALYST, "dataset": name} for name in datasets],
            "exact_disclosures": list(datasets),
        }

    def party_file(self, party: str, url: str, ledger_key: str) -> dict[str, Any]:
        held = {name: self._datasets[name] for name, at in self._holders.items() if at == party}
        return {
            "name": party,
            "gateways": [url],
            "ledger_key": ledger_key,
            "owners": [owner_of(party)],
            "peers": {name: key for name, key in self.keys.items() if name != party},
            **_NO_CEILING,
            "datasets": {
                name: own.model_dump(include={"arrays", "schema", "tables"})
                | {"source": self._sources[name]}
                for name, own in held.items()
            },
            "enclaves": self._enclaves,
            "state": self.state_of(party),
        } | self.parties[party].model_dump(exclude={"policy", "simulates"})
