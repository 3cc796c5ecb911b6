"""The sum of one party's column over the people it shares with another, whom neither learns."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from epsiledger.analytics_backends.algebra.expressions import Type
from epsiledger.errors import QueryRefused
from epsiledger.mechanisms.joint_noise import summed_margin
from epsiledger.policy.datasets import Name
from epsiledger.workflows.outcomes import Accuracy, Outcome, Table
from epsiledger.workflows.psi.specs import MATCHED_BY
from epsiledger.workflows.psi.totals import Shares
from epsiledger.workflows.psi.totals_spec import TotalsSpec, deviations, size_interval
from epsiledger.workflows.psi.weights import EXACT_BITS, NOISY_BITS, Weights
from epsiledger.workflows.settings import Setting

_LEAST_BOUND = 1e-100


class Job(TotalsSpec):
    """The sum of one party's column over the people it shares with another, who stay hidden."""

    values_from: Name = Field(description="The party whose SQL has the column.")
    column: Annotated[str, Field(min_length=1, max_length=200)]
    clip: Annotated[float, Field(ge=_LEAST_BOUND)] | None = Field(
        default=None,
        description="The most that one person's total counts for, to either side of zero. By "
        "default a private job chooses it, and an exact one clips nobody.",
    )

    @model_validator(mode="after")
    def _check_weigher(self) -> Self:
        if self.values_from not in self.holders:
            raise ValueError(f"`values_from` must be one of {', '.join(self.holders)}")
        return self

    @property
    def weigher(self) -> str:
        return self.values_from

    def weights(self, setting: Setting) -> Weights:
        plan = setting.rows_plan(self.weigher, self.queries[self.weigher])
        ceiling = plan.rows_a_person * max(map(abs, plan.bounds(self.column)))
        if ceiling < _LEAST_BOUND:
            raise QueryRefused(f"`{self.column}` is always 0.", "Sum another column.")
        bound = min(ceiling, self.clip or ceiling)
        bits, is_open = EXACT_BITS if self.exact else NOISY_BITS, not (self.exact or self.clip)
        weights = Weights(self.column, bound, bits, plan.rows_a_person, is_open)
        if self.exact and weights.step > 1 and plan.columns[self.column].type is Type.INTEGER:
            raise QueryRefused(
                f"With bounds so wide, the whole numbers in `{self.column}` would be rounded to a "
                f"multiple of {weights.step:g}.",
                f"Set `clip`, to at most {2**EXACT_BITS:,}.",
            )
        return weights

    def outcome(
        self, weights: Weights | None, shares: Shares | None, size: int, steps: int
    ) -> Outcome:
        assert weights
        least, most = size_interval(shares, size)
        total, margin = weights.total(steps), most * weights.step / 2 + weights.lost_at_most
        summary = f"No noise. Each person's total is rounded to a multiple of {weights.step:.2g}."
        if shares and shares.sum:
            margin += summed_margin(shares.sum, 2) * weights.most_steps * weights.step
            summary = f"Both parties added noise. With 95% confidence, it is within {margin:,.6g}."
        interval = total - margin, total + margin
        cut = "The interval does not cover what that cuts off."
        if shares and shares.clip:
            cut = "That was chosen with noise, and the interval allows for what it cuts off."
        return Outcome(
            result=int(total) if total.is_integer() else total,
            accuracy=Accuracy(
                summary=summary, interval=interval, figures=deviations(shares, weights)
            ),
            notes=(
                MATCHED_BY,
                "Values are clamped to the policy's bounds, and one person's total counts for at "
                f"most {weights.bound:,.6g}. {cut}",
                "Of a person with more rows than `max_rows`, only that many count. To count them "
                "all, sum with GROUP BY on the person column.",
            ),
            tables=(
                Table(
                    title="The intersection",
                    columns=["figure", "value", "low", "high"],
                    rows=[["sum", total, *interval], ["people", max(size, 0), least, most]],
                ),
            ),
        )
