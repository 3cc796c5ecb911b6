"""Inside the enclave: all parties' rows in memory, and from them one noisy answer."""

from collections.abc import Sequence
from typing import Any

import duckdb
import msgpack

from epsiledger.analytics_backends import deadlines, limits, running
from epsiledger.analytics_backends.algebra.expressions import PERSON
from epsiledger.analytics_backends.dialects.duckdb import DUCKDB
from epsiledger.analytics_backends.finishing import finish
from epsiledger.analytics_backends.reuse.baskets import fill_basket
from epsiledger.analytics_backends.reuse.needs import Wish
from epsiledger.analytics_backends.sources.private_duckdb import PrivateDuckDB
from epsiledger.workflows.enclaves.packing import unpacked
from epsiledger.workflows.enclaves.planning import JointQuery, Part
from epsiledger.workflows.enclaves.stored_types import StoredTypes
from epsiledger.workflows.inputs.answers import Answer
from epsiledger.workflows.outcomes import Outcome
from epsiledger.workflows.parties.peers import Garbage


class Worker:
    def __init__(self, query: JointQuery) -> None:
        self._query, self._cuts = query, 0
        self._database = PrivateDuckDB(temp_directory="")  # so that nothing spills to a disk
        self.connection = self._database.connection
        self.connection.execute("SET enable_external_access = false")
        for name, read in query.plan.reads.items():
            columns = (query.tables.catalog[name].columns[column] for column in read)
            typed = [f"{DUCKDB.identifier(c.name)} {DUCKDB.type_name(c.type)}" for c in columns]
            listed = ", ".join(typed) or "unused BOOLEAN"
            self.connection.execute(f"CREATE TABLE {DUCKDB.identifier(name)} ({listed})")

    def close(self) -> None:
        self.connection.close()

    def rehearse(self) -> None:
        with self._database.session() as session:
            running.rehearse(self._query.plan, session)

    def load(self, party: str, pieces: Sequence[bytes]) -> None:
        suffix = self._query.tables.id_suffixes.get(party)
        try:
            for part, rows, cuts in unpacked(pieces, self._query.parts[party]):
                self._cuts += cuts
                if rows:
                    self._insert(part, rows, suffix)
        except (ValueError, msgpack.UnpackException, duckdb.DataError):  # whose texts quote rows
            raise Garbage(party, "rows of the agreed columns") from None

    def _insert(self, part: Part, rows: list[tuple[Any, ...]], id_suffix: str | None) -> None:
        selected, arrays = [], []
        for at, column in enumerate(part.columns, 1):
            values = [row[at] for row in rows]
            if id_suffix and column.identifies == PERSON:
                values = [None if each is None else f"{each}{id_suffix}" for each in values]
            selected.append(DUCKDB.column_from("?", column.type))
            arrays.append(DUCKDB.array_text(values))
        listed = ", ".join(selected) or f"NULL FROM range({len(rows)})"
        self.connection.execute(
            f"INSERT INTO {DUCKDB.identifier(part.table)} SELECT {listed}", arrays
        )

    def answer(self, stored: Sequence[StoredTypes]) -> Outcome:
        """The road of a query, with nothing stored to reuse."""
        query, plan = self._query, self._query.exact_plan(stored)
        basket = fill_basket(plan, Wish(query.noise, query.price.epsilon), lambda *_: ())
        with self._database.session() as session:
            list(running.read_and_noise(basket, session, query.noise, query.now))
        noised = basket.noised()
        with deadlines.within(limits.LOCAL_SECONDS):
            rows, intervals = finish(plan, noised.tables)
        names = [name for name, _ in plan.finish.outputs]
        notes = (*noised.notes, *plan.notes, *query.notes(self._cuts))
        return Answer(names, rows, intervals, notes).outcome()
