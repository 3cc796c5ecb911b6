"""A neural network that is cut between the parties."""

from typing import ClassVar

from epsiledger.mechanisms.noise import Floats
from epsiledger.texts import listed
from epsiledger.workflows.outcomes import Outcome
from epsiledger.workflows.parties.party import Party
from epsiledger.workflows.psi.alignment import usual_size
from epsiledger.workflows.settings import Setting
from epsiledger.workflows.terms import Terms
from epsiledger.workflows.vertical.cohorts import Cells
from epsiledger.workflows.vertical.designs import design_of
from epsiledger.workflows.vertical.models import load_part
from epsiledger.workflows.vertical.quoting import vertical_terms
from epsiledger.workflows.vertical.split.plans import Plan, SplitModel, plan_network


class Job(SplitModel):
    """A split neural network on the people whom the parties share, which can be trained to keep
    its scores stable between two periods."""

    imports: ClassVar[dict[str, str]] = {"epsiledger.workflows.vertical.split.training": "learn"}

    def terms(self, setting: Setting) -> Terms:
        design, price = design_of(self, setting), self.usual_price(setting)
        plan, size = plan_network(self, design, price), usual_size(setting)
        first, gradients = design.label_holder, self._gradients(plan)
        activations = self._activations("each shared person, in every epoch")
        assumptions = [
            "Against a partner, the noise keeps the others' rows private. Against "
            f"{first}, which sees the activations, it does not protect the partners' columns."
        ]
        return vertical_terms(
            design,
            setting,
            price,
            summary=f"Train a split network for {self.label} on the columns of "
            f"{listed(design.holders)}"
            + (f", with scores that do not tell `{self.period}`." if self.stability else "."),
            learns={first: activations} | dict.fromkeys(design.partners, gradients),
            disclosures=[activations] if price else [activations, gradients],
            assumptions=assumptions if price else [],
            traffic=size and 8 * size * self.epochs * plan.cut_width * len(plan.senders),
            figures={"label_leak": plan.label_leak, "noise_at_the_cut": plan.cut_deviation},
        )

    def run(self, party: Party) -> Outcome | None:
        from epsiledger.workflows.vertical.split.training import train

        return train(party, plan_network(self, design_of(self, party.setting), party.terms.price))

    def scoring_disclosures(self) -> tuple[str, ...]:
        return (self._activations("each person"),)

    def score(self, party: Party, job: str, columns: Cells, people: int) -> Floats | None:
        from epsiledger.workflows.vertical.split.layers import NetworkPart
        from epsiledger.workflows.vertical.split.training import chances

        part = load_part(party, job, NetworkPart)
        return chances(party.peers, self.label_holder, part, columns, people)

    def _activations(self, whom: str) -> str:
        return (
            f"For {whom}, {self.label_holder} learns the {self.bottom[-1]} activations of each "
            "partner's layers, without noise. They can be enough to rebuild the partner's columns."
        )

    def _gradients(self, plan: Plan) -> str:
        sent = "In every epoch, each partner is sent a gradient for each training person"
        if not plan.cut_deviation:
            return f"{sent}, without noise. It shows that person's label."
        leak = f"{sent}, with noise, which tells their label with an AUC of at most "
        leak += f"{plan.label_leak:.3f}."
        if plan.noise:
            return leak
        others = "columns and periods" if self.stability else "columns"
        return f"{leak} That does not cover the {others} of {self.label_holder}, nor its weights."
