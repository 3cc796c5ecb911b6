"""What the kinds that make a linear model share."""

from typing import Annotated

from pydantic import Field

from epsiledger.mechanisms.costs import Price
from epsiledger.mechanisms.noise import Floats
from epsiledger.workflows.homomorphic.paillier.keys import KeyBits
from epsiledger.workflows.parties.party import Party
from epsiledger.workflows.vertical.cohorts import Cells
from epsiledger.workflows.vertical.designs import Design
from epsiledger.workflows.vertical.encodings import Knots
from epsiledger.workflows.vertical.logistic.measuring import Measuring
from epsiledger.workflows.vertical.logistic.scoring import LinearPart, joint_chances, shown_scores
from epsiledger.workflows.vertical.metrics import count_deviation
from epsiledger.workflows.vertical.models import JointModel, load_part
from epsiledger.workflows.vertical.shares import usable

Penalty = Annotated[float, Field(ge=1e-3, le=1e9)]

TWO_NOISES = (
    "The model and its measures are private against any one party, which knows its own noise, "
    "but not against two who collude."
)


class LinearModel(JointModel):
    bins: Knots = Field(default=6, description="The points at which a number's effect can bend.")
    key_bits: KeyBits = 2048

    def measuring(self, design: Design, price: Price | None) -> Measuring:
        deviation = usable(count_deviation(price.noise, bool(self.period))) if price else 0.0
        return Measuring(design, self.scorers, deviation, self.key_bits)

    def scoring_disclosures(self) -> tuple[str, ...]:
        return shown_scores(self.scorers, "each person")

    def score(self, party: Party, job: str, columns: Cells, people: int) -> Floats | None:
        part = load_part(party, job, LinearPart)
        return joint_chances(party.peers, self.scorers, part, columns, people)
