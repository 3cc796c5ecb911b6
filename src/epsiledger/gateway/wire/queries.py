"""Describe and run queries, in the catalogs or on the release path. All of this blocks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from epsiledger.analytics_backends.algebra.expressions import Type
from epsiledger.analytics_backends.binder.describing import describe
from epsiledger.analytics_backends.planner.plan import ShowsRows
from epsiledger.gateway.callers import Caller
from epsiledger.gateway.catalogs.builtin.intervals import Interval
from epsiledger.gateway.catalogs.routing import is_catalog_query
from epsiledger.gateway.catalogs.statements import (
    CatalogSession,
    describe_catalog_query,
    run_catalog_query,
)
from epsiledger.gateway.gateway import Gateway
from epsiledger.gateway.messages import Answer
from epsiledger.gateway.release_path import answer_query
from epsiledger.gateway.wire import oids, parameters
from epsiledger.gateway.wire.commands import Query
from epsiledger.gateway.wire.errors import Notice, StaleStatement, State
from epsiledger.gateway.wire.logins import Login
from epsiledger.gateway.wire.oids import Column
from epsiledger.gateway.wire.parameters import Argument
from epsiledger.gateway.wire.prices import request_for
from epsiledger.gateway.wire.probes import is_probe
from epsiledger.gateway.wire.settings import Settings
from epsiledger.mechanisms.pricing import default_delta

_NUMBERS = (oids.INT8, oids.NUMERIC, oids.FLOAT8)
_NO_ROWS = Notice(
    "No rows are sent, since each would come from one person. LIMIT 1 shows only the columns.",
    "WARNING",
    State.WARNING,
)


@dataclass(frozen=True)
class Bound:
    """A query with its parameters, and the settings that held when they were given."""

    query: Query
    settings: Settings
    declared: Sequence[int] = ()  # each parameter's type as the client gave it, or UNSPECIFIED
    described: Sequence[int] | None = None  # and as the client was told it, if it asked
    arguments: Sequence[Argument] = ()


@dataclass(frozen=True)
class Result:
    columns: list[Column]
    rows: Sequence[Sequence[Any]]
    notices: list[Notice] = field(default_factory=list)


@dataclass(frozen=True)
class Queries:
    """Those of one connection. Each looks at the policy and the token afresh."""

    gateway: Gateway
    login: Login
    dataset: str
    backend_pid: int

    def admit(self, settings: Settings) -> None:
        """A service account needs no grant of its own to connect."""
        caller = self.identify(settings)
        if caller.user.acts_for is None:
            caller.dataset_for("", self.dataset)

    def identify(self, settings: Settings) -> Caller:
        return self.login.caller(self.gateway, settings)

    def caller(self, settings: Settings) -> Caller:
        caller = self.identify(settings)
        caller.dataset_for("", self.dataset)
        return caller

    def shown_settings(self, settings: Settings) -> dict[str, str]:
        return dict(self._catalog_session(self.caller(settings), settings).settings)

    def describe(self, bound: Bound) -> tuple[list[int], list[Column]]:
        """The types of the parameters and columns, whatever the parameters' values. It is free."""
        with self._preparing(bound) as caller:
            return self._describe(caller, bound)

    def columns(self, bound: Bound) -> list[Column]:
        """The columns, given the parameters' values. It is free."""
        with self._preparing(bound) as caller:
            if _is_for_catalogs(bound.query):
                return self._describe(caller, bound)[1]
            return self._planned_columns(caller, self._filled(caller, bound))

    def run(self, bound: Bound, promised: list[Column] | None) -> Result:
        """If the client was told the columns, the result has those, or nothing is charged."""
        with self._preparing(bound) as caller:
            if _is_for_catalogs(bound.query):
                return self._run_in_catalogs(caller, bound, promised)
            sql = self._filled(caller, bound)
            if promised is not None:
                _check_promise(promised, self._planned_columns(caller, sql))
        request = request_for(sql, self.dataset, bound.settings.price | bound.query.price)
        try:
            answer = answer_query(self.gateway, caller, request, door="wire")
        except ShowsRows:
            if not is_probe(sql):
                raise
            return Result(promised or self._planned_columns(caller, sql), [], [_NO_ROWS])
        columns = [(each.name, _oid(Type(each.type))) for each in answer.columns]
        if promised is not None:  # the policy may have changed in between
            _check_promise(promised, columns)
        return Result(promised or columns, _rows(answer.rows, columns), _notices(answer))

    @contextmanager
    def _preparing(self, bound: Bound) -> Iterator[Caller]:
        """Parsing and planning take the interpreter from everyone, so they go by turns."""
        with self.gateway.admission.to_prepare(bound.settings.end_user):
            yield self.caller(bound.settings)

    def _describe(self, caller: Caller, bound: Bound) -> tuple[list[int], list[Column]]:
        query, declared = bound.query, bound.declared
        if _is_for_catalogs(query):
            session = self._catalog_session(caller, bound.settings)
            types, columns = describe_catalog_query(self.gateway, session, query.sql, declared)
            return [*types, *(oid or oids.TEXT for oid in declared[len(types) :])], columns
        found = describe(
            parameters.to_describe(query, declared),
            self.gateway.edition(caller, self.dataset).catalog,
            self.gateway.ledger.now(),
            parameters.declared_types(query, declared),
        )
        columns = [(name, _oid(kind)) for name, kind in found.columns]
        return parameters.inferred_oids(query, declared, found.parameters), columns

    def _planned_columns(self, caller: Caller, sql: str) -> list[Column]:
        """The edition keeps the plan, so the release path does not make it again."""
        edition, now = self.gateway.edition(caller, self.dataset), self.gateway.ledger.now()
        try:
            outputs = edition.plan(sql, now).finish.outputs
        except ShowsRows:
            if not is_probe(sql):
                raise
            probed = describe(sql, edition.catalog, now, {}).columns
            return [(name, _oid(kind)) for name, kind in probed]
        return [(name, _oid(column.type)) for name, column in outputs]

    def _filled(self, caller: Caller, bound: Bound) -> str:
        """Only a binary value needs its type inferred before it can be read."""
        types = bound.described or bound.declared
        pairs = zip(types, bound.arguments, strict=True)
        if any(not oid and isinstance(argument, bytes) for oid, argument in pairs):
            types, _ = self._describe(caller, bound)
        return parameters.to_run(bound.query, bound.declared, types, bound.arguments)

    def _run_in_catalogs(
        self, caller: Caller, bound: Bound, promised: list[Column] | None
    ) -> Result:
        types = bound.described or bound.declared
        if oids.UNSPECIFIED in types:
            types, _ = self._describe(caller, bound)
        pairs = enumerate(zip(bound.arguments, types, strict=True), 1)
        values = [parameters.decoded(number, argument, oid) for number, (argument, oid) in pairs]
        session = self._catalog_session(caller, bound.settings)
        result = run_catalog_query(self.gateway, session, bound.query.sql, values, types)
        if promised is not None and len(promised) != len(result.columns):
            raise StaleStatement
        return Result(promised or result.columns, result.rows)

    def _catalog_session(self, caller: Caller, settings: Settings) -> CatalogSession:
        policy = caller.stored.policy
        epsilon = policy.datasets[self.dataset].query.epsilon
        shown = settings.shown(epsilon, default_delta(policy.population_budget(self.dataset)))
        return CatalogSession(caller, self.dataset, shown, self.backend_pid)


def _is_for_catalogs(query: Query) -> bool:
    return query.is_select and is_catalog_query(query.sql)


def _oid(kind: Type) -> int:
    return oids.OF_TYPE.get(kind, oids.TEXT)


def _check_promise(promised: list[Column], actual: list[Column]) -> None:
    if len(promised) != len(actual):
        raise StaleStatement
    for (_, told), (_, found) in zip(promised, actual, strict=True):
        if told != found and not (found in _NUMBERS and told in (oids.NUMERIC, oids.FLOAT8)):
            raise StaleStatement


def _interval(written: str) -> Interval:
    """From the PT…S of an answer."""
    microseconds = int(Decimal(written.replace("PT", "").removesuffix("S")) * 1_000_000)
    return Interval.of(timedelta(microseconds=microseconds))


_FROM_JSON: dict[int, Callable[[str], Any]] = {
    oids.DATE: date.fromisoformat,
    oids.TIMESTAMP: datetime.fromisoformat,
    oids.TIMESTAMPTZ: datetime.fromisoformat,
    oids.INTERVAL: _interval,
}


def _rows(rows: list[list[Any]], columns: list[Column]) -> list[list[Any]]:
    """The answer's own rows may be kept for a replay, so they are left as they are."""
    readers = {at: _FROM_JSON[oid] for at, (_, oid) in enumerate(columns) if oid in _FROM_JSON}
    rows = [list(row) for row in rows] if readers else rows
    for index, read in readers.items():
        for row in rows:
            if row[index] is not None:
                row[index] = read(row[index])
    return rows


def _notices(answer: Answer) -> list[Notice]:
    notes = list(answer.notes)
    if charge := answer.charge:
        notes.append(
            f"Charged epsilon {charge.epsilon:g} and delta {charge.delta:g} ({charge.mechanism}). "
            f"Queries left at this price: {answer.budget.queries_left:,}."
        )
    return [Notice(note) for note in notes]
