"""Answer the statements that belong to the catalogs: translate, gather the tables, run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, Self

from epsiledger.errors import QueryRefused
from epsiledger.gateway.budgets import list_accounts
from epsiledger.gateway.callers import Caller
from epsiledger.gateway.catalogs.builtin.arrays import write_array
from epsiledger.gateway.catalogs.builtin.intervals import Interval
from epsiledger.gateway.catalogs.builtin.relations import BUDGET, Relation
from epsiledger.gateway.catalogs.builtin.types import (
    NAMED_OIDS,
    TYPES,
    TYPES_BY_OID,
    UNKNOWN,
    element_of,
)
from epsiledger.gateway.catalogs.published import USER_OID
from epsiledger.gateway.catalogs.sandbox.server_functions import Directory
from epsiledger.gateway.catalogs.sandbox.worker import Job
from epsiledger.gateway.catalogs.snapshots import Snapshot, column_json, snapshot_for
from epsiledger.gateway.catalogs.translation.casts import held_as
from epsiledger.gateway.catalogs.translation.tables import stored_name
from epsiledger.gateway.gateway import Gateway
from epsiledger.policy.columns import naive_utc


@dataclass(frozen=True)
class CatalogSession:
    caller: Caller
    dataset: str
    settings: Mapping[str, str]  # by lower-case name
    backend_pid: int


@dataclass(frozen=True)
class CatalogResult:
    columns: list[tuple[str, int]]  # each one's name and type OID
    rows: list[tuple[Any, ...]]


class NamedOid(int):
    """A regclass or the like: a number in the binary format, and a name in text."""

    _name: str

    def __new__(cls, oid: int, name: str) -> Self:
        named = super().__new__(cls, oid)
        named._name = name
        return named

    def __str__(self) -> str:
        return self._name


def describe_catalog_query(
    gateway: Gateway, session: CatalogSession, sql: str, given_oids: Sequence[int]
) -> tuple[list[int], list[tuple[str, int]]]:
    """The parameters' type OIDs, inferred where 0 or none is given, and the columns."""
    snapshot = snapshot_for(gateway, session.caller, session.dataset)
    translation = snapshot.translate(sql, _types_of(given_oids))
    return [TYPES[kind].oid for kind in translation.parameter_types], translation.column_oids()


def run_catalog_query(
    gateway: Gateway,
    session: CatalogSession,
    sql: str,
    parameters: Sequence[Any],
    oids: Sequence[int],
) -> CatalogResult:
    snapshot = snapshot_for(gateway, session.caller, session.dataset)
    translation = snapshot.translate(sql, _types_of(oids))
    if len(parameters) < len(translation.parameter_types):
        raise QueryRefused(
            f"The statement takes {len(translation.parameter_types)} parameters, "
            f"but {len(parameters)} came."
        )
    values = {f"p{index}": _as_text(value) for index, value in enumerate(parameters)}
    values |= {
        name: value
        for name, value in _session_values(gateway, session).items()
        if f"${name}" in translation.sql  # the others would keep its reply from being reused
    }
    tables = {
        stored_name(relation): _table(gateway, session, snapshot, relation, sorted(names))
        for relation, names in translation.reads.items()
    }
    directory = snapshot.directory(session.settings)
    kinds = [kind for _, kind in translation.columns]
    rows = [
        tuple(_finished(value, kind, directory) for value, kind in zip(row, kinds, strict=True))
        for row in snapshot.run(Job(translation.sql, values, tables, directory))
    ]
    return CatalogResult(translation.column_oids(), rows)


def _types_of(oids: Sequence[int]) -> list[str]:
    """A parameter of a type that is not held here is read as its place in the statement needs."""
    known = (TYPES_BY_OID.get(oid) for oid in oids)
    return [kind.name if kind and kind.held_as else UNKNOWN for kind in known]


def _as_text(parameter: Any) -> str | None:
    if isinstance(parameter, Interval):
        return f"{parameter.months} months {parameter.days} days {parameter.microseconds} us"
    if isinstance(parameter, list | tuple):
        return write_array([_as_text(element) for element in parameter])
    return None if parameter is None else str(parameter)


def _session_values(gateway: Gateway, session: CatalogSession) -> dict[str, str | None]:
    return {
        "version": f"PostgreSQL {session.settings['server_version']} on epsiledger, 64-bit",
        "database": session.dataset,
        "user": session.caller.name,
        "user_oid": str(USER_OID),
        "backend_pid": str(session.backend_pid),
        "now": str(naive_utc(gateway.ledger.clock())),
    }


def _table(
    gateway: Gateway,
    session: CatalogSession,
    snapshot: Snapshot,
    relation: Relation,
    columns: Sequence[str],
) -> dict[str, tuple[str, str]]:
    if relation is BUDGET:
        rows = [
            account.model_dump() | {"renews_at": account.renews_at and naive_utc(account.renews_at)}
            for account in list_accounts(gateway, session.caller).accounts
        ]
    elif relation.name == "pg_settings":
        rows = [{"name": name, "setting": each} for name, each in sorted(session.settings.items())]
    else:
        return {
            name: (held_as(relation.columns[name]), snapshot.column(relation, name))
            for name in columns
        }
    return {
        name: (held_as(relation.columns[name]), column_json(rows, relation, name))
        for name in columns
    }


def _finished(value: Any, kind: str, directory: Directory) -> Any:
    if value is None:
        return None
    if element := element_of(kind):
        return [_finished(each, element, directory) for each in value]
    if kind in NAMED_OIDS:
        return NamedOid(value, directory.name_of(kind, value))
    if kind == "numeric":
        return Decimal(repr(value).removesuffix(".0"))
    if kind == "timestamptz" and isinstance(value, datetime):
        return value.replace(tzinfo=UTC)
    if isinstance(value, timedelta):
        return Interval.of(value)
    return value
