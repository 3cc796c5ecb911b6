"""The terms of a vertical job: those of matching people, and then its own."""

from collections.abc import Iterator, Mapping, Sequence

from epsiledger.mechanisms.costs import Price
from epsiledger.texts import listed
from epsiledger.workflows.psi.alignment import alignment_terms
from epsiledger.workflows.settings import Setting
from epsiledger.workflows.terms import Terms
from epsiledger.workflows.vertical.designs import Design
from epsiledger.workflows.vertical.specs import VerticalSpec

_KNOWN_MEMBERS = (
    "The price is for adding or removing a person's whole joined row. The parties know who is "
    "shared, so from them the noise hides only what is in a row. Changing that is a removal and an "
    "addition, which can take about twice the epsilon."
)


def vertical_terms(
    design: Design,
    setting: Setting,
    price: Price | None,
    *,
    summary: str,
    learns: Mapping[str, str],
    released: str | None = None,
    disclosures: Sequence[str] = (),
    assumptions: Sequence[str] = (),
    traffic: int | None = None,
    figures: Mapping[str, float] | None = None,
) -> Terms:
    """`released` is by default a model's report. An exact job's is listed as a disclosure."""
    matching = alignment_terms(setting, design.sql)
    if released is None:
        measures = ["AUC", "KS", *["the scores' stability index"] * bool(design.period)]
        released = (
            f"The held-out people's {listed(measures)}, with their curves, and each feature's "
            f"importance, all {'with' if price else 'without'} noise. Each party keeps its own "
            "part of the model."
        )
    assumptions = (*assumptions, *_who_counts(design, setting))
    source = design.spec.features_from
    if price:
        assumptions = (*assumptions, _KNOWN_MEMBERS)
    if source and not _holds_out_alike(design.spec, setting.earlier[source].spec):
        seen = "The features were chosen with other people held out, which flatters the measures."
        assumptions = (*assumptions, seen)
    if price and source and not setting.earlier[source].terms.price:
        chosen = "The features were chosen by an exact job. That choice is outside the guarantee."
        assumptions = (*assumptions, chosen)
    return Terms(
        price=price,
        summary=summary,
        released=released,
        learns={party: f"{text} {learns[party]}" for party, text in matching.learns.items()},
        disclosures=(*matching.disclosures, *disclosures, *[released] * (price is None)),
        assumptions=(*matching.assumptions, *assumptions),
        bytes=matching.bytes and traffic and matching.bytes + traffic,
        figures=dict(figures or {}),
    )


def _who_counts(design: Design, setting: Setting) -> Iterator[str]:
    negative, positive = design.label.values or ()
    yield (
        f"`{design.spec.label}` is {negative} or {positive}, and {positive} is predicted. A row "
        "with NULL or any other value is left out."
    )
    plans = {party: setting.rows_plan(party, sql) for party, sql in design.sql.items()}
    if several := [party for party, plan in plans.items() if plan.rows_a_person > 1]:
        yield (
            f"If a person has several rows at {listed(several)}, one is drawn to stand for them. "
            "GROUP BY on the person column would combine them."
        )


def _holds_out_alike(spec: VerticalSpec, earlier: Mapping[str, object]) -> bool:
    return all(
        getattr(spec, name) == earlier.get(name, VerticalSpec.model_fields[name].default)
        for name in ("held_out", "split_key", "ignore_case")
    )
