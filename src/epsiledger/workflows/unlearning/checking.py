"""The check: every client measures the models on its rows, and only the sum is opened.

Each does the same and sends as much, whether or not it holds anyone who is erased.
"""

from collections.abc import Mapping

import numpy as np

from epsiledger.mechanisms.noise import Floats
from epsiledger.workflows.aggregation.rounds import Aggregation
from epsiledger.workflows.learning.checkpoints import Spent
from epsiledger.workflows.learning.examples import Examples
from epsiledger.workflows.learning.features import Vector
from epsiledger.workflows.learning.plans import Method
from epsiledger.workflows.learning.rounds import first_unspent
from epsiledger.workflows.learning.training import own_examples, public_data
from epsiledger.workflows.parties.peers import Garbage
from epsiledger.workflows.unlearning.certifying import Findings
from epsiledger.workflows.unlearning.measuring import (
    Attacked,
    ModelName,
    attacked,
    measured,
    sums_of,
    width,
)
from epsiledger.workflows.unlearning.workshops import Workshop


def check(
    shop: Workshop, aggregation: Aggregation, weights: Mapping[ModelName, Vector]
) -> Findings | None:
    """At the aggregator, which gives the models' weights. It finds nothing where a crash has cost
    a check that was paid for."""
    party, plan, label = shop.party, shop.plan.everyone, shop.plan.training.design.label
    tolerance, public = shop.plan.spec.tolerance, dict[str, Examples]()
    if party.terms.price:
        spent = Spent(party.folder)
        if first_unspent(aggregation, spent):
            return Findings({}, list(weights), label, tolerance) if shop.is_aggregator else None
        spent.begin(0)
    if shop.is_aggregator:
        party.progress("checking", 0, 1)
        files = {"public": plan.spec.public and plan.spec.public.test}
        files["backdoor"] = shop.plan.spec.backdoor
        public = {name: public_data(party, plan, file) for name, file in files.items() if file}
    models = _hand_out(shop, aggregation, weights, public.get("public"))
    groups = ["remaining", "erased", *["held_out", "erased_held_out"] * bool(plan.spec.test_sql)]
    grid = plan.test_grid(shop.noises)
    total = aggregation.sum(_own_sums(shop, models), len(groups) * width(len(models)), grid)
    if not total:
        return None
    names, deviation = list(models), grid.deviation(len(total.clients))
    found = {
        name: measured(sums, names, deviation)
        for name, sums in zip(groups, np.split(total.values, len(groups)), strict=True)
    }
    for name, examples in public.items():
        found[name] = measured(sums_of(shop.network, models, label, examples), names, 0)
    party.progress("checking", 1, 1)
    return Findings(found, names, label, tolerance)


def _hand_out(
    shop: Workshop,
    aggregation: Aggregation,
    weights: Mapping[ModelName, Vector],
    public: Examples | None,
) -> dict[ModelName, Attacked]:
    label, models = shop.plan.training.design.label, {}
    names: list[ModelName] = aggregation.tell(list(weights), list[ModelName])
    if "unlearned" not in names or len(set(names)) < len(names):
        raise Garbage(shop.plan.aggregator, "the names of the models to check")
    for name in names:
        own = attacked(shop.network, weights[name], label, public) if shop.is_aggregator else None
        models[name] = Attacked(
            aggregation.spread(own and own.weights, len(shop.first), np.float32),
            aggregation.spread(own and own.thresholds, label.outputs, np.float32),
        )
    return models


def _own_sums(shop: Workshop, models: Mapping[ModelName, Attacked]) -> Floats | None:
    if shop.remaining is None or shop.erased is None:
        return None
    plan, groups = shop.plan.everyone, [shop.remaining, shop.erased]
    if sql := plan.spec.test_sql:
        groups += [own_examples(shop.party, plan, sql, are_erased) for are_erased in (False, True)]
    sums = np.concatenate([sums_of(shop.network, models, plan.design.label, own) for own in groups])
    if plan.method is Method.CLIPPED_UPDATES:  # a whole party counts as one
        sums /= max(float(np.linalg.norm(sums)) * (1 + 1e-9), 1)
    return sums
