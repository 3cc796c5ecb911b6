"""What may honestly be said of a model, from tallies that noise can have drowned."""

from collections.abc import Mapping
from dataclasses import dataclass

from epsiledger.mechanisms.noise import Floats
from epsiledger.workflows.learning.features import Label
from epsiledger.workflows.learning.plans import Method, TrainingPlan
from epsiledger.workflows.learning.tallies import (
    Scores,
    score_interval,
    score_name,
    scores_of,
)
from epsiledger.workflows.outcomes import Accuracy

# Deviations of noise in a count of people. With fewer, an interval spans half of all scores.
_LEAST_SIGNAL = 4


@dataclass(frozen=True)
class Measure:
    scores: Scores
    interval: tuple[float, float] | None  # of the score, where it is not exact
    guessed: float | None = None  # the score of the best answer that is the same for every row


def measured(
    tallies: Floats, deviation: float, label: Label, guessed: float | None = None
) -> Measure | None:
    """None if they are of nobody, or drowned by noise of this deviation on each."""
    if tallies[0] <= _LEAST_SIGNAL * deviation:
        return None
    interval = score_interval(tallies, deviation, label) if deviation else None
    return Measure(scores_of(tallies, label), interval, guessed)


def judged(plan: TrainingPlan, found: Mapping[str, Measure | None]) -> tuple[Accuracy, str | None]:
    """With a warning, for a model that may be of no use."""
    label = plan.design.label
    name, known = score_name(label), {key: each for key, each in found.items() if each}
    figures = {}
    for key, each in known.items():
        figures[f"{key}_{name}"] = each.scores.score
        if each.interval:
            figures[f"{key}_{name}_low"], figures[f"{key}_{name}_high"] = each.interval
    is_local = plan.method is not Method.SHARED_GRADIENTS
    places = {
        "public": "on the public test data",
        "test": "on the parties' test rows",
        "training": "on the parties' training rows",
        "rounds": f"in the last rounds of {'local ' * is_local}training",
    }
    source = next((each for each in places if each in known), None)
    if source is None:
        unscored = _why_unscored(plan, "rounds" in found)
        return Accuracy(summary=unscored), unscored
    score, interval = known[source].scores.score, known[source].interval
    summary = f"{name.replace('_', ' ').capitalize()} is {_shown(score)} {places[source]}"
    guessed = known[source].guessed
    if guessed is not None:
        figures[f"guessed_{name}"] = guessed
    if "without_privacy" in known:
        baseline = known["without_privacy"].scores.score
        figures["lost"] = baseline - score if label.classes else score - baseline
        summary += f", against {_shown(baseline)} when trained without privacy on the public data"
    if interval:
        summary += f". Noise puts it between {_shown(interval[0])} and {_shown(interval[1])}"
    worst = (min if label.classes else max)(interval or [score])
    warning = _warning(label, worst, guessed)
    summary += f". {warning}" if warning else "."
    return Accuracy(summary=summary, interval=interval, figures=figures), warning


def _why_unscored(plan: TrainingPlan, has_rounds: bool) -> str:
    if not has_rounds:
        return "Every round was lost to a crash, so the model is untrained."
    if plan.spec.exact:
        return (
            "The last rounds had too few rows with a label to score, so do not rely on the model."
        )
    more = "parties" if plan.method is Method.CLIPPED_UPDATES else "people"
    return (
        "Noise drowns the model's score, and has likely drowned the model too, so do not rely on "
        f"it. It needs more {more} or a higher epsilon."
    )


def _warning(label: Label, score: float, guessed: float | None) -> str | None:
    if guessed is None:
        is_poor = label.classes and score <= 1 / label.outputs
        return "The model may be no better than a random guess." if is_poor else None
    if score > guessed if label.classes else score < guessed:
        return None
    usual = "commonest class" if label.classes else "median"
    return f"The model may be no better than always answering the {usual}, at {_shown(guessed)}."


def _shown(score: float) -> str:
    return f"{score:,.0f}" if score >= 1000 else f"{score:.4g}"
