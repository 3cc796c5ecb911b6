"""Weigh each party's features against the label, and choose among them."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field, JsonValue

from epsiledger.mechanisms.costs import Price
from epsiledger.mechanisms.noise import Floats
from epsiledger.texts import listed
from epsiledger.workflows.homomorphic.paillier.keys import KeyBits
from epsiledger.workflows.outcomes import Accuracy, Outcome, Table
from epsiledger.workflows.parties.party import Party
from epsiledger.workflows.psi.alignment import usual_size
from epsiledger.workflows.settings import Setting
from epsiledger.workflows.terms import Terms
from epsiledger.workflows.vertical import metrics, shares
from epsiledger.workflows.vertical.binning import Binning
from epsiledger.workflows.vertical.cohorts import gather
from epsiledger.workflows.vertical.designs import Design, design_of
from epsiledger.workflows.vertical.evidence import Counting, Evidence
from epsiledger.workflows.vertical.quoting import vertical_terms
from epsiledger.workflows.vertical.reports import bars, rounded
from epsiledger.workflows.vertical.specs import VerticalSpec

Threshold = Annotated[float, Field(ge=0)]


class Job(Binning, VerticalSpec):
    """Bins several parties' features of the same people, and finds each one's weights of evidence,
    information value and stability index, with the labels under encryption. A later model can take
    the features that pass, by `features_from`."""

    least_information_value: Threshold = 0.02
    most_stability_index: Threshold = Field(default=0.25, description="If there is a `period`.")
    key_bits: KeyBits = 2048

    def terms(self, setting: Setting) -> Terms:
        design = design_of(self, setting)
        self.check_bins(design)
        price = self.usual_price(setting)
        by = "by label and by period" if self.period else "by label"
        released = (
            f"Each feature's cut points, the number of people in each of its bins {by}, and the "
            f"measures that follow, all {'with' if price else 'without'} noise."
        )
        if not price:
            released += " A bin whose people all have one label shows their labels."
        learns = dict.fromkeys(design.partners, "It gets the labels only under encryption.")
        return vertical_terms(
            design,
            setting,
            price,
            summary=f"Weighs the features of {listed(design.holders)} against `{self.label}` at "
            f"{self.label_holder}, on the people who are not held out.",
            released=released,
            learns=learns | {self.label_holder: "Also the counts that the report shows."},
            assumptions=["No two parties collude. Any one may know its own noise."] * bool(price),
            traffic=(usual_size(setting) or 0) * len(design.partners) * self.key_bits // 4,
            figures={"noise_from_each_party": self._deviation(design, price)} if price else None,
        )

    def run(self, party: Party) -> Outcome | None:
        design, price = design_of(self, party.setting), party.terms.price
        cohort = gather(party, design)
        party.progress("Counting by bin", 0, 1)
        bins = self.cut(design, party.name, cohort, price.noise if price else None)
        deviation = self._deviation(design, price) if price else 0.0
        counting = Counting(party.peers, design, cohort, deviation, self.key_bits)
        if party.name != self.label_holder:
            counting.at_partner(bins)
            return None
        return self._outcome(counting.at_label_holder(bins), deviation)

    def _deviation(self, design: Design, price: Price) -> float:
        """A person is in one bin of each table."""
        tables = sum(map(len, design.features.values())) * (1 + bool(self.period))
        return shares.usable(price.noise.share((1 - self.quantile_share(design)) / tables).scale)

    def _passes(self, evidence: Evidence) -> bool:
        value, index = evidence.information_value, evidence.stability_index
        is_stable = not self.period or index is None or index <= self.most_stability_index
        return is_stable and value is not None and value >= self.least_information_value

    def _doubts(self, features: list[Evidence]) -> Iterator[str]:
        labels = [(each.by_label, each.deviation) for each in features]
        yield from _doubts(
            labels, "label", "information value", self.least_information_value, "are not kept"
        )
        if self.period:
            periods = [(each.by_period, each.deviation) for each in features]
            yield from _doubts(
                periods, "period", "stability index", self.most_stability_index, "pass that filter"
            )

    def _outcome(self, found: dict[str, dict[str, Evidence]], deviation: float) -> Outcome:
        named = {f"{party}.{name}": each for party in found for name, each in found[party].items()}
        measures = {"information_value": {n: e.information_value for n, e in named.items()}}
        if self.period:
            measures["stability_index"] = {n: e.stability_index for n, e in named.items()}
        result: dict[str, JsonValue] = {
            "kept": {
                party: [name for name, each in own.items() if self._passes(each)]
                for party, own in found.items()
            }
        }
        for measure, values in measures.items():
            result[measure] = {name: rounded(value) for name, value in values.items()}
        titles = {measure: measure.replace("_", " ").capitalize() for measure in measures}
        known = {
            measure: {name: value for name, value in values.items() if value is not None}
            for measure, values in measures.items()
        }
        summary = Table(
            title="Features",
            columns=["feature", *measures, "kept"],
            rows=[
                [name, *(rounded(of[name], 4) for of in measures.values()), self._passes(each)]
                for name, each in named.items()
            ],
        )
        return Outcome(
            result=result,
            accuracy=_accuracy(deviation),
            notes=tuple(self._doubts(list(named.values()))),
            tables=(summary, _weights(named)),
            plots=tuple(
                bars(titles[each], titles[each], known[each]) for each in known if known[each]
            ),
        )


def _doubts(
    tables: list[tuple[Floats, float]], group: str, measure: str, threshold: float, fate: str
) -> Iterator[str]:
    """Each feature has a table, with the deviation of its noise."""
    measured = [each for each in tables if metrics.fewest(*each)]
    beside = ", beside the noise," * any(deviation for _, deviation in tables)
    few, of_all = f"Too few people have one of the {group}s{beside}", f"of {len(tables)} features"
    if lost := len(tables) - len(measured):
        yield f"{few} to measure the {measure} of {lost} {of_all}. Those {fate}."
    if doubtful := sum(
        metrics.is_faint(*each) or 0 < threshold < metrics.divergence_by_luck(*each)
        for each in measured
    ):
        yield f"{few} to trust the {measure} of {doubtful} {of_all}: luck can decide their filter."


def _accuracy(deviation: float) -> Accuracy:
    if not deviation:
        return Accuracy(summary="The counts are exact.")
    return Accuracy(
        summary=f"A count has noise of deviation {deviation:.3g} from the label holder, and as "
        "much from a partner whose feature it is. A bin too small to tell from noise is left out "
        "of the measures.",
        figures={"noise_from_each_party": deviation},
    )


def _weights(named: dict[str, Evidence]) -> Table:
    rows: list[list[JsonValue]] = []
    for name, each in named.items():
        counts = each.by_label.clip(0).round().astype(int).T.tolist()
        for label, own, weight in zip(each.bins.names, counts, each.weights, strict=True):
            rows.append([name, label, *own, rounded(weight, 4)])
    columns = ["feature", "bin", "negatives", "positives", "weight_of_evidence"]
    return Table(title="Weights of evidence", columns=columns, rows=rows)
