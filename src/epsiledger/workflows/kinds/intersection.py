"""Who is at every party. It is exact, and so a disclosure."""

from typing import Self

import numpy as np
from pydantic import model_validator

from epsiledger.workflows.outcomes import Accuracy, Outcome
from epsiledger.workflows.parties.party import Party
from epsiledger.workflows.psi.alignment import alignment_terms
from epsiledger.workflows.psi.ids import Ids, as_text, digests
from epsiledger.workflows.psi.listings import write_members
from epsiledger.workflows.psi.members import Method, agreed_key, members
from epsiledger.workflows.psi.specs import MATCHED_BY, MatchingSpec
from epsiledger.workflows.settings import Setting
from epsiledger.workflows.terms import Terms


class Job(MatchingSpec):
    """The people whom every party has, listed at each. It is an exact disclosure."""

    method: Method = "kkrt"

    @model_validator(mode="after")
    def _check_exact(self) -> Self:
        if not self.exact:
            raise ValueError(
                "an intersection shows who is in it, so it needs `exact: true`; "
                "`intersection-size` and `intersection-sum` are private"
            )
        if len(self.holders) < len(self.parties):
            raise ValueError("every party of an intersection must bring a dataset")
        return self

    @property
    def lists_people(self) -> bool:
        return True

    def terms(self, setting: Setting) -> Terms:
        shown = alignment_terms(setting, self.queries, self.method)
        return Terms(
            summary="Finds the people whom every party has, and lists them at each party.",
            price=None,
            released="The exact number of shared people. Their ids stay with the parties.",
            learns=shown.learns,
            disclosures=shown.disclosures,
            assumptions=shown.assumptions,
            bytes=shown.bytes,
        )

    def run(self, party: Party) -> Outcome:
        people = party.data.people(self.queries[party.name])
        ids = Ids.of(people, self.ignore_case)
        blocks = digests(ids.texts, agreed_key(party.peers, self.holders))
        shared = members(party.peers, self.holders, blocks, self.method, party.progress)
        rows = np.flatnonzero(np.isin(ids.of_rows, shared)).tolist()
        write_members(party.folder, {as_text(people[row]) for row in rows})
        return Outcome(
            result=len(shared),
            accuracy=Accuracy(summary="Exact, but for a chance of 2^-40 for each pair."),
            notes=(
                MATCHED_BY,
                "Each party has the shared ids, as it spells them, in `members.csv` and "
                "`members.json` in its folder of this job.",
            ),
        )
