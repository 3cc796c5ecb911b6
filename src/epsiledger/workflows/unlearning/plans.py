"""The rounds that an `unlearn` job takes, which fix its price. All is public."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

from epsiledger.errors import QueryRefused
from epsiledger.mechanisms.fixed_steps import Steps
from epsiledger.workflows.aggregation.plans import Plan
from epsiledger.workflows.settings import Setting
from epsiledger.workflows.unlearning.preparations import PreparedPlan
from epsiledger.workflows.unlearning.requests import (
    METHODS,
    MethodName,
    Request,
    Unlearning,
    request_of,
)

_STEPS = {"distillation": 150, "ascent": 50}


@dataclass(frozen=True)
class UnlearningPlan:
    request: Request
    method: MethodName
    setting: Setting

    @property
    def spec(self) -> Unlearning:
        return self.request.spec

    @property
    def training(self) -> PreparedPlan:
        return self.request.training

    @property
    def aggregator(self) -> str:
        return self.training.aggregation.aggregator

    @property
    def is_exact(self) -> bool:
        return METHODS[self.method].is_exact

    @property
    def compares(self) -> bool:
        return self.spec.compare and self.method != "retrain"

    @property
    def is_resumable(self) -> bool:
        """Clusters, and the leavers in ascent, take steps outside the rounds that are recorded."""
        return self.method != "ascent" and self.training.keeps.type != "clusters"

    @property
    def own_steps(self) -> int:
        """Of distillation at the aggregator, or of ascent at a client that leaves."""
        return self.spec.steps or _STEPS[self.method]

    @cached_property
    def everyone(self) -> PreparedPlan:
        """With the leaving clients that take part, and always under masks: a client's own figures
        would show whether it held the erased."""
        spec, training = self.spec, self.training
        clients = tuple(spec.holders)
        masked = Plan(clients, self.aggregator, len(clients), stall_seconds=spec.stall_seconds)
        sized = training.spec.model_copy(update={"sizes": self.request.before.training.sizes})
        return replace(training, spec=sized, aggregation=masked, overlap=self.setting.overlap())

    @property
    def changed_clusters(self) -> list[int]:
        """Those that may have held the erased, whether or not they did."""
        changed = {*self.request.leaving, *self.request.touched}
        schedule = self.request.before.training.keeps.schedule or ()
        return [cluster for cluster, members in enumerate(schedule) if changed & members.keys()]

    @cached_property
    def working(self) -> PreparedPlan | None:
        """The rounds that the method takes among clients that stay, if it takes any."""
        plan, spec = self.training, self.spec
        rounds, steps = plan.rounds, plan.local_steps
        match self.method:
            case "retrain":
                return plan
            case "knot":
                return self._within_clusters()
            case "federaser":
                rounds, steps = self.request.before.spans, math.ceil(steps / 2)
            case "rapid":
                rounds = math.ceil(rounds / 3)
            case "ascent":
                rounds = math.ceil(rounds / 5)
            case _:
                return None
        lengths = {"rounds": spec.rounds or rounds, "local_steps": spec.local_steps or steps}
        return replace(plan, spec=plan.spec.model_copy(update=lengths))

    def _within_clusters(self) -> PreparedPlan | None:
        schedule = self.training.keeps.schedule or ()
        clients = tuple(client for each in self.changed_clusters for client in schedule[each])
        if not clients:
            return None
        aggregation = replace(self.training.aggregation, clients=clients, threshold=len(clients))
        overlap = self.setting.overlap(clients)
        return replace(self.training, aggregation=aggregation, overlap=overlap)

    @property
    def noisy_steps(self) -> int:
        """That one person can be in, besides the check."""
        count = self.training.steps.count * self.compares
        if plan := self.working:
            # Rapid retraining measures curvature once in each round.
            count += (
                plan.steps.count + (self.method == "rapid") * plan.steps.count // plan.local_steps
            )
        if self.method == "ascent":
            each = self.training.local_steps + self.own_steps
            count += self.setting.overlap(self.request.leaving) * each
        return count

    @property
    def steps(self) -> Steps | None:
        return replace(self.training.steps, count=self.noisy_steps) if self.noisy_steps else None

    @property
    def measures_sizes(self) -> bool:
        return self.training.measures_sizes and bool(self.noisy_steps)

    @property
    def spans(self) -> int:
        """Of the history that the new model has."""
        spans, new = self.request.before.spans, self.working.spans if self.working else 0
        return {"retrain": new, "rapid": new, "ascent": spans + new}.get(self.method, spans)


def plan_unlearning(spec: Unlearning, setting: Setting) -> UnlearningPlan:
    request = request_of(spec, setting)
    if spec.backdoor and not request.training.design.label.classes:
        raise QueryRefused("A `backdoor` aims at a class, and this model predicts a number.")
    return UnlearningPlan(request, request.choose(), setting)
