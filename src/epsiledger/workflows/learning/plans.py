"""A training spec's settings, and the plan that follows from them and the policy. All is public."""

import math
import random
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from epsiledger.errors import QueryRefused
from epsiledger.mechanisms.fixed_steps import Steps
from epsiledger.policy.columns import Model
from epsiledger.policy.datasets import Name
from epsiledger.workflows.aggregation.grids import Grid
from epsiledger.workflows.aggregation.plans import Choices, Plan
from epsiledger.workflows.learning.designs import Architecture, Design, Images, design_of
from epsiledger.workflows.learning.features import Bins
from epsiledger.workflows.learning.optimisers import Optimiser
from epsiledger.workflows.learning.tuning import usual_clip, usual_rate
from epsiledger.workflows.settings import Setting
from epsiledger.workflows.specs import Spec, Sql

TALLIES = 3  # the values that follow the weights in a round's sum: see `tallies.py`
LABEL_POINTS = 33  # at which labels that are numbers are counted: see `scoring.py`

_Positive = Annotated[float, Field(ge=1e-9, le=1e6)]
_Momentum = Annotated[float, Field(ge=0, lt=1)]

_MOST_PEOPLE = 2.0**24  # whom one party can add to a sum


class PublicData(Model):
    """Files about nobody who is protected, which the aggregator's owner has installed."""

    test: Name = Field(description="Models are scored on it, for free.")
    train: Name | None = Field(default=None, description="For a run without privacy, to compare.")


class Training(Spec):
    """What a spec says of training. A setting that is left out suits the model and the method."""

    sql: Sql = Field(description="The label, and the columns that predict it.")
    label: Name
    model: Architecture | None = None
    images: Images | None = None
    bins: Bins = 8
    unit: Literal["person", "client"] = "person"
    rounds: Annotated[int, Field(ge=1, le=10_000)] | None = None
    local_steps: Annotated[int, Field(ge=1, le=10_000)] | None = None
    sample_rate: Annotated[float, Field(ge=1e-4, le=1)] = 0.2
    batch_size: Annotated[int, Field(ge=1, le=10**9)] = 64
    clip: _Positive | None = None
    optimiser: Literal["sgd", "adam"] | None = None
    learning_rate: _Positive | None = None
    momentum: _Momentum | None = None
    proximal: Annotated[float, Field(ge=0, le=1e6)] = 0.0
    server_learning_rate: _Positive = 1.0
    server_momentum: _Momentum | None = None
    update_bound: _Positive | None = None
    clients_a_round: Annotated[int, Field(ge=1)] | None = None
    sizes: dict[Name, Annotated[int, Field(ge=1, le=10**9)]] | None = None
    aggregation: Choices = Choices()
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    test_sql: Sql | None = None
    public: PublicData | None = None


class Method(Enum):
    SHARED_GRADIENTS = auto()  # DP-SGD with one step a round, and noise in shares
    LOCAL_GRADIENTS = auto()  # each party runs DP-SGD with all the noise, and FedAvg follows
    CLIPPED_UPDATES = auto()  # DP-FedAvg
    EXACT = auto()  # FedAvg


_UNUSED = {
    Method.SHARED_GRADIENTS: (
        "in DP-SGD with one step a round",
        ("batch_size", "proximal", "server_learning_rate", "server_momentum", "update_bound"),
    ),
    Method.LOCAL_GRADIENTS: ("in DP-SGD", ("batch_size",)),
    Method.CLIPPED_UPDATES: ("with `unit: client`", ("sample_rate", "update_bound")),
    Method.EXACT: ("in an `exact` job", ("unit", "sample_rate", "clip")),
}


class Noises(NamedTuple):
    """Deviations, for vectors to which a person adds a norm of 1 at each party. 0 if exact."""

    noise_multiplier: float = 0.0  # of a step, or of a round's sum
    size_noise: float = 0.0
    test_noise: float = 0.0


@dataclass(frozen=True)
class TrainingPlan:
    spec: Training
    design: Design
    method: Method
    aggregation: Plan
    overlap: int  # at how many clients one person can have rows

    @property
    def is_person_level(self) -> bool:
        return self.method in (Method.SHARED_GRADIENTS, Method.LOCAL_GRADIENTS)

    @property
    def vector_name(self) -> str:
        """What a client adds to a round's sum, in a job's terms."""
        return "gradient" if self.method is Method.SHARED_GRADIENTS else "update"

    @property
    def local_steps(self) -> int:
        return self.spec.local_steps or (1 if self.is_person_level else 30)

    @property
    def rounds(self) -> int:
        usual = max(100 // self.local_steps, 5) if self.is_person_level else 10
        return self.spec.rounds or (30 if self.spec.exact else usual)

    @property
    def clients_a_round(self) -> int:
        return self.spec.clients_a_round or len(self.aggregation.clients)

    @property
    def may_leave(self) -> tuple[str, ...]:
        is_any_spare = self.aggregation.threshold < self.clients_a_round
        return self.aggregation.may_leave if is_any_spare else ()

    @cached_property
    def schedule(self) -> list[list[str]]:
        """Each round's clients: those that have had the fewest turns, and among them by lot."""
        lots, turns = random.Random(self.spec.seed), dict.fromkeys(self.aggregation.clients, 0)
        rounds = []
        for _ in range(self.rounds):
            ranked = sorted(turns, key=lambda client: turns[client] + lots.random() / 2)
            rounds.append(ranked[: self.clients_a_round])
            for client in rounds[-1]:
                turns[client] += 1
        return rounds

    @property
    def steps(self) -> Steps:
        """The noisy steps that one person can be in. Everyone knows the schedule, so it earns
        nothing but the rounds that a client sits out."""
        turns = -(-self.rounds * self.clients_a_round // len(self.aggregation.clients))
        if self.method is Method.LOCAL_GRADIENTS:
            return Steps(self.overlap * turns * self.local_steps, self.spec.sample_rate)
        return Steps(
            min(self.overlap * turns, self.rounds),
            self.spec.sample_rate if self.is_person_level else 1.0,
            min(self.overlap, self.clients_a_round),
        )

    @property
    def measures_sizes(self) -> bool:
        return not self.spec.sizes and self.method in (Method.LOCAL_GRADIENTS, Method.EXACT)

    @property
    def optimiser(self) -> Optimiser:
        rule = self.spec.optimiser or ("adam" if self.is_person_level else "sgd")
        usual = 0.9 if rule == "adam" else 0.5
        return Optimiser(rule, usual if self.spec.momentum is None else self.spec.momentum)

    @property
    def server_momentum(self) -> float:
        """Without noise it carries FedAvg through flat directions, which loose bounds make."""
        usual = 0.7 if self.method is Method.EXACT else 0.0
        return usual if self.spec.server_momentum is None else self.spec.server_momentum

    def signal(self, people: float, deviation: float) -> float | None:
        """Of a step on so many people, with noise of this deviation on each weight's sum. None
        where settings do not follow it: only Adam's steps keep their length as the clip changes."""
        if not self.is_person_level or self.spec.images or self.optimiser.rule != "adam":
            return None
        return max(people, 0) / (deviation * math.sqrt(self.design.weights))

    def clip(self, signal: float | None = None) -> float:
        return self.spec.clip or (usual_clip(self.design, signal) if self.is_person_level else 1.0)

    def learning_rate(self, number: int, signal: float | None = None) -> float:
        """In that round. Over the second half it falls towards zero, which averages noise out."""
        usual = usual_rate(self.design, self.optimiser, signal)
        if self.local_steps > 1:  # Adam starts anew in each round, and its first steps are long
            usual = min(usual, usual_rate(self.design, self.optimiser))
        return (self.spec.learning_rate or usual) * min(1, 2 * (1 - number / self.rounds))

    @property
    def is_quantised(self) -> bool:
        return (self.aggregation.bits or 32) < 32

    @property
    def update_bound(self) -> float:
        """What 1 stands for in a client's update, and the most that a weight can move in one."""
        if self.method is Method.CLIPPED_UPDATES:
            return self.clip()
        return self.spec.update_bound or (1.0 if self.is_quantised else 32.0)

    @property
    def size(self) -> int:
        """Of a round's sum."""
        return self.design.weights + TALLIES

    def grid(self, noises: Noises) -> Grid:
        if self.method is not Method.SHARED_GRADIENTS:
            is_noised = self.method is Method.CLIPPED_UPDATES
            return self.aggregation.grid(1, noises.noise_multiplier if is_noised else 0)
        bound = _MOST_PEOPLE
        if self.is_quantised:
            if not self.spec.sizes:
                raise QueryRefused(
                    "Fewer than 32 `bits` hold a sum of gradients only if its size is known.",
                    "Declare roughly how many people each party has, under `sizes`.",
                )
            bound = max(self.spec.sizes.values()) * self.spec.sample_rate / 2 + 1
        return self.aggregation.grid(bound, noises.noise_multiplier)

    @property
    def scores_size(self) -> int:
        """Of the last sum, which scores the model."""
        return TALLIES + (len(self.design.label.classes) or LABEL_POINTS)

    def test_grid(self, noises: Noises) -> Grid:
        widest = replace(self.aggregation, bits=64 if self.spec.exact else None)
        return widest.grid(_MOST_PEOPLE, noises.test_noise)


def plan_training(spec: Training, setting: Setting) -> TrainingPlan:
    if spec.exact:
        method = Method.EXACT
    elif spec.unit == "client":
        method = Method.CLIPPED_UPDATES
    else:
        method = Method.LOCAL_GRADIENTS if (spec.local_steps or 1) > 1 else Method.SHARED_GRADIENTS
    where, unused = _UNUSED[method]
    for name in unused:
        if getattr(spec, name) != Training.model_fields[name].default:
            raise QueryRefused(f"`{name}` has no meaning {where}.", "Leave it out.")
    aggregation = _aggregation(spec)
    plans = [setting.rows_plan(party, spec.sql) for party in spec.holders]
    design = design_of(plans, spec.label, spec.model, spec.images, spec.bins)
    for party, plan in zip(spec.holders, plans, strict=True) if spec.test_sql else ():
        tested = setting.rows_plan(party, spec.test_sql or "").columns
        if any(
            name not in tested or tested[name].type is not column.type
            for name, column in plan.columns.items()
        ):
            raise QueryRefused("`test_sql` must select the columns of `sql`, with the same types.")
    return TrainingPlan(spec, design, method, aggregation, setting.overlap())


def _aggregation(spec: Training) -> Plan:
    plan = spec.aggregation.plan(spec)
    count, drawn = len(plan.clients), spec.clients_a_round or len(plan.clients)
    least = spec.aggregation.threshold or min(count, 2)
    if not least <= drawn <= count:
        raise QueryRefused(f"`clients_a_round` must be from {least} to {count}.")
    if idle := [party for party in spec.parties if party not in plan.parties]:
        raise QueryRefused(
            f"The party {idle[0]} brings no dataset, and neither aggregates nor holds a key.",
            "Leave it out of `parties`.",
        )
    if spec.sizes is not None and spec.sizes.keys() != set(plan.clients):
        raise QueryRefused(f"`sizes` must name just these parties: {', '.join(plan.clients)}.")
    return replace(plan, threshold=spec.aggregation.threshold or drawn)
