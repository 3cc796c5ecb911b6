"""Federated unlearning, which the gateway submits for each trained model that an erasure hits."""

from typing import ClassVar

from epsiledger.workflows.learning.quoting import LIBRARIES
from epsiledger.workflows.outcomes import Outcome
from epsiledger.workflows.parties.party import Party
from epsiledger.workflows.settings import Setting
from epsiledger.workflows.terms import Terms
from epsiledger.workflows.unlearning.plans import plan_unlearning
from epsiledger.workflows.unlearning.quoting import unlearning_terms
from epsiledger.workflows.unlearning.requests import Unlearning


class Job(Unlearning):
    """Takes erased data out of a trained model, by the best method that fits, and checks that it
    is gone."""

    imports: ClassVar[dict[str, str]] = dict.fromkeys(
        (*LIBRARIES, "epsiledger.workflows.unlearning.forgetting"), "learn"
    )

    def terms(self, setting: Setting) -> Terms:
        return unlearning_terms(plan_unlearning(self, setting))

    def rehearse(self, party: Party) -> None:
        from epsiledger.workflows.unlearning.forgetting import rehearse

        rehearse(party, plan_unlearning(self, party.setting))

    def run(self, party: Party) -> Outcome | None:
        from epsiledger.workflows.unlearning.forgetting import forget

        return forget(party, plan_unlearning(self, party.setting))
