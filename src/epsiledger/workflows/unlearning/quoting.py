"""What an `unlearn` job costs, and who learns what in it."""

import math

from epsiledger.mechanisms.costs import Price
from epsiledger.mechanisms.fixed_steps import Steps, price_steps
from epsiledger.workflows.learning.plans import Method, Noises
from epsiledger.workflows.learning.quoting import (
    EXACT_SIZES,
    SECRET_SAMPLES,
    SIZES_SHARE,
    Shares,
    price_rounds,
    training_traffic,
)
from epsiledger.workflows.terms import Terms
from epsiledger.workflows.unlearning.plans import UnlearningPlan
from epsiledger.workflows.unlearning.preparations import storage_sentence
from epsiledger.workflows.unlearning.requests import METHODS

# Of the μ² that retraining would take.
_CHECK_SHARE = 0.1


def price_unlearning(plan: UnlearningPlan) -> tuple[Price | None, Noises]:
    """By default it buys about the noise that the first training had, for the steps that read rows
    again. What only reworks released updates is free, but the check never is."""
    spec, before, setting, training = plan.spec, plan.request.before, plan.setting, plan.training
    if before.epsilon is None:
        return None, Noises()
    for_sizes = SIZES_SHARE * plan.measures_sizes
    whole = plan.noisy_steps / training.steps.count + _CHECK_SHARE + for_sizes
    epsilon = spec.epsilon or float(f"{before.epsilon * math.sqrt(whole):.2g}")
    delta = before.delta if spec.delta is None else spec.delta
    # A person may have rows both for training and for testing, at each party.
    groups = 2 if training.spec.test_sql else 1
    shares = Shares(for_sizes / whole, _CHECK_SHARE / whole, groups)
    if not plan.steps:
        priced = price_steps(setting.tightest_budget, epsilon, delta, Steps(1))
        return priced.price, Noises(test_noise=shares.reach(plan.everyone) * priced.deviation)
    return price_rounds(plan.everyone, plan.steps, shares, setting, epsilon, delta)


def unlearning_terms(plan: UnlearningPlan) -> Terms:
    price, noises = price_unlearning(plan)
    training, check = plan.training, plan.everyone
    stages = [each for each in (plan.working, training if plan.compares else None) if each]
    check.test_grid(noises)  # it may refuse
    figures: dict[str, float] = {"weights": training.design.weights}
    figures["rounds"] = plan.working.rounds if plan.working else 0
    figures |= {"noisy_steps": plan.noisy_steps, **noises._asdict()} if price else {}
    noised = "noised" if price else "exact"
    kind = "exact" if plan.is_exact else "approximate, and is published only if it passes a check"
    return Terms(
        summary=f"Makes the model of the job {plan.spec.replaces} forget {_whom(plan)}, by "
        f"{METHODS[plan.method].title}. The result is {kind}."
        f"{' It also retrains, to compare.' * plan.compares}",
        price=price,
        released=f"The new model, and {noised} figures of how the old and the new do on the rows "
        "that stay and on the erased.",
        learns=_learns(plan, noised),
        disclosures=() if price else _disclosures(plan),
        assumptions=_assumptions(plan),
        bytes=sum(training_traffic(each, noises) for each in stages)
        + 4 * training.design.weights * (2 + plan.compares) * (len(check.aggregation.parties) - 1),
        figures=figures,
        is_resumable=plan.is_resumable,
    )


def _whom(plan: UnlearningPlan) -> str:
    request, parts = plan.request, []
    if request.leaving:
        parts.append(f"all the data of {', '.join(request.leaving)}")
    if request.touched:
        parts.append(f"people who may have rows at {', '.join(request.touched)}")
    return ", and ".join(parts)


def _learns(plan: UnlearningPlan, noised: str) -> dict[str, str]:
    is_private = not plan.spec.exact
    models = f"The old and new models{f', and {noised} party sizes' * plan.measures_sizes}."
    learns: dict[str, list[str]] = {party: [] for party in plan.spec.parties} | {
        party: [models] for party in plan.everyone.aggregation.parties
    }
    learns[plan.aggregator].append(f"The sum of the clients' {noised} figures for the check.")
    if rounds := plan.training if plan.compares else plan.working:
        for party, sentence in rounds.aggregation.learns(rounds.vector_name, is_private).items():
            learns[party].append(f"{sentence} The model after each round.")
    if plan.method == "ascent":
        learns[plan.aggregator].append(f"Two {noised} updates of each client that leaves.")
    return {party: " ".join(sentences) or "Nothing." for party, sentences in learns.items()}


def _disclosures(plan: UnlearningPlan) -> tuple[str, ...]:
    found = [
        "The new model has no noise, and can give away the rows that stay. It is released with "
        "exact figures of its check.",
        "Whoever has a copy of the old model can learn about the erased from how the two differ.",
    ]
    if plan.noisy_steps and (
        plan.training.aggregation.method == "plain" or plan.method == "ascent"
    ):
        found.append(f"The party {plan.aggregator} sees single parties' exact updates.")
    if plan.measures_sizes:
        found.append(EXACT_SIZES)
    if plan.request.touched:
        found.append("Parties may be able to tell which of them held the erased people.")
    return tuple(found)


def _assumptions(plan: UnlearningPlan) -> tuple[str, ...]:
    training, is_private = plan.training, not plan.spec.exact
    found = list(plan.everyone.aggregation.assumptions(is_private))
    if plan.noisy_steps:
        shares_noise = is_private and training.method is not Method.LOCAL_GRADIENTS
        found += training.aggregation.assumptions(shares_noise)
        if training.is_person_level and training.spec.sample_rate < 1:
            found.append(SECRET_SAMPLES)
    if is_private:
        found.append(
            "The old and the new model are both charged, so together they show no more of the "
            "erased than the budget allows."
        )
    if plan.method == "knot" and plan.request.touched and training.slices > 1:
        found.append(
            f"The rounds that it takes show in which of {training.slices} slices the first of the "
            "erased ids falls. That is so whether or not anyone has such an id."
        )
    if training.spec.public or plan.spec.backdoor or plan.method == "distillation":
        found.append(f"The public files at {plan.aggregator} are about nobody who is protected.")
    if training.keeps.type != "nothing":
        found.append(storage_sentence(training, plan.spans))
    return tuple(dict.fromkeys(found))
