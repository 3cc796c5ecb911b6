"""What a training job costs, and who learns what in it."""

import math
from typing import NamedTuple

from epsiledger.mechanisms.costs import Price
from epsiledger.mechanisms.fixed_steps import Steps, price_steps
from epsiledger.workflows.learning.plans import Method, Noises, TrainingPlan
from epsiledger.workflows.settings import Setting
from epsiledger.workflows.terms import Terms

# Of the price's μ².
SIZES_SHARE, _TEST_SHARE = 0.01, 0.04

# Each party prices a job again. Its agent loads these once, and not in every job's process.
LIBRARIES = ("torch", "safetensors", "dp_accounting.pld.privacy_loss_distribution")

EXACT_SIZES = "Every party learns exactly how many people each of the others trains on."
SECRET_SAMPLES = "Each party keeps secret which of its people it drew for each step."

_METHODS = {
    Method.SHARED_GRADIENTS: "DP-SGD, with each person's gradient clipped and noise in shares",
    Method.LOCAL_GRADIENTS: "FedAvg over each party's own DP-SGD",
    Method.CLIPPED_UPDATES: "DP-FedAvg, with each party's whole update clipped",
    Method.EXACT: "FedAvg without noise",
}


def method_name(plan: TrainingPlan) -> str:
    return _METHODS[plan.method]


class Shares(NamedTuple):
    """Of a price's μ², for what a job releases besides its steps."""

    sizes: float
    test: float
    groups: int = 1  # that the test measures apart, and one person can be in

    def reach(self, plan: TrainingPlan) -> float:
        """How far one person can move the test's sum."""
        return _reach(plan) * plan.overlap * math.sqrt(self.groups)


def _reach(plan: TrainingPlan) -> int:
    """One person can turn a party's clipped update right round, by twice the clip."""
    return 2 if plan.method is Method.CLIPPED_UPDATES else 1


def price_rounds(
    plan: TrainingPlan,
    steps: Steps,
    shares: Shares,
    setting: Setting,
    epsilon: float,
    delta: float | None,
) -> tuple[Price, Noises]:
    reserved = shares.sizes + shares.test
    proposed = setting.proposed.get("noise_multiplier", 0.0) / _reach(plan)
    priced = price_steps(setting.tightest_budget, epsilon, delta, steps, reserved, proposed)

    def deviation(share: float, sensitivity: float) -> float:
        return sensitivity * priced.reserve.share(share / reserved).scale if share else 0.0

    return priced.price, Noises(
        _reach(plan) * priced.deviation,
        deviation(shares.sizes, math.sqrt(plan.overlap)),  # each party's is released apart
        deviation(shares.test, shares.reach(plan)),
    )


def price_training(plan: TrainingPlan, setting: Setting) -> tuple[Price | None, Noises]:
    spec = plan.spec
    if spec.exact:
        return None, Noises()
    shares = Shares(SIZES_SHARE * plan.measures_sizes, _TEST_SHARE)
    epsilon = setting.price(spec.epsilon, spec.delta).epsilon
    return price_rounds(plan, plan.steps, shares, setting, epsilon, spec.delta)


def noises_of(terms: Terms) -> Noises:
    """As they were approved and charged."""
    return Noises(*(terms.figures[name] for name in Noises._fields)) if terms.price else Noises()


def training_terms(plan: TrainingPlan, setting: Setting) -> Terms:
    spec, design, aggregation = plan.spec, plan.design, plan.aggregation
    price, noises = price_training(plan, setting)
    figures: dict[str, float] = {"weights": design.weights, "rounds": plan.rounds}
    figures |= {"overlap": plan.overlap, **noises._asdict()} if price else {}
    noised = "noised" if price else "exact"
    seen = "The model after each round"
    if plan.method is Method.SHARED_GRADIENTS:
        seen += ", and a noised count of all parties' people"
    elif plan.measures_sizes:
        seen += f", and {noised} party sizes"
    learns = {
        party: f"{sentence} {seen}."
        for party, sentence in aggregation.learns(plan.vector_name, bool(price)).items()
    }
    for party in filter(None, (aggregation.aggregator, aggregation.key_holder)):
        learns[party] += f" In the same way, {noised} scores and counts of the labels."
    return Terms(
        summary=f"Trains a model ({design.architecture.type}, {design.weights:,} weights) to "
        f"predict `{spec.label}`, in {plan.rounds:,} rounds of {method_name(plan)}.",
        price=price,
        released=f"The model, its {noised} loss and score in training"
        f"{' and on the test rows' * bool(spec.test_sql)}, and the score of a constant guess.",
        learns=learns,
        disclosures=() if price else _disclosures(plan),
        assumptions=_assumptions(plan, noises),
        bytes=training_traffic(plan, noises) + _scoring_traffic(plan, noises),
        figures=figures,
        may_leave=plan.may_leave,
        is_resumable=True,
    )


def _disclosures(plan: TrainingPlan) -> tuple[str, ...]:
    found = [
        "The model is trained without noise, and can give away the rows that it was trained on. "
        "It is released with its exact losses and scores, and every party sees it after each round."
    ]
    if plan.aggregation.method == "plain":
        found.append(f"The party {plan.aggregation.aggregator} sees each party's exact update.")
    elif plan.aggregation.threshold == 2:
        found.append("In a round of two parties, each can work out the other's exact update.")
    if plan.measures_sizes:
        found.append(EXACT_SIZES)
    return tuple(found)


def _assumptions(plan: TrainingPlan, noises: Noises) -> tuple[str, ...]:
    spec = plan.spec
    found = list(plan.aggregation.assumptions(not spec.exact))
    if plan.is_person_level and spec.sample_rate < 1:
        found.append(SECRET_SAMPLES)
    if plan.overlap > 1 and not spec.exact:
        found.append(
            f"One person may have rows at {plan.overlap} parties, and the noise allows for that. "
            "If nobody has, the policy can list their datasets as `disjoint`, for less noise."
        )
    if plan.method is Method.CLIPPED_UPDATES:
        drawn = plan.clients_a_round
        noise = plan.grid(noises).deviation(drawn) * math.sqrt(plan.design.weights) / drawn
        found.append(
            f"The noise on a round's average has at least {noise:.2g} times the norm of a clipped "
            "update. Much above 1, the model learns little, and `unit: person` does far better."
        )
    if plan.design.architecture.module:
        found.append(
            f"Each owner has installed the same code as `{plan.design.architecture.module}`, and "
            "in it no row affects another's output."
        )
    if spec.public:
        found.append(
            f"The files under `public`, at {plan.aggregation.aggregator}, are about nobody who is "
            "protected: scores on them are released without noise."
        )
    return tuple(found)


def training_traffic(plan: TrainingPlan, noises: Noises) -> int:
    """The model goes out and an update comes back, for each round and client."""
    aggregation = plan.aggregation
    drawn = plan.clients_a_round / len(aggregation.clients)
    up = aggregation.traffic(round(plan.size * drawn), plan.grid(noises), plan.rounds)
    return up + round(_handed_out(plan) * drawn * plan.rounds)


def _scoring_traffic(plan: TrainingPlan, noises: Noises) -> int:
    return _handed_out(plan) + plan.aggregation.traffic(plan.scores_size, plan.test_grid(noises))


def _handed_out(plan: TrainingPlan) -> int:
    takers = set(plan.aggregation.clients) - {plan.aggregation.aggregator}
    return (4 * plan.design.weights + 50) * len(takers)
