"""Parties with the same columns train one model: horizontal federated learning."""

from typing import ClassVar

from epsiledger.workflows.learning.quoting import LIBRARIES
from epsiledger.workflows.outcomes import Outcome
from epsiledger.workflows.parties.party import Party
from epsiledger.workflows.settings import Setting
from epsiledger.workflows.terms import Terms
from epsiledger.workflows.unlearning.preparations import Prepared, plan_prepared, prepared_terms


class Job(Prepared):
    """Train one model on the rows of parties that have the same columns."""

    imports: ClassVar[dict[str, str]] = dict.fromkeys(
        (*LIBRARIES, "epsiledger.workflows.unlearning.preparing"), "learn"
    )
    releases_model = True

    def terms(self, setting: Setting) -> Terms:
        return prepared_terms(plan_prepared(self, setting), setting)

    def rehearse(self, party: Party) -> None:
        from epsiledger.workflows.unlearning.preparing import rehearse

        rehearse(party, plan_prepared(self, party.setting))

    def run(self, party: Party) -> Outcome | None:
        from epsiledger.workflows.unlearning.preparing import train

        return train(party, plan_prepared(self, party.setting))
