"""An `unlearn` spec, what it must forget, and the methods that fit that. All is public."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from epsiledger.errors import QueryRefused
from epsiledger.policy.datasets import Name
from epsiledger.workflows.erasures import Forgetting
from epsiledger.workflows.learning.plans import Method
from epsiledger.workflows.settings import Setting
from epsiledger.workflows.specs import Spec
from epsiledger.workflows.unlearning.handovers import Handover, handed_over
from epsiledger.workflows.unlearning.preparations import (
    PreparedPlan,
    plan_prepared,
    unlearning_spec,
)

MethodName = Literal["retrain", "fedaccum", "federaser", "rapid", "distillation", "ascent", "knot"]

_Count = Annotated[int, Field(ge=1, le=10_000)]
_Share = Annotated[float, Field(ge=0, le=1)]


class Traits(NamedTuple):
    title: str
    is_exact: bool  # the model is computed from nothing of the erased
    needs: Literal["history", "clusters"] | None = None
    settings: tuple[str, ...] = ()


METHODS: dict[MethodName, Traits] = {
    "retrain": Traits("retraining from scratch", True),
    "fedaccum": Traits("FedAccum, which replays the others' kept updates", False, "history"),
    "federaser": Traits(
        "FedEraser, which recalibrates kept updates", False, "history", ("local_steps",)
    ),
    "rapid": Traits(
        "rapid retraining with a diagonal Fisher matrix", True, None, ("rounds", "local_steps")
    ),
    "distillation": Traits(
        "subtracting kept updates, and distilling", False, "history", ("steps", "unlabelled")
    ),
    "ascent": Traits("projected gradient ascent", False, None, ("steps", "rounds", "local_steps")),
    "knot": Traits("KNOT, which retrains clusters from their checkpoints", True, "clusters"),
}
_PREFERRED: tuple[MethodName, ...] = ("knot", "distillation", "federaser", "rapid", "retrain")


class Unlearning(Spec):
    reads_erased = releases_model = True

    method: MethodName | None = Field(default=None, description="By default the best that fits.")
    compare: bool = Field(default=False, description="Retrain too, and check against that model.")
    backdoor: Name | None = Field(
        default=None,
        description="A public file at the aggregator: rows with a trigger, labelled as it aims.",
    )
    tolerance: _Share = Field(default=0.05, description="By how much a check may fall short.")
    unlabelled: Name | None = Field(default=None, description="A public file at the aggregator.")
    rounds: _Count | None = None
    local_steps: _Count | None = None
    steps: _Count | None = Field(default=None, description="Of distillation, or of ascent.")

    def forgetting(self, need: Forgetting) -> dict[str, Any]:
        """Without the clients that this job has forgotten already."""
        return unlearning_spec(self, Handover.model_validate(need.handover).training, need)


@dataclass(frozen=True)
class Request:
    """What one job must forget, and what it has to work with."""

    spec: Unlearning
    before: Handover
    training: PreparedPlan  # from scratch, by the clients that stay
    leaving: tuple[str, ...]  # clients that are forgotten whole, whether or not they take part
    touched: tuple[str, ...]  # clients that stay, and may hold people who are forgotten
    has_keeper: bool  # the old aggregator takes part, with the model and whatever was kept

    @property
    def unlabelled(self) -> str | None:
        return self.spec.unlabelled or self.training.keeps.unlabelled

    @property
    def _lacks_leavers(self) -> bool:
        return any(client not in self.spec.holders for client in self.leaving)

    def choose(self) -> MethodName:
        if name := self.spec.method:
            if cause := self.unfit(name):
                fitting = ", ".join(each for each in METHODS if not self.unfit(each))
                raise QueryRefused(f"The method `{name}` {cause}.", f"These fit: {fitting}.")
        else:
            name = next(each for each in _PREFERRED if not self.unfit(each) and self._suits(each))
        for setting in ("rounds", "local_steps", "steps", "unlabelled"):
            if getattr(self.spec, setting) and setting not in METHODS[name].settings:
                raise QueryRefused(f"`{setting}` has no meaning in `{name}`.", "Leave it out.")
        return name

    def _suits(self, name: MethodName) -> bool:
        """Whether it may be taken unasked."""
        if name == "rapid":  # noise hides curvature, so it would only train less
            return self.spec.exact
        return METHODS[name].is_exact or not (self.touched or self._lacks_leavers)

    @property
    def _can_be_checked(self) -> bool:
        """By a backdoor, or by membership: that takes the erased's rows, and others to compare."""
        has_erased = self.touched or any(client in self.spec.holders for client in self.leaving)
        has_rival = self.spec.compare or self.training.spec.has_test_rows
        return bool(self.spec.backdoor or (has_erased and has_rival))

    def unfit(self, name: MethodName) -> str | None:
        """Why the method does not fit, if it does not."""
        plan, needs = self.training, METHODS[name].needs
        if name == "retrain":
            return None
        if needs and plan.keeps.type != needs:
            return f"needs a model that was trained with `keeps: {needs}`"
        if plan.keeps.type == "clusters" and not needs:
            return "would mix the clusters, which `knot` retrains apart"
        if plan.method not in (Method.EXACT, Method.LOCAL_GRADIENTS):
            return "needs a model whose clients took `local_steps`, and not `unit: client`"
        if name == "rapid":
            return "needs a built-in model" if plan.design.architecture.module else None
        if not self.has_keeper:
            return "needs the party that aggregated the model"
        if self.touched and name in ("fedaccum", "distillation", "ascent"):
            return "forgets only whole clients"
        if name == "distillation" and not self.unlabelled:
            return "needs public rows, under `unlabelled`"
        if name == "ascent" and self._lacks_leavers:
            return "needs each client that leaves to take part"
        if not METHODS[name].is_exact and not self._can_be_checked:
            return (
                "is approximate, and its check needs a `backdoor`, or else the rows of those who "
                "leave, with `compare` or the training's test rows"
            )
        return None


def request_of(spec: Unlearning, setting: Setting) -> Request:
    before = handed_over(setting, spec.replaces)
    old = before.training
    if spec.exact != old.exact:
        raise QueryRefused(
            f"The model of the job {spec.replaces} is {'exact' if old.exact else 'private'}, and "
            "so must its replacement be.",
            "Give `exact: true`." if old.exact else "Leave `exact` out.",
        )
    was = old.aggregation.plan(old)
    for party, dataset in spec.parties.items():
        if party not in old.parties or dataset not in (old.parties[party], None):
            raise QueryRefused(
                f"The model was not trained with {party}{f' on `{dataset}`' * bool(dataset)}.",
                f"Its parties are: {', '.join(old.parties)}.",
            )
    staying = [each for each in old.holders if each in spec.holders and each not in setting.leaving]
    if not staying:
        raise QueryRefused("No client's data is left, so there is no model to make.")
    leaving = tuple(each for each in old.holders if each not in staying)
    named = {p for each in setting.serves.values() if each.scope != "client" for p in each.parties}
    touched = tuple(each for each in staying if each in named)
    if not leaving and not touched:
        raise QueryRefused(f"No erasure asks the model of the job {spec.replaces} to forget.")

    at, key_holder = (
        each if each in spec.parties else None for each in (was.aggregator, was.key_holder)
    )
    keeps = old.keeps.model_copy(update={} if at else {"unlabelled": None})
    if keeps.schedule is not None:
        schedule = [{c: lag for c, lag in each.items() if c in staying} for each in keeps.schedule]
        keeps = keeps.model_copy(update={"schedule": tuple(schedule)})
    roles = {"at": at, "key_holder": key_holder, "threshold": None}
    rest = {
        "parties": {
            party: dataset if party in staying else None
            for party, dataset in old.parties.items()
            if party in (*staying, at, key_holder)
        },
        "aggregation": old.aggregation.model_copy(update=roles),
        "sizes": old.sizes and {client: old.sizes[client] for client in staying},
        "clients_a_round": old.clients_a_round and min(old.clients_a_round, len(staying)),
        "public": old.public if at else None,
        "keeps": keeps,
        "stall_seconds": spec.stall_seconds,
    }
    training = plan_prepared(old.model_copy(update=rest), setting)
    training = replace(training, design=before.design, overlap=setting.overlap(staying))
    return Request(spec, before, training, leaving, touched, bool(at))
