"""A finished training job's model files and report. Nothing here reads a private row."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
from torch import nn

from epsiledger.mechanisms.noise import Floats
from epsiledger.workflows.learning import local
from epsiledger.workflows.learning.checkpoints import State
from epsiledger.workflows.learning.examples import Examples
from epsiledger.workflows.learning.features import Label
from epsiledger.workflows.learning.model_files import MODEL_FILE, Card, model_files
from epsiledger.workflows.learning.networks import build_network, set_weights, weights_of
from epsiledger.workflows.learning.optimisers import Optimiser
from epsiledger.workflows.learning.plans import Method, TrainingPlan
from epsiledger.workflows.learning.quoting import method_name, noises_of
from epsiledger.workflows.learning.scoring import (
    FOR_COUNTS,
    FOR_TALLIES,
    guessed_from_counts,
    guessed_from_rows,
)
from epsiledger.workflows.learning.tallies import score_name, tally_of
from epsiledger.workflows.learning.tuning import usual_rate
from epsiledger.workflows.learning.verdicts import Measure, judged, measured
from epsiledger.workflows.outcomes import Outcome, Plot
from epsiledger.workflows.parties.party import Party

CURVE_POINTS = 20

_BASELINE_STAGES = ((600, 0.3), (300, 0.1), (100, 0.02))  # steps, and parts of the usual rate
_BASELINE_BATCH = 256


def release(
    party: Party,
    plan: TrainingPlan,
    state: State,
    tally_deviation: float,
    live: Collection[str],
    public_test: Examples | None,
    public_train: Examples | None,
) -> Outcome:
    spec, label, price = plan.spec, plan.design.label, party.terms.price
    network = build_network(plan.design, spec.seed, party.modules)
    taken = np.flatnonzero(~np.isnan(state.tallies[:-1, 0]))
    last = taken[-math.ceil(len(taken) / 4) :]
    tally_deviation *= bool(price) or plan.is_quantised  # or else it is a fine grid's rounding
    found = {"rounds": _pooled(state.tallies[last], tally_deviation, label)} if len(last) else {}
    if not np.isnan(state.tallies[-1, 0]):
        deviation = plan.test_grid(noises_of(party.terms)).deviation(len(live)) if price else 0
        found["test" if spec.test_sql else "training"] = _final(state, deviation, label)
    if public_test and public_train:
        baseline = _baseline(network, plan, public_train, public_test)
        found["without_privacy"] = measured(baseline, 0, label)
    set_weights(network, state.weights)
    if public_test:
        guessed = guessed_from_rows(public_test, label)
        found["public"] = measured(tally_of(network, public_test), 0, label, guessed)
    accuracy, warning = judged(plan, found)

    publish_model(party, plan, network, accuracy.figures, warning)
    return Outcome(
        result={"model": MODEL_FILE, "weights": plan.design.weights, "rounds": len(taken)},
        accuracy=accuracy,
        notes=_notes(plan, state, live, len(taken), found),
        plots=_curves(state, label, tally_deviation, bool(price)),
    )


def _final(state: State, deviation: float, label: Label) -> Measure | None:
    """From the last sum, whose values each had noise of that deviation."""
    if not (found := measured(state.tallies[-1], deviation / FOR_TALLIES, label)):
        return None
    people, noise = found.scores.people, deviation / FOR_COUNTS
    return replace(found, guessed=guessed_from_counts(state.label_counts, people, noise, label))


def _pooled(tallies: Floats, deviation: float, label: Label) -> Measure | None:
    """Of these rounds together, each with noise of that deviation."""
    taken = tallies[~np.isnan(tallies[:, 0])]
    return measured(taken.sum(0), deviation * math.sqrt(len(taken)), label)


def publish_model(
    party: Party,
    plan: TrainingPlan,
    network: nn.Module,
    figures: dict[str, float],
    warning: str | None = None,
) -> None:
    spec, price = plan.spec, party.terms.price
    card = Card(
        job=party.job,
        design=plan.design,
        datasets={name: party.setting.holds[name] for name in spec.holders},
        sql=spec.sql,
        privacy=method_name(plan),
        epsilon=price.epsilon if price else None,
        delta=price.delta if price else None,
        training=spec.model_dump(mode="json", exclude_defaults=True) | party.terms.figures,
        scores=figures,
        warning=warning,
    )
    for file, content in model_files(network, card).items():
        party.publish(file, content)


def _baseline(network: nn.Module, plan: TrainingPlan, train: Examples, test: Examples) -> Floats:
    """The tallies of the same model, trained on the public data with no clipping or noise."""
    weights, adam = weights_of(network), Optimiser("adam", 0.9)
    for stage, (steps, part) in enumerate(_BASELINE_STAGES):
        descent = local.Descent(steps, part * usual_rate(plan.design, adam), adam)
        seed = (plan.spec.seed, stage)
        weights, _ = local.train_exactly(network, weights, train, descent, _BASELINE_BATCH, seed)
    set_weights(network, weights)
    return tally_of(network, test)


def _notes(
    plan: TrainingPlan,
    state: State,
    live: Collection[str],
    taken: int,
    found: Mapping[str, Measure | None],
) -> tuple[str, ...]:
    notes = ["Rows without a label are left out, and values are clamped to the policy's bounds."]
    if lost := plan.rounds - taken:
        notes.append(
            f"A crash cost {lost} of the {plan.rounds} rounds: a round that was begun is paid "
            "for, and is not taken again."
        )
    if np.isnan(state.tallies[-1, 0]):
        notes.append("A crash cost the final score, which is not measured twice.")
    elif plan.spec.test_sql and not found["test"]:
        cause = "No test row has a label" if plan.spec.exact else "Noise drowns the test rows"
        notes.append(f"{cause}, so there is no test score.")
    if found.get("rounds") and plan.local_steps > 1 and len(plan.aggregation.clients) > 1:
        notes.append(
            "Scores by round are of each party's own model as it adapts to its rows. Where parties "
            "differ, they flatter the shared model, which the final score measures."
        )
    if gone := [client for client in plan.aggregation.clients if client not in live]:
        notes.append(f"The job went on without {', '.join(gone)}.")
    if plan.is_person_level:
        harm = (
            "make the model's chances too extreme"
            if plan.design.label.classes
            else "pull predictions from the mean towards the median"
        )
        notes.append(f"Clipping can {harm}. A higher `clip` eases that, and adds noise.")
    if plan.method is Method.CLIPPED_UPDATES:
        notes.append("Scores are averages over parties, and not over people.")
    return tuple(notes)


def _curves(state: State, label: Label, deviation: float, is_noised: bool) -> tuple[Plot, ...]:
    """Each point pools the rounds since the one before, which shrinks its noise. One that is
    still drowned is left out."""
    rounds = len(state.tallies) - 1
    ends = list(range(rounds, 0, -math.ceil(rounds / CURVE_POINTS)))[::-1]
    lines = {
        "training, noised" if is_noised else "training": (state.tallies, deviation),
        "public test": (state.public_tallies, 0.0),
    }
    pooled = {
        line: [_pooled(part, noise, label) for part in np.split(tallies, ends)[:-1]]
        for line, (tallies, noise) in lines.items()
    }
    return tuple(
        Plot(
            title=f"{name.capitalize()} by round",
            x_label="round",
            y_label=name,
            x=list(map(float, ends)),
            series={
                line: [getattr(each.scores, field) if each else None for each in points]
                for line, points in pooled.items()
                if any(points)
            },
        )
        for field, name in (("loss", "loss"), ("score", score_name(label).replace("_", " ")))
        if any(map(any, pooled.values()))
    )
