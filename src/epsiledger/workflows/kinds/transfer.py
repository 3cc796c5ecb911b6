"""A model for the parties without labels, from the few people whom they share with one that has."""

from typing import Annotated

from pydantic import Field

from epsiledger.errors import QueryRefused
from epsiledger.mechanisms.costs import Price
from epsiledger.texts import listed
from epsiledger.workflows.outcomes import Outcome
from epsiledger.workflows.parties.party import Party
from epsiledger.workflows.psi.alignment import usual_size
from epsiledger.workflows.settings import Setting
from epsiledger.workflows.terms import Terms
from epsiledger.workflows.vertical.designs import Design, design_of
from epsiledger.workflows.vertical.encodings import Inputs, inputs_of
from epsiledger.workflows.vertical.logistic.moments import Plan
from epsiledger.workflows.vertical.logistic.products import Multiplier
from epsiledger.workflows.vertical.logistic.settings import TWO_NOISES, LinearModel, Penalty
from epsiledger.workflows.vertical.quoting import vertical_terms
from epsiledger.workflows.vertical.transfer.lessons import Lesson

_TEACHER_SHARE = 0.15  # of the price's strength: it has many more people than the lesson
_TEACHER_TARGET_SHARE, _LESSON_TARGET_SHARE = 0.35, 0.7


class Job(LinearModel):
    """Give the parties without labels a model of their own columns, from a few shared people."""

    l2: Penalty = Field(default=8.0, description="Times half the squared weights.")
    teacher_weight: Annotated[float, Field(ge=0, le=1)] = Field(
        default=0.5, description="Of the label holder's own model, against the shared labels."
    )

    @property
    def scorers(self) -> list[str]:
        return [each for each in self.holders if each != self.label_holder]

    def terms(self, setting: Setting) -> Terms:
        design, price = design_of(self, setting), self.usual_price(setting)
        (_, lesson), size = self._plans(design, price), usual_size(setting)
        first, learner, partners = design.label_holder, self.scorers[0], listed(self.scorers)
        sums = f"sums over the shared people of the columns of {partners}, times each other and "
        sums += "times a blend of the label and its prediction"
        shown = []
        if not price:
            shown.append(
                f"The parties learn {sums}, and {first} the held-out people's counts by score and "
                "label. With few shared people, those can show a person's values or label."
            )
        noise = "with" if price else "without"
        learns = dict.fromkeys(self.scorers, f"Its own weights, and the {sums}, {noise} noise.")
        if price:
            second = next(name for name in self.parties if name != first)
            learns[second] += f" Such sums of the columns of {first} too, over all its people."
        learns[learner] += " The mean label, likewise."
        learns[first] = f"Some of the {sums}, and counts by score and label, {noise} noise."
        tallied = self.measuring(design, price).traffic(size or 0)
        return vertical_terms(
            design,
            setting,
            price,
            summary=f"Fit a model of {self.label} that needs only the columns of {partners}, "
            f"with the help of all the people of {first}.",
            learns=learns,
            disclosures=shown,
            assumptions=[TWO_NOISES] if price else [],
            traffic=size and lesson.traffic(size, self.key_bits) + tallied,
            figures={"noise_on_each_sum": lesson.deviation} if price else {},
        )

    def run(self, party: Party) -> Outcome | None:
        """A person is either trained on or held out, by their id alone. So the teacher and the
        lesson share the whole price, and the measures get it again."""
        design = design_of(self, party.setting)
        own, plan = self._plans(design, party.terms.price)
        measuring = self.measuring(design, party.terms.price)
        lesson = Lesson(party, plan, Multiplier(party, self.key_bits), measuring)
        if party.name == design.label_holder:
            return lesson.teach(own, self.teacher_weight)
        lesson.learn(own, self.l2)
        return None

    def _plans(self, design: Design, price: Price | None) -> tuple[Plan, Plan]:
        """Of the label holder's own model, and of the lesson on the shared people."""
        inputs, first = inputs_of(design, self.bins), design.label_holder
        if not (inputs[first].columns and any(inputs[each].columns for each in design.partners)):
            raise QueryRefused(
                "Transfer needs features at the label holder, to teach from, and at a partner.",
                "Select some in the `sql` of each.",
            )
        own, rest = (
            price.noise.share(share) if price else None
            for share in (_TEACHER_SHARE, 1 - _TEACHER_SHARE)
        )
        without_first = inputs | {first: Inputs(columns={}, bins=self.bins)}
        return (
            Plan({first: inputs[first]}, own, _TEACHER_TARGET_SHARE),
            Plan(without_first, rest, _LESSON_TARGET_SHARE),
        )
