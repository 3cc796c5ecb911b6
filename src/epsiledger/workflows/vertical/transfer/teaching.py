"""The label holder's own model, from all its people, shared or not."""

import numpy as np

from epsiledger.mechanisms.bulk_noise import Integers
from epsiledger.workflows.learning.features import positions
from epsiledger.workflows.parties.party import Party
from epsiledger.workflows.psi.alignment import own_people
from epsiledger.workflows.vertical.cohorts import cells_at, held_out, usable_rows
from epsiledger.workflows.vertical.designs import Design
from epsiledger.workflows.vertical.logistic.moments import Plan, moments_from, own_square
from epsiledger.workflows.vertical.logistic.solving import Solver

_L2 = 3.0


def teacher(party: Party, design: Design, plan: Plan) -> Solver | None:
    """Every party calls it, and the label holder gets the model.

    It has noise, though it stays at home: through it one person moves every shared person's target.
    """
    is_teacher = party.name == design.label_holder
    rows = _own_rows(party, design, plan) if is_teacher else np.zeros((0, 0), np.int64)
    square = own_square(party.peers, plan, design.label_holder, rows)
    return Solver(moments_from(plan, square), plan.inputs, _L2) if is_teacher else None


def _own_rows(party: Party, design: Design, plan: Plan) -> Integers:
    """One for each person with a label, but none for an id that would be held out."""
    spec, rows = design.spec, usable_rows(party, design)
    people = own_people(rows, spec.ignore_case)
    labels = positions(design.label, rows.columns[spec.label])
    chosen = people.rows[~held_out(people.ids, spec.split_key, spec.held_out)]
    own = plan.inputs[party.name]
    inputs = own.whole(cells_at(rows.columns, own.columns, chosen), len(chosen))
    return plan.leading(labels[chosen].astype(float), inputs)
