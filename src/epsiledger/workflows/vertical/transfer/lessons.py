"""The label holder's side of a transfer, and each partner's."""

from dataclasses import replace

import numpy as np

from epsiledger.workflows.outcomes import Outcome
from epsiledger.workflows.parties.party import Party
from epsiledger.workflows.vertical.cohorts import gather
from epsiledger.workflows.vertical.logistic.measuring import Measuring, rulers_for
from epsiledger.workflows.vertical.logistic.moments import Plan, open_moments
from epsiledger.workflows.vertical.logistic.products import Multiplier
from epsiledger.workflows.vertical.logistic.scoring import own_part, receive_floats
from epsiledger.workflows.vertical.logistic.solving import Solver
from epsiledger.workflows.vertical.models import save_part
from epsiledger.workflows.vertical.reports import model_outcome
from epsiledger.workflows.vertical.transfer.teaching import teacher

_NARROWING = 0.8  # how much less a teacher's chances spread than labels do
_RAREST = 1e-4


class Lesson:
    """The first partner solves for the weights of all the partners."""

    def __init__(
        self, party: Party, plan: Plan, multiplier: Multiplier, measuring: Measuring
    ) -> None:
        design, self._measuring = measuring.design, measuring
        self._party, self._design, self._plan, self._multiplier = party, design, plan, multiplier
        self._cohort, self._solver = gather(party, design), design.partners[0]
        self._rows = plan.inputs[party.name].whole(self._cohort.columns, len(self._cohort))
        self._learned = {each: plan.inputs[each] for each in design.partners}

    def teach(self, own: Plan, teacher_weight: float) -> Outcome:
        party, design, cohort = self._party, self._design, self._cohort
        taught = teacher(party, design, own)
        assert taught
        line = taught.chances()
        inputs = own.inputs[party.name].real(cohort.columns, len(cohort))
        chances = np.clip(inputs @ line.weights + line.bias, 0, 1)
        blend = cohort.labels + teacher_weight * (chances - cohort.labels)
        centre, span = 0.5, 1.0
        if (
            self._plan.noise
        ):  # targets that fill their bounds, around their mean, lose least to noise
            centre = taught.moments.rate
            span = 2 * max(centre, 1 - centre) * (1 - _NARROWING * teacher_weight)
        party.peers.send(self._solver, np.array([centre, span]))
        rows = self._plan.leading(0.5 + (blend - centre) / span, self._rows)[cohort.training]
        open_moments(self._multiplier, self._plan, rows, self._solver)
        importance = {
            name: receive_floats(party.peers, self._solver, [len(each.columns)]).tolist()
            for name, each in self._learned.items()
        }
        counts = self._measuring.count(party, cohort, None, {})
        assert counts
        return model_outcome(design, counts, importance)

    def learn(self, teachers_own: Plan, l2: float) -> None:
        party, design, cohort, peers = self._party, self._design, self._cohort, self._party.peers
        teacher(party, design, teachers_own)
        rows, line, rulers = self._rows[cohort.training], None, {}
        if party.name == self._solver:
            centre, span = receive_floats(peers, design.label_holder, [2])
        if moments := open_moments(self._multiplier, self._plan, rows, self._solver):
            rate = float(np.clip(centre + (moments.rate - 0.5) * span, _RAREST, 1 - _RAREST))
            moments = replace(moments, rate=rate, leanings=moments.leanings * span)
            solver = Solver(moments, self._learned, l2)
            line = solver.log_odds()
            rulers = rulers_for(solver, line)
            for each in solver.importance(line).values():
                peers.send(design.label_holder, np.array(each, np.float64))
        save_part(party, part := own_part(peers, self._learned, self._solver, line))
        self._measuring.count(party, cohort, part, rulers)
