"""How many people two parties share. Neither learns who they are."""

from epsiledger.workflows.inputs.answers import without_noise
from epsiledger.workflows.outcomes import Accuracy, Outcome
from epsiledger.workflows.psi.specs import MATCHED_BY
from epsiledger.workflows.psi.totals import Shares
from epsiledger.workflows.psi.totals_spec import TotalsSpec, deviations, size_interval
from epsiledger.workflows.psi.weights import Weights


class Job(TotalsSpec):
    """How many people two parties share, without showing who they are."""

    def outcome(
        self, weights: Weights | None, shares: Shares | None, size: int, steps: int
    ) -> Outcome:
        if not shares:
            return Outcome(
                result=size, accuracy=without_noise(is_rounded=False), notes=(MATCHED_BY,)
            )
        low, high = size_interval(shares, size)
        accuracy = Accuracy(
            summary=f"Both parties added noise. With 95% confidence, {low:,} to {high:,} people.",
            interval=(low, high),
            figures=deviations(shares, None),
        )
        notes = (MATCHED_BY, *["The noisy size was below zero, and is shown as 0."] * (size < 0))
        return Outcome(result=max(size, 0), accuracy=accuracy, notes=notes)
