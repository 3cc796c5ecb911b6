"""What was measured, as a certificate's figures and checks. Nothing here reads a private row."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from epsiledger.workflows.erasures import Check
from epsiledger.workflows.learning.features import Label
from epsiledger.workflows.learning.tallies import most_loss, score_name, score_range
from epsiledger.workflows.unlearning.measuring import Measured, ModelName

Figures = dict[str, dict[str, float | None]]

# No figure is given of fewer people, or with a wider margin: it would mislead, or point at someone.
FEWEST_PEOPLE, _WIDEST_MARGIN = 20, 0.25

_GROUPS = {
    "public": "the public test rows",
    "held_out": "the parties' test rows",
    "remaining": "the rows that stay",
    "erased_held_out": "the erased people's test rows",
}


@dataclass(frozen=True)
class Findings:
    groups: Mapping[str, Measured]  # those above, `erased` and `backdoor`, as far as there are any
    models: list[ModelName]
    label: Label
    tolerance: float

    @cached_property
    def _told(self) -> dict[str, Measured]:
        return {
            name: group
            for name, group in self.groups.items()
            if group.people > FEWEST_PEOPLE - 0.5 and group.margin <= _WIDEST_MARGIN
        }

    def _first(self, *names: str) -> str | None:
        return next((name for name in names if name in self._told), None)

    @property
    def _tested(self) -> str | None:
        return self._first("public", "held_out", "remaining")

    @property
    def _strangers(self) -> str | None:
        """Rows that no model was trained on, and the most like the erased that there are."""
        return self._first("erased_held_out", "public", "held_out")

    def _mean(self, group: str | None, model: ModelName, measure: str) -> float | None:
        return self._told[group].means[model, measure] if group in self._told and group else None

    def _row(self, group: str | None, measure: str, unit: float = 1) -> dict[str, float | None]:
        means = {model: self._mean(group, model, measure) for model in self.models}
        return {model: mean and round(mean * unit, 4) for model, mean in means.items()}

    def _precision(self, model: ModelName) -> float | None:
        """Where as many rows are strangers as are erased."""
        found, false = (self._mean(each, model, "member") for each in ("erased", self._strangers))
        return round(found / (found + false), 4) if found and false is not None else None

    @property
    def figures(self) -> Figures:
        figures: Figures = {}
        for prefix, group in (("", self._tested), ("erased_", "erased")):
            figures |= {
                prefix + score_name(self.label): self._row(group, "score", score_range(self.label)),
                f"{prefix}loss": self._row(group, "loss", most_loss(self.label.outputs)),
                f"{prefix}prediction_difference": self._row(group, "difference")
                | {"unlearned": None},
            }
        figures["membership_precision"] = {model: self._precision(model) for model in self.models}
        figures["membership_recall"] = self._row("erased", "member")
        if "backdoor" in self.groups:
            figures["backdoor_success"] = self._row("backdoor", "score")
        return figures

    @property
    def summary(self) -> str:
        if not self.groups:
            return "A crash cost the check, which was paid for once and is not made twice."
        if not self._tested:
            return "Too few people are left to score the model."
        name = score_name(self.label)
        scores = ", ".join(f"{each} {found:.4g}" for each, found in self.figures[name].items())
        return f"{name.replace('_', ' ').capitalize()} on {_GROUPS[self._tested]}: {scores}."

    @property
    def checks(self) -> tuple[Check, ...]:
        found = (self._check_score(), *self._checks_of_forgetting("unlearned"))
        return tuple(check for check in found if check)

    def _checks_of_forgetting(self, model: ModelName) -> list[Check]:
        return [
            each for each in (self._check_membership(model), self._check_backdoor(model)) if each
        ]

    @property
    def reach(self) -> Check:
        """Whether the other checks had anything to go on."""
        can_tell = bool(self._check_score() and self._checks_of_forgetting("unlearned"))
        detail = "It takes a check of the error, and one of membership or of a backdoor."
        return Check(name="enough rows to tell", passed=can_tell, detail=detail)

    @property
    def shows_forgetting(self) -> bool:
        """Only a check that the withdrawn model fails can show that the new one has forgotten."""
        return "withdrawn" in self.models and not all(
            check.passed for check in self._checks_of_forgetting("withdrawn")
        )

    def _check(self, name: str, own: float, other: float, whose: str, margin: float) -> Check:
        """Lower is better."""
        allowed = self.tolerance + margin
        detail = f"It is {own:.3f}, and may be up to {allowed:.3f} above {whose}, {other:.3f}."
        return Check(name=name, passed=own <= other + allowed, detail=detail)

    def _check_score(self) -> Check | None:
        rival = next((each for each in ("retrained", "withdrawn") if each in self.models), None)
        if not (self._tested and rival):
            return None
        group = self._told[self._tested]
        scores = (group.means[model, "score"] for model in ("unlearned", rival))
        own, other = (1 - each if self.label.classes else each for each in scores)
        margin = 0 if self._tested == "public" else group.margin
        name = f"error on {_GROUPS[self._tested]}"
        return self._check(name, own, other, f"the {rival} model's", margin)

    def _membership_rival(self, model: ModelName) -> tuple[float, str, float] | None:
        """The recall of a model that has forgotten, whose that is, and the margin of the gap."""
        if not (erased := self._told.get("erased")):
            return None
        if "retrained" in self.models:
            return erased.means["retrained", "member"], "the retrained model's", erased.margin
        if not self._strangers:
            return None
        strangers = self._told[self._strangers]
        margin = math.hypot(erased.margin, strangers.margin)
        return strangers.means[model, "member"], f"that on {_GROUPS[self._strangers]}", margin

    def _check_membership(self, model: ModelName) -> Check | None:
        if not (rival := self._membership_rival(model)):
            return None
        own = self._told["erased"].means[model, "member"]
        return self._check("membership recall on the erased", own, *rival)

    def _check_backdoor(self, model: ModelName) -> Check | None:
        if not (group := self._told.get("backdoor")):
            return None
        rival = (0.0, "nothing")
        if "retrained" in self.models:
            rival = group.means["retrained", "score"], "the retrained model's"
        return self._check("backdoor success", group.means[model, "score"], *rival, 0)

    def notes(self) -> Iterator[str]:
        if not self.groups:
            yield self.summary
            return
        if erased := self._told.get("erased"):
            yield f"Shares of the erased are within {erased.margin:.2f} of the truth, at 95%."
            if not self._strangers:
                yield (
                    "Membership inference has no precision, for want of enough rows that were "
                    "never trained on. A training spec gives them under `public` or `test_sql`."
                )
        else:
            yield (
                "The erased who are still in the parties' sources are too few to tell anything of "
                "them, so membership inference is not checked."
            )
        if "backdoor" in self.groups and "backdoor" not in self._told:
            yield f"The `backdoor` file has under {FEWEST_PEOPLE} rows, which is too few to check."
        if "withdrawn" not in self.models:
            yield "The withdrawn model is gone, so it was not measured."
            return
        for check in self._checks_of_forgetting("withdrawn"):
            if check.passed:
                yield f"The withdrawn model too would pass on {check.name}, so that shows little."
