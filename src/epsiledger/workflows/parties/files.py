"""A party's own file and key. What they pin, no gateway can change."""

import secrets
import ssl
from functools import cached_property
from pathlib import Path
from typing import Annotated, Self

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from epsiledger.errors import SetupError
from epsiledger.keys import public_key_of
from epsiledger.mechanisms.composition import Budget, Mode
from epsiledger.policy.addresses import is_path
from epsiledger.policy.columns import Model
from epsiledger.policy.datasets import Dataset, Name, Table
from epsiledger.policy.documents import load_document, read_as
from epsiledger.policy.enclaves import Enclave
from epsiledger.policy.models import Limit
from epsiledger.policy.parties import PartyName, PublicKey
from epsiledger.policy.people import safe_address
from epsiledger.workflows.tickets import Pass

KEY_FILE = "party.key"


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return folder / path.expanduser()


def _source_beside_the_file(source: str, info: ValidationInfo) -> str:
    return str(_beside_the_file(Path(source), info)) if is_path(source) else source


LocalPath = Annotated[Path, AfterValidator(_beside_the_file)]
LocalSource = Annotated[str, AfterValidator(_source_beside_the_file)]


class OwnArray(Model):
    """Its items belong to the rows whose `column` has their numbers."""

    file: LocalPath = Field(description="An .npy file.")
    table: Name
    column: Name


class OwnDataset(Model):
    source: LocalSource
    source_schema: Name | None = Field(default=None, alias="schema")
    tables: Annotated[dict[Name, Table], Field(min_length=1)]
    arrays: dict[Name, OwnArray] = Field(default_factory=dict)

    @cached_property
    def described(self) -> Dataset:
        """As a policy would have it."""
        return Dataset(population="people", source=self.source, tables=self.tables)

    @model_validator(mode="after")
    def _check(self) -> Self:
        _ = self.described
        return self


class PartyFile(Model):
    name: PartyName
    gateways: Annotated[
        tuple[Annotated[str, AfterValidator(safe_address)], ...], Field(min_length=1)
    ]
    certificates: LocalPath | None = Field(default=None, description="To trust for TLS, as PEM.")
    ledger_key: PublicKey
    owners: Annotated[tuple[Name, ...], Field(min_length=1)]
    budget: Limit = Field(description="For life, over all its jobs and datasets.")
    composition: Mode = Mode.GDP
    peers: dict[PartyName, PublicKey] = Field(default_factory=dict)
    enclaves: dict[PartyName, Enclave] = Field(
        default_factory=dict, description="Trusted with rows."
    )
    datasets: dict[Name, OwnDataset] = Field(default_factory=dict)
    files: dict[Name, LocalPath] = Field(default_factory=dict)
    modules: dict[Name, Annotated[str, Field(pattern=r"^[\w.]+:\w+$")]] = Field(
        default_factory=dict
    )
    state: LocalPath = Field(default=Path("party-state"), validate_default=True)
    _path: Path | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        _ = self.ceiling
        return self

    @field_validator("peers", "datasets", mode="before")
    @classmethod
    def _none_yet(cls, written: object) -> object:
        return written or {}

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls.read(path.read_bytes(), path)

    @classmethod
    def read(cls, content: bytes, path: Path) -> Self:
        document, root = load_document(content, "party's file")
        own = read_as(cls, document, "party's file", root, {"folder": path.resolve().parent})
        own._path = path.absolute()
        return own

    def as_it_is_now(self) -> Self:
        return self.load(self._path) if self._path else self

    @cached_property
    def ceiling(self) -> Budget:
        return Budget(self.budget.epsilon, self.budget.delta, self.composition)

    @cached_property
    def key(self) -> Ed25519PrivateKey:
        return read_key(self.state)

    @cached_property
    def tls(self) -> ssl.SSLContext:
        if all(url.startswith("http:") for url in self.gateways):
            return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # loading certificates is slow
        try:
            return ssl.create_default_context(cafile=self.certificates)
        except OSError:
            raise SetupError(
                f"{self.certificates} is missing, or has no PEM certificate."
            ) from None

    def headers(self) -> dict[str, str]:
        return Pass(party=self.name, ledger_key=self.ledger_key).header(self.key)


def make_key(state: Path) -> str:
    """Its public half. A key that is already there is kept."""
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (path := state / KEY_FILE).exists():
        path.touch(mode=0o600)
        path.write_text(secrets.token_hex(32))
    return public_key_of(read_key(state))


def read_key(state: Path) -> Ed25519PrivateKey:
    try:
        return Ed25519PrivateKey.from_private_bytes(bytes.fromhex((state / KEY_FILE).read_text()))
    except (FileNotFoundError, ValueError):
        raise SetupError(
            f"{state / KEY_FILE} is missing or damaged. Restore it, or make a new party with "
            "`epsiledger party init` in another folder."
        ) from None
