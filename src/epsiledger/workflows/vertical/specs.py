"""The settings that all kinds of vertical learning share."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field

from epsiledger.mechanisms.costs import Price
from epsiledger.mechanisms.noise import Mechanism
from epsiledger.policy.datasets import Name
from epsiledger.workflows.erasures import Forgetting
from epsiledger.workflows.inputs.statements import PartySql
from epsiledger.workflows.psi.specs import MatchingSpec
from epsiledger.workflows.settings import Setting

ColumnName = Annotated[str, Field(min_length=1, max_length=200)]
JobId = Annotated[str, Field(min_length=1, max_length=200)]


class VerticalSpec(MatchingSpec):
    # A choice of features too: a model that was retrained on the old one would not have forgotten.
    releases_model = True

    sql: PartySql = Field(description="For each party, a row of features for each person.")
    label_holder: Name
    label: ColumnName = Field(description="With two values, of which the greater is predicted.")
    period: ColumnName | None = Field(
        default=None, description="Of the label holder, with two values. The lesser is earlier."
    )
    held_out: Annotated[float, Field(gt=0, le=0.9)] = Field(
        default=0.2, description="The share of people who are kept for testing."
    )
    split_key: Annotated[str, Field(max_length=200)] = Field(
        default="", description="Jobs with the same key hold the same people out."
    )
    features_from: JobId | None = Field(
        default=None, description="A `features` job. Only the columns that it kept are used."
    )

    def usual_price(self, setting: Setting) -> Price | None:
        return None if self.exact else setting.price(self.epsilon, self.delta, Mechanism.GAUSSIAN)

    def builds_on(self) -> Sequence[str]:
        return [self.features_from] if self.features_from else []

    def forgetting(self, need: Forgetting) -> dict[str, Any]:
        document = super().forgetting(need)
        for name in ("sql", "cuts"):
            if isinstance(by_party := document.get(name), dict):
                document[name] = {p: own for p, own in by_party.items() if p not in need.leaving}
        return document
