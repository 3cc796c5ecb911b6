"""Logistic regression over the columns of several parties."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from epsiledger.mechanisms.costs import Price
from epsiledger.texts import listed
from epsiledger.workflows.outcomes import Outcome
from epsiledger.workflows.parties.party import Party
from epsiledger.workflows.psi.alignment import usual_size
from epsiledger.workflows.settings import Setting
from epsiledger.workflows.terms import Terms
from epsiledger.workflows.vertical.cohorts import Cohort, cells_at, gather
from epsiledger.workflows.vertical.designs import Design, design_of
from epsiledger.workflows.vertical.encodings import inputs_of
from epsiledger.workflows.vertical.logistic.measuring import rulers_for
from epsiledger.workflows.vertical.logistic.moments import Plan, open_moments
from epsiledger.workflows.vertical.logistic.products import Multiplier
from epsiledger.workflows.vertical.logistic.refining import help_refine, refine
from epsiledger.workflows.vertical.logistic.scoring import (
    LinearPart,
    joint_chances,
    own_part,
    shown_scores,
)
from epsiledger.workflows.vertical.logistic.settings import TWO_NOISES, LinearModel, Penalty
from epsiledger.workflows.vertical.logistic.solving import Solver
from epsiledger.workflows.vertical.metrics import Counts, count_scores
from epsiledger.workflows.vertical.models import save_part
from epsiledger.workflows.vertical.quoting import vertical_terms
from epsiledger.workflows.vertical.reports import model_outcome

_TARGET_SHARE = 0.35


class Job(LinearModel):
    """Logistic regression on the people whom the parties share, in one pass under Paillier."""

    l2: Penalty = Field(default=1.0, description="Times half the squared weights.")
    refinements: Annotated[int, Field(ge=0, le=20)] = Field(
        default=0, description="Further passes towards the true likelihood, in an exact job."
    )

    @model_validator(mode="after")
    def _check_refinements(self) -> Self:
        if self.refinements and not self.exact:
            raise ValueError("`refinements` have no noise: leave them out, or set `exact: true`")
        return self

    def terms(self, setting: Setting) -> Terms:
        design, price = design_of(self, setting), self.usual_price(setting)
        plan, size, first = self._plan(design, price), usual_size(setting), design.label_holder
        sums = "the sums over the training people of the products of every two columns"
        shown: list[str] = []
        if not price:
            shown += shown_scores(design.holders, "each held-out person")
            shown.append(f"{first} learns {sums}, the label among them, and all the weights.")
            if len(design.partners) > 1:
                shown.append("A partner learns those sums for its columns and later partners'.")
            shown.append(
                "With few shared people or a rare value, the sums can show a person's values, and "
                "a partner's weights can show it a person's label."
            )
        if self.refinements:
            shown += shown_scores(
                design.holders, f"each training person, in each of {self.refinements} refinements"
            )
        noise = "with" if price else "without"
        learns = dict.fromkeys(
            design.partners, f"Its own weights, and some of {sums}, {noise} noise."
        )
        learns[first] = f"All the weights and {sums}, {noise} noise."
        learns[first] += " It sees no person's score." if price else " The held-out scores too."
        if self.refinements:
            learns[first] += " And the training people's."
        residuals = 2 * self.refinements * len(design.partners) * self.key_bits // 8
        tallied = self.measuring(design, price).traffic(size or 0) if price else 0
        return vertical_terms(
            design,
            setting,
            price,
            summary=f"Fit a logistic regression of {self.label} on the columns of "
            f"{listed(design.holders)}.",
            learns=learns,
            disclosures=shown,
            assumptions=[TWO_NOISES] if price else [],
            traffic=size and plan.traffic(size, self.key_bits) + size * residuals + tallied,
            figures={"noise_on_each_sum": plan.deviation} if price else {},
        )

    def run(self, party: Party) -> Outcome | None:
        """A person is either trained on or held out, by their id alone. So the model and its
        measures each get the whole price."""
        design = design_of(self, party.setting)
        plan, cohort = self._plan(design, party.terms.price), gather(party, design)
        multiplier, has_labels = Multiplier(party, self.key_bits), party.name == plan.first
        rows = plan.inputs[party.name].whole(cohort.columns, len(cohort))[cohort.training]
        line, importance, rulers = None, {}, {}
        if has_labels:
            labels = cohort.labels[cohort.training].astype(float)
            moments = open_moments(multiplier, plan, plan.leading(labels, rows), plan.first)
            assert moments
            solver = Solver(moments, plan.inputs, self.l2)
            line = refine(multiplier, plan.inputs, solver, rows, labels, self.refinements)
            importance, rulers = solver.importance(line), rulers_for(solver, line)
        else:
            open_moments(multiplier, plan, rows, plan.first)
            help_refine(multiplier, plan.inputs, rows, self.refinements)
        part = own_part(party.peers, plan.inputs, plan.first, line)
        save_part(party, part)
        if price := party.terms.price:
            counts = self.measuring(design, price).count(party, cohort, part, rulers)
        else:
            counts = self._exact_counts(party, cohort, part)
        return model_outcome(design, counts, importance) if counts else None

    def _exact_counts(self, party: Party, cohort: Cohort, part: LinearPart) -> Counts | None:
        tested = cells_at(cohort.columns, cohort.columns, cohort.testing)
        scores = joint_chances(party.peers, self.scorers, part, tested, len(cohort.testing))
        return None if scores is None else count_scores(cohort, scores, bool(self.period), None)

    def _plan(self, design: Design, price: Price | None) -> Plan:
        return Plan(inputs_of(design, self.bins), price.noise if price else None, _TARGET_SHARE)
