"""Cut an aggregate across people out of the query, as a release."""

from dataclasses import replace

from epsiledger.analytics_backends import limits
from epsiledger.analytics_backends.algebra.expressions import (
    TRUE,
    Column,
    Expr,
    Literal,
    args_of,
    real,
    reveals_person,
    walk,
)
from epsiledger.analytics_backends.algebra.relations import (
    Aggregate,
    Limit,
    Relation,
    Released,
    SortKey,
    filtered,
    releases_in,
)
from epsiledger.analytics_backends.functions.primitives import (
    all_of,
    any_of,
    boolean,
    double,
    is_known,
)
from epsiledger.analytics_backends.inference.facts import Facts
from epsiledger.analytics_backends.planner.labelled import Personal, Planning, Shared
from epsiledger.analytics_backends.planner.ratios import with_ratios
from epsiledger.analytics_backends.planner.shared_rows import label_extend
from epsiledger.analytics_backends.planner.simplify import is_whole_table
from epsiledger.analytics_backends.releases.keys import Keys, crossed, plan_keys
from epsiledger.analytics_backends.releases.measures import Kind, Measures
from epsiledger.analytics_backends.releases.release import Release
from epsiledger.analytics_backends.releases.shapes import Shape
from epsiledger.errors import QueryRefused, TooLarge

_DOUBT_IN_MARGINS = 2.5  # half-widths of a 95% interval


def label_release(aggregate: Aggregate, below: Personal, planning: Planning) -> Shared:
    _refuse_unsafe_keys(aggregate)
    keys = plan_keys(aggregate.keys, below.facts)
    measures = Measures(below.facts, is_grouped=bool(aggregate.keys))
    is_probe = aggregate in planning.probes
    definitions = _policy_bounds(aggregate, below.facts, planning) if is_probe else {}
    for column, reduction in aggregate.reductions.items():
        if column not in definitions:
            definitions[column] = measures.expression(column, reduction)
    has_people: Expr = TRUE
    if keys.public and not (aggregate.reductions or is_probe):
        has_people = measures.has_people(f"DISTINCT {_labels(aggregate.keys)}")
    planning.notes += measures.notes

    relation: Relation
    if measures.noisy or keys.private:
        tied = tuple(map(tuple, measures.tied))
        shape = Shape(aggregate.input, planning.coarsest_grain, planning.now, planning.times)
        release = Release(
            below.relation, below.person, below.rows, keys, measures.noisy, tied, shape, below.facts
        )
        relation = _released(release, planning)
        planning.notes += [
            f"Every value of {_labels(each.keys)} that the policy allows has a row, with people "
            "or without. NULL and unlisted values share the row whose key is NULL."
            for each in keys.public
            if each.has_strays
        ]
    else:
        relation = _listed_keys(keys, planning)
    released = Shared(
        relation=filtered(relation, has_people),
        facts=below.facts.of_columns(aggregate.keys, nullable=True),
        rows=keys.public_cells if keys.is_sized else limits.CELLS,
        unique=frozenset([frozenset(aggregate.keys)]),
        is_released=bool(releases_in(relation)),
        is_occupied=_is_occupied(keys, measures),
        spans={each.value: (each.low, each.high) for each in measures.noisy.values()},
    )
    released = replace(released, facts=replace(released.facts, origins={}))
    return label_extend(definitions, with_ratios(measures.ratios, released))


def _is_occupied(keys: Keys, measures: Measures) -> Expr:
    """A listed key is presumed to have rows, unless a count of all its rows or people is surely 0.
    The row for NULL and unlisted keys is presumed to have none, unless it stands out."""
    if not keys.public or not measures.noisy:
        return TRUE
    stands_out, could_be = [], []
    for measure, noisy in measures.noisy.items():
        size, doubt = noisy.size, noisy.doubt(_DOUBT_IN_MARGINS)
        is_quantile = measure.kind is Kind.QUANTILE
        stands_out.append(is_known(noisy.value) if is_quantile else boolean("lt", doubt, size))
        if measures.counts_every_row(measure):
            could_be.append(boolean("lt", real(0.5), double("add", size, doubt)))
    is_listed = all_of(any_of(map(is_known, each.keys)) for each in keys.public)
    return all_of([*could_be[:1], any_of([is_listed, *stands_out])])


def _labels(keys: tuple[Column, ...]) -> str:
    return ", ".join(dict.fromkeys(key.label for key in keys))


def _refuse_unsafe_keys(aggregate: Aggregate) -> None:
    if aggregate.for_lookup:
        raise QueryRefused(
            "IN, EXISTS, INTERSECT and EXCEPT over private rows must match on the person column: "
            "otherwise one person's row could decide for everyone.",
            "Add an equality of the person columns, or select from an aggregated result, as in "
            "IN (SELECT x FROM t GROUP BY x HAVING COUNT(*) > 100).",
        )
    for key in filter(reveals_person, aggregate.keys):
        raise QueryRefused(
            f"A group key is computed from `{key.label}`, which identifies a person.",
            "Group by something that many people share.",
        )


def _released(release: Release, planning: Planning) -> Released:
    """One that an earlier stage covers is not made again."""
    for number, earlier in enumerate(planning.releases):
        if earlier.covers(release):
            return Released(number, release.columns_within(earlier))
    planning.releases.append(release)
    if len(planning.releases) > limits.RELEASES or len(release.noisy) > limits.MEASURES:
        raise TooLarge(
            f"The query has over {limits.RELEASES} aggregations across people, or over "
            f"{limits.MEASURES} counts and sums in one.",
            "Split it.",
        )
    return Released(len(planning.releases) - 1, release.columns_within(release))


def _policy_bounds(aggregate: Aggregate, facts: Facts, planning: Planning) -> dict[Column, Expr]:
    """MIN and MAX of a whole column, as a BI tool asks for them to draw a slider."""
    found: dict[Column, Expr] = {}
    for column, reduction in aggregate.reductions.items():
        value = facts.in_full(reduction.args[0])
        domain, is_filtered = facts.domain(value), any(args_of(e, "case") for e in walk(value))
        if reduction.function in ("min", "max") and domain.is_bounded and not is_filtered:
            end = domain.low if reduction.function == "min" else domain.high
            found[column] = Literal(end, column.type, column.scale)
    if (
        aggregate.keys
        or not is_whole_table(aggregate.input)
        or len(found) < len(aggregate.reductions)
    ):
        return {}
    planning.notes += [f"{c.label} is the policy's bound, not a value in the data." for c in found]
    return found


def _listed_keys(keys: Keys, planning: Planning) -> Relation:
    """Keys alone need no private row."""
    if not keys.public:
        return crossed([])
    planning.notes.append(
        f"The values of {_labels(keys.columns)} come from the policy, public tables or the query. "
        "They are listed whether or not any private row has them."
    )
    listed = crossed(filtered(d.relation, any_of(map(is_known, d.keys))) for d in keys.public)
    return Limit(listed, tuple(map(SortKey, keys.columns)), None)
