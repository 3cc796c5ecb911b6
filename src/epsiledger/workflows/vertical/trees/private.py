"""Private trees. The holders take turns, and each keeps the trees that it grows.

A training person is in one leaf of each tree, and adds at most `residual_bound` to its sum and 1 to
its count. The sum has a share of noise from every holder. The count is of the grower's own columns,
so the grower's noise is enough. Held-out people are others, and are only in the final counts.
"""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field, FiniteFloat

from epsiledger.mechanisms.bulk_noise import noised
from epsiledger.mechanisms.costs import Price
from epsiledger.mechanisms.noise import Floats, Noise
from epsiledger.texts import listed
from epsiledger.workflows.outcomes import Outcome
from epsiledger.workflows.parties.party import Party
from epsiledger.workflows.parties.peers import Garbage
from epsiledger.workflows.psi.alignment import usual_size
from epsiledger.workflows.settings import Setting
from epsiledger.workflows.terms import Terms
from epsiledger.workflows.vertical import shares, tallies
from epsiledger.workflows.vertical.binning import Binned, Bins, binned
from epsiledger.workflows.vertical.cohorts import Cohort, gather
from epsiledger.workflows.vertical.cross_sums import CrossSums
from epsiledger.workflows.vertical.designs import Design
from epsiledger.workflows.vertical.metrics import Counts, count_deviation
from epsiledger.workflows.vertical.models import save_part
from epsiledger.workflows.vertical.quoting import vertical_terms
from epsiledger.workflows.vertical.reports import model_outcome
from epsiledger.workflows.vertical.shares import Opening, Words, from_steps, in_steps
from epsiledger.workflows.vertical.tallies import LEVELS, count_sums
from epsiledger.workflows.vertical.trees import forests
from epsiledger.workflows.vertical.trees.forests import Forest
from epsiledger.workflows.vertical.trees.nodes import Part
from epsiledger.workflows.vertical.trees.specs import Boosting

_ROUNDS = 10
_COUNT_SHARE = 0.12  # of the price's μ²
_LEVELS_BELOW_ZERO = 6  # that have bins of their own
_STEP = "Growing trees"

_Gains = list[Annotated[FiniteFloat, Field(ge=0)]]


class Turn(NamedTuple):
    grower: str
    trees: int
    depth: int
    learning_rate: float


@dataclass(frozen=True)
class Plan:
    """Each deviation is of the noise that any one party does not know."""

    turns: list[Turn]
    sum_deviation: float
    count_deviation: float
    measure_deviation: float

    @classmethod
    def of(cls, spec: Boosting, design: Design, paid: Noise) -> "Plan":
        growth, sizes = spec.growth, [len(each) for each in design.features.values()]
        ends = np.cumsum([0, *sizes]) * growth.trees // sum(sizes)  # by their numbers of features
        turns = [Turn(design.label_holder, trees=1, depth=0, learning_rate=1)]  # the base rate
        for at in range(_ROUNDS):
            for grower, own in zip(design.holders, np.diff(ends).tolist(), strict=True):
                if trees := own // _ROUNDS + (at < own % _ROUNDS):
                    turns.append(Turn(grower, trees, growth.depth, growth.learning_rate))
        a_tree = paid.share(1 / sum(turn.trees for turn in turns))
        for_sums = a_tree.share(1 - _COUNT_SHARE - spec.quantile_share(design))
        return cls(
            turns,
            shares.usable(for_sums.scale * forests.residual_bound(len(design.partners))),
            a_tree.share(_COUNT_SHARE).scale,
            shares.usable(count_deviation(paid, bool(design.period))),
        )

    def figures(self, holders: int) -> dict[str, float]:
        return {
            "noise_on_each_leaf_sum": shares.summed_deviation(self.sum_deviation, holders),
            "noise_on_each_leaf_count": self.count_deviation,
        }


def terms(spec: Boosting, design: Design, setting: Setting, price: Price) -> Terms:
    holders, size = len(design.holders), usual_size(setting) or 0
    own = "Also its own trees, from noisy sums. It sees no other party's label, value or score."
    return vertical_terms(
        design,
        setting,
        price,
        summary=f"Grows {spec.growth.trees} boosted trees of depth {spec.growth.depth}, with "
        f"noise, that predict `{spec.label}` at {design.label_holder} from its columns and those "
        f"of {listed(design.partners)}.",
        learns=dict.fromkeys(design.holders, own),
        assumptions=("No two parties collude. Any one may know its own noise.",),
        traffic=size * holders * (holders - 1) * (spec.key_bits // 4 + 8 * _ROUNDS)
        + tallies.traffic(design, size, holders * LEVELS + 1, spec.key_bits),
        figures=Plan.of(spec, design, price.noise).figures(holders),
    )


def scoring_disclosures(spec: Boosting) -> tuple[str, ...]:
    first, *others = spec.scorers
    return (f"{first} learns how much of each score comes from {listed(others)}, as one number.",)


def train(party: Party, spec: Boosting, design: Design, price: Price) -> Outcome | None:
    plan, cohort = Plan.of(spec, design, price.noise), gather(party, design)
    bins = spec.cut(design, party.name, cohort, price.noise)
    matrix = binned(bins, cohort.columns, len(cohort))
    grower = _Grower(party, spec, design, plan, cohort, list(bins.values()), matrix)
    done, total = 0, sum(turn.trees for turn in plan.turns)
    for turn in plan.turns:
        (grower.grow if turn.grower == party.name else grower.help)(turn)
        party.progress(_STEP, done := done + turn.trees, total)
    trees, gains = tuple(grower.forest.trees), grower.forest.gains
    save_part(party, Part(bins=bins, trees=trees))
    tested = Forest(matrix[cohort.testing], party.name == design.label_holder, trees)
    if not (counts := _measured(party, spec, design, plan, cohort, tested)):
        party.peers.send(design.label_holder, gains)
        return None
    importance = {party.name: gains}
    for partner in design.partners:
        importance[partner] = party.peers.receive(partner, _Gains)
        if len(importance[partner]) != len(design.features[partner]):
            raise Garbage(partner, "the importance of each of its features")
    return model_outcome(design, counts, importance, plan.figures(len(design.holders)))


class _Grower:
    """One holder's end of the turns."""

    def __init__(
        self,
        party: Party,
        spec: Boosting,
        design: Design,
        plan: Plan,
        cohort: Cohort,
        bins: list[Bins],
        matrix: Binned,
    ) -> None:
        has_labels, training = party.name == design.label_holder, cohort.training
        self.forest = Forest(matrix[training], has_labels)
        self._labels = cohort.labels[training] if has_labels else np.zeros(len(training))
        self._name, self._plan, self._bins = party.name, plan, bins
        self._opened_deviation = shares.summed_deviation(plan.sum_deviation, len(design.holders))
        party.progress("Encrypting", 0, 1)
        self._sums = CrossSums(
            party.peers, design.holders, len(training), _ROUNDS + 1, spec.key_bits
        )
        self._opening = Opening(party.peers, design.holders)

    def grow(self, turn: Turn) -> None:
        """The others' terms stand still meanwhile, so one exchange serves all the turn's trees."""
        random, width = np.random.default_rng(), 2**turn.depth
        shapes = [
            forests.random_splits(self._name, self._bins, turn.depth, random)
            for _ in range(turn.trees)
        ]
        places = np.array([forests.places_in(each, self.forest.matrix) for each in shapes])
        totals = self._opened(turn, self._sums.sum_by(places.T, width))
        for splits, leaves, total in zip(shapes, places, totals, strict=True):
            np.add.at(total, leaves, self._terms())
            counts = noised(np.bincount(leaves, minlength=width), self._plan.count_deviation)
            self.forest.fit(
                splits, from_steps(total), counts, self._opened_deviation, turn.learning_rate
            )
        self._sums.offer(self._terms())

    def help(self, turn: Turn) -> None:
        self._opened(turn, self._sums.help(turn.grower, turn.trees, 2**turn.depth))
        self._sums.take(turn.grower)

    def _terms(self) -> Words:
        """This holder's, of each person's residual."""
        return in_steps(self._labels - self.forest.part)

    def _opened(self, turn: Turn, share: Words) -> Words:
        noisy = self._opening.noised(share, self._plan.sum_deviation)
        return self._opening.gather(turn.grower, noisy)


def _measured(
    party: Party, spec: Boosting, design: Design, plan: Plan, cohort: Cohort, tested: Forest
) -> Counts | None:
    levels = np.rint((tested.part - tested.low) * LEVELS).astype(np.int64)
    scores = np.arange(len(design.holders) * LEVELS + 1) - len(design.partners) * LEVELS // 2
    bins = np.clip(scores, -_LEVELS_BELOW_ZERO, LEVELS) + _LEVELS_BELOW_ZERO
    return count_sums(party, design, cohort, levels, bins, plan.measure_deviation, spec.key_bits)


def score(party: Party, spec: Boosting, part: Part, matrix: Binned) -> Floats | None:
    has_labels = party.name == spec.label_holder
    total = shares.summed_scores(
        party.peers, spec.scorers, Forest(matrix, has_labels, part.trees).part
    )
    return forests.chances(total) if has_labels else None
