"""SQL over several parties' rows, answered with noise inside an attested enclave."""

import hashlib
import json
from typing import Annotated

from pydantic import Field

from epsiledger.errors import QueryRefused
from epsiledger.policy.enclaves import Enclave
from epsiledger.workflows.enclaves import protocol
from epsiledger.workflows.enclaves.planning import JointQuery
from epsiledger.workflows.enclaves.sizes import MOST_BYTES
from epsiledger.workflows.outcomes import Outcome
from epsiledger.workflows.parties.party import Party
from epsiledger.workflows.settings import Reads, Setting
from epsiledger.workflows.specs import Spec, Sql
from epsiledger.workflows.terms import Terms


class Job(Spec):
    """Answer SQL over several parties' rows, with noise, inside an attested enclave."""

    sql: Sql = Field(description="Over all the parties' tables. Those of one name are stacked.")
    text_bytes: Annotated[int, Field(ge=1, le=1_000_000)] = Field(
        default=32, description="The room for a text, on average over a person's max_rows."
    )

    def terms(self, setting: Setting) -> Terms:
        if self.exact:
            raise QueryRefused("An enclave gives only noisy answers.", "Leave out `exact`.")
        (name, allowed), query = self._enclave(setting), self._query(setting)
        padding = {party: each.expected_bytes for party, each in query.paddings.items()}
        if max(padding.values()) > MOST_BYTES // 2:
            raise QueryRefused(
                f"To hide its number of rows, a party would add {max(padding.values()):,} bytes "
                f"of padding, and the limit is {MOST_BYTES // 2:,}.",
                "Raise `epsilon`, read fewer columns, or lower `text_bytes` or `max_rows`.",
            )
        sent = "; ".join(
            f"from {party}, {part.table} ({', '.join(column.name for column in part.columns)})"
            for party, parts in query.parts.items()
            for part in parts
        )
        seen = "The noisy answer, and a noisy size of what each party sends."
        warnings, reader = allowed.warnings(name), "Its host" if allowed.test_root else "Its code"
        assumptions = [*warnings] or [
            f"The {allowed.platform} hardware and its maker keep the enclave's memory from its "
            "host, and no side channel shows it.",
            f"These images run this job and nothing else: {', '.join(allowed.measurements)}.",
        ]
        if setting.overlap() > query.tables.ids_a_person:
            assumptions.append(
                "Within a population, each id is one person's at every party. Someone with two "
                "ids, or who shares one, is protected less."
            )
        return Terms(
            summary=" ".join([*warnings, f"In the enclave {name}: {self.sql.strip()}"]),
            price=query.price,
            released=seen,
            learns=dict.fromkeys(self.holders, seen)
            | {name: f"{seen} {reader} can read these rows: {sent}."},
            assumptions=tuple(assumptions),
            figures={"padding_bytes": sum(padding.values())},
        )

    def reads_at(self, party: str, setting: Setting) -> Reads:
        parts = self._query(setting).parts[party]
        return {part.table: [column.name for column in part.columns] for part in parts}

    def rehearse(self, party: Party) -> None:
        (name, allowed), query = self._enclave(party.setting), self._query(party.setting)
        if party.name == name:
            protocol.rehearse_as_enclave(party, allowed, query)
        else:
            protocol.rehearse_as_owner(party, name, allowed, query)

    def run(self, party: Party) -> Outcome | None:
        (name, allowed), query = self._enclave(party.setting), self._query(party.setting)
        if party.name == name:
            protocol.run_as_enclave(party, allowed, query, self._digest(party))
            return None
        outcome = protocol.run_as_owner(party, name, allowed, query, self._digest(party))
        return outcome.model_copy(update={"notes": (*allowed.warnings(name), *outcome.notes)})

    def _enclave(self, setting: Setting) -> tuple[str, Enclave]:
        names = [party for party in self.parties if party not in self.holders]
        if len(names) != 1 or not self.holders:
            raise QueryRefused(
                "An enclave job needs parties with datasets, and one without: the enclave.",
                "List that one under `parties` as `NAME: null`.",
            )
        if not (allowed := setting.parties[names[0]].enclave):
            raise QueryRefused(
                f"The party {names[0]} is not an enclave.",
                "The policy can give it an `enclave`, with its platform and measurements.",
            )
        return names[0], allowed

    def _query(self, setting: Setting) -> JointQuery:
        return JointQuery(self.sql, setting, self.epsilon, self.delta, self.text_bytes)

    def _digest(self, party: Party) -> bytes:
        """Of all that decides the SQL and the noise. An enclave that was told anything else than
        the owners were cannot give evidence that they accept. The order of columns is part of it,
        since SQL can name them by place."""
        told = [each.model_dump(mode="json") for each in (self, party.setting, party.terms)]
        return hashlib.sha256(json.dumps([party.job, *told]).encode()).digest()
