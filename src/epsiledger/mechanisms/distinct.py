"""Choose the bound for a count of distinct values.

Each value counts as much as the scale of the lightest person who has it. Removing a person lowers
only their own values, each by at most their own scale, so the count is a clipped sum in all but
name. Values that many share need a far lower bound than their holders' norms suggest, so the bound
is chosen from the count itself, noised at each candidate.
"""

from collections.abc import Sequence

from epsiledger.mechanisms.bounds import Bound, Grid
from epsiledger.mechanisms.noise import Noise
from epsiledger.mechanisms.sums import ClassSums, add_noise, clipped_totals


def choose_distinct_bound(
    class_sums: Sequence[ClassSums], cells: int, grid: Grid, noise: Noise, error_a_unit: float
) -> Bound:
    each = noise.share(1 / len(grid.candidates))
    in_one_cell = [(limits, 0, sums) for limits, _, sums in class_sums]
    cells_to_total = max(cells, 1) ** (1 - 1 / noise.mechanism.norm)

    def assured_count(bound: float) -> float:
        (total,) = clipped_totals(in_one_cell, [bound], 1)
        return float(add_noise(total, bound * cells_to_total, each).low[0]) - error_a_unit * bound

    return Bound(max(grid.candidates.tolist(), key=assured_count))
