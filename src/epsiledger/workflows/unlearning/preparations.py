"""What a training keeps so that its model can forget, and what that costs. All is public."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from epsiledger.errors import QueryRefused
from epsiledger.mechanisms.fixed_steps import Steps
from epsiledger.policy.datasets import Name
from epsiledger.workflows.erasures import Forgetting
from epsiledger.workflows.learning.designs import Typed
from epsiledger.workflows.learning.plans import Training, TrainingPlan, plan_training
from epsiledger.workflows.learning.quoting import training_terms
from epsiledger.workflows.settings import Setting
from epsiledger.workflows.specs import MOST_PARTIES, Spec
from epsiledger.workflows.terms import Terms

# Each cluster's members, with the rounds that one update takes them.
Schedule = tuple[dict[Name, Annotated[int, Field(ge=1, le=10_000)]], ...]
_Declared = dict[Name, Annotated[float, Field(ge=-1e9, le=1e9)]]

_CLIENTS_A_CLUSTER = 4
_MOST_BYTES_AT_ONCE = 2**31
_PRIVATE_LOCAL_STEPS = 10
_SETTINGS = {
    "nothing": (),
    "history": ("every", "unlabelled"),
    "clusters": ("count", "slices", "seconds", "similarity", "schedule"),
}


class Keeping(Typed):
    type: Literal["nothing", "history", "clusters"] = "nothing"
    every: Annotated[int, Field(ge=1, le=10_000)] = Field(
        default=2, description="A client's updates of so many rounds are kept as one."
    )
    unlabelled: Name | None = Field(
        default=None, description="A public file at the aggregator, for distillation."
    )
    count: Annotated[int, Field(ge=1, le=MOST_PARTIES)] | None = Field(
        default=None, description="Of the clusters: one for every four clients, and at least two."
    )
    slices: Annotated[int, Field(ge=1, le=16)] = Field(
        default=4, description="People join training in so many stages, each after a checkpoint."
    )
    seconds: _Declared | Literal["measured"] | None = Field(
        default=None, description="How long an update takes each client."
    )
    similarity: _Declared | Literal["measured"] | None = Field(
        default=None, description="A number for each client, near for those with alike data."
    )
    schedule: Annotated[Schedule, Field(max_length=MOST_PARTIES)] | None = Field(
        default=None, description="The clusters themselves, as a report gives them."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = self.model_dump(exclude_defaults=True).keys() - {"type"}
        if strays := given.difference(_SETTINGS[self.type]):
            raise ValueError(f"`type: {self.type}` has no `{min(strays)}`")
        if self.schedule is not None and (spare := given - {"schedule", "slices"}):
            raise ValueError(f"a `schedule` leaves nothing for `{min(spare)}` to decide")
        if isinstance(self.seconds, dict) and min(self.seconds.values(), default=1) < 1e-9:
            raise ValueError("`seconds` must be positive")
        return self

    @property
    def is_probed(self) -> bool:
        """Whether clusters are assigned from a first update of each client."""
        return "measured" in (self.seconds, self.similarity)


class Prepared(Training):
    keeps: Keeping = Field(default=Keeping(), description="So that the model can forget quickly.")

    @model_validator(mode="wrap")
    @classmethod
    def _default_to_open_updates(cls, written: Any, read: Callable[[Any], Self]) -> Self:
        """Written into the spec, so that owners see it in what they approve."""
        spec = read(written)
        if spec.keeps.type == "nothing" or not isinstance(written, dict):
            return spec
        steps = {} if spec.exact else {"local_steps": _PRIVATE_LOCAL_STEPS}
        aggregation = {"method": "plain"} | spec.aggregation.model_dump(exclude_unset=True)
        return read(steps | written | {"aggregation": aggregation})

    @property
    def has_test_rows(self) -> bool:
        return bool(self.test_sql or (self.public and self.public.test))

    def forgetting(self, need: Forgetting) -> dict[str, Any]:
        return unlearning_spec(self, self, need)


def unlearning_spec(spec: Spec, training: Prepared, need: Forgetting) -> dict[str, Any]:
    """For the job `spec`, whose model `training` would make from nothing."""
    same = spec.model_dump(include={"name", "exact", "stall_seconds"}, exclude_defaults=True)
    method = {"method": "retrain"} if need.must_retrain else {}
    return {"kind": "unlearn", "parties": _needed_parties(training, need), **same, **method}


def _needed_parties(training: Prepared, need: Forgetting) -> dict[str, str | None]:
    """One that has left may never answer again, so it is asked only where the method needs it."""
    roles, keeps = training.aggregation.plan(training), training.keeps.type
    staying = set(training.holders).difference(need.leaving)
    named = {party for each in need.erasures.values() for party in each.parties}
    # An approximate method is checked on the rows of those that leave.
    is_approximate = keeps == "history" and training.has_test_rows and not staying & named
    spared = set() if is_approximate and not need.must_retrain else set(need.leaving)
    if keeps == "clusters" and not need.must_retrain:
        spared.discard(roles.aggregator)  # it has the checkpoints
    rest = {party: dataset for party, dataset in training.parties.items() if party not in spared}
    can_run = staying and (len(rest) > 1 or not roles.key_holder)
    return rest if can_run else dict(training.parties)


@dataclass(frozen=True)
class PreparedPlan(TrainingPlan):
    spec: Prepared

    @property
    def keeps(self) -> Keeping:
        return self.spec.keeps

    @property
    def steps(self) -> Steps:
        steps = super().steps
        probe = self.overlap * self.local_steps * self.keeps.is_probed
        return replace(steps, count=steps.count + probe)

    @property
    def measures_sizes(self) -> bool:
        """A count would carry a trace of everyone into every cluster and checkpoint."""
        return super().measures_sizes and self.keeps.type != "clusters"

    @property
    def server_momentum(self) -> float:
        """It would mix the updates that are kept."""
        return super().server_momentum if self.keeps.type == "nothing" else 0.0

    @property
    def spans(self) -> int:
        """How many updates of each client are kept."""
        return math.ceil(self.rounds / self.keeps.every) * (self.keeps.type == "history")

    @property
    def slices(self) -> int:
        return min(self.keeps.slices, self.rounds)

    @property
    def cluster_count(self) -> int:
        clients = len(self.aggregation.clients)
        usual = min(max(clients // _CLIENTS_A_CLUSTER, 2), clients)
        return len(self.keeps.schedule or ()) or self.keeps.count or usual

    def kept_bytes(self, spans: int) -> int:
        if self.keeps.type == "clusters":
            return 4 * self.design.weights * self.cluster_count * self.slices
        clients = min(self.clients_a_round * self.keeps.every, len(self.aggregation.clients))
        return 4 * self.design.weights * spans * clients


def plan_prepared(spec: Prepared, setting: Setting) -> PreparedPlan:
    plain = plan_training(spec, setting)
    plan = PreparedPlan(spec, plain.design, plain.method, plain.aggregation, plain.overlap)
    if spec.keeps.type != "nothing":
        _check_open_updates(plan)
    if spec.keeps.type == "clusters":
        _check_clusters(plan)
    return plan


def _check_open_updates(plan: PreparedPlan) -> None:
    spec, what = plan.spec, f"`keeps: {plan.keeps.type}`"
    if plan.aggregation.method != "plain":
        raise QueryRefused(
            f"With {what} the aggregator needs each client's update, and "
            f"`{plan.aggregation.method}` hides them.",
            "Leave the aggregation's `method` out.",
        )
    if not spec.exact and (spec.unit == "client" or plan.local_steps < 2):
        raise QueryRefused(
            f"With {what} each client's update must be private by itself, from its own DP-SGD.",
            "Leave `unit` out, and give `local_steps` of 2 or more.",
        )
    if spec.server_momentum:
        raise QueryRefused(
            f"With {what}, `server_momentum` would mix the clients' updates.", "Leave it out."
        )
    if 4 * plan.design.weights * len(plan.aggregation.clients) > _MOST_BYTES_AT_ONCE:
        raise QueryRefused(
            f"With {what} the aggregator holds an update of every client at once, and these would "
            "take over 2 GB.",
            "Use a smaller model, or keep nothing.",
        )


def _check_clusters(plan: PreparedPlan) -> None:
    spec, keeps, clients = plan.spec, plan.keeps, plan.aggregation.clients
    for name, is_set in (
        ("clients_a_round", spec.clients_a_round),
        ("server_learning_rate", spec.server_learning_rate != 1),
        ("update_bound", spec.update_bound),
        ("threshold", plan.aggregation.spare),
        ("bits", plan.aggregation.bits),
    ):
        if is_set:
            raise QueryRefused(f"`{name}` has no meaning in clusters.", "Leave it out.")
    if not spec.exact and not spec.sizes:
        raise QueryRefused(
            "Private training in clusters counts nobody, so it must be told how many there are.",
            "Declare roughly how many people each party has, under `sizes`.",
        )
    if not spec.exact and keeps.seconds == "measured":
        raise QueryRefused(
            "A client's speed tells how many rows it has, so a private job cannot measure it.",
            "Declare `seconds` for each party, or leave it out.",
        )
    members = None if keeps.schedule is None else [c for each in keeps.schedule for c in each]
    for name, named in (
        ("seconds", keeps.seconds),
        ("similarity", keeps.similarity),
        ("schedule", members),
    ):
        if isinstance(named, dict | list) and sorted(named) != sorted(clients):
            raise QueryRefused(f"`{name}` must name each of these once: {', '.join(clients)}.")
    if (keeps.count or 1) > len(clients):
        raise QueryRefused(f"`count` must be from 1 to {len(clients)}, the number of clients.")


def prepared_terms(plan: PreparedPlan, setting: Setting) -> Terms:
    terms, keeps = training_terms(plan, setting), plan.keeps
    if keeps.type == "nothing":
        return terms
    figures: dict[str, float] = {"kept_bytes": plan.kept_bytes(plan.spans)}
    assumptions = [*terms.assumptions, storage_sentence(plan, plan.spans)]
    if terms.price:
        # Behind masks, n clients would each add a share of 1 / √(n − 1).
        figures["noise_over_secure_sum"] = times = math.sqrt(max(plan.clients_a_round - 1, 1))
        assumptions.append(
            "Updates travel without secure aggregation, so each client adds all the noise itself. "
            f"The model gets {times:.2g} times the noise that it would with `keeps: nothing`."
        )
    changes: dict[str, Any] = {"figures": terms.figures | figures, "assumptions": (*assumptions,)}
    if keeps.type == "clusters":
        measured = ", which are assigned from a first update of each client" * keeps.is_probed
        changes |= {
            "summary": f"{terms.summary} It trains in {plan.cluster_count} separate clusters.",
            "released": f"{terms.released} The clusters{measured}.",
            "is_resumable": False,
        }
    return terms.model_copy(update=changes)


def storage_sentence(plan: PreparedPlan, spans: int) -> str:
    kept = "checkpoints of each cluster"
    if plan.keeps.type == "history":
        kept = f"each client's {'exact' if plan.spec.exact else 'noised'} updates"
    return (
        f"The party {plan.aggregation.aggregator} keeps {kept}, {plan.kept_bytes(spans):,} bytes "
        "in all, until the model is replaced."
    )
