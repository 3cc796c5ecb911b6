"""Cut an aggregate across people out of the query, as a release."""

from dataclasses import replace

from epsiledger.analytics_backends import limits
from epsiledger.analytics_backends.algebra.expressions import (
    TRUE,
    Column,
    Expr,
    Literal,
    real,
    reveals_person,
)
from epsiledger.analytics_backends.algebra.relations import (
    Aggregate,
    Limit,
    Relation,
    Released,
    SortKey,
    filtered,
)
from epsiledger.analytics_backends.functions.primitives import (
    all_of,
    any_of,
    boolean,
    double,
    is_known,
)
from epsiledger.analytics_backends.inference.facts import Facts
from epsiledger.analytics_backends.planner.canonical import canonical_text
from epsiledger.analytics_backends.planner.labelled import Personal, Planning, Shared
from epsiledger.analytics_backends.planner.shared_rows import label_extend
from epsiledger.analytics_backends.planner.simplify import is_whole_table
from epsiledger.analytics_backends.releases.keys import Keys, crossed, plan_keys
from epsiledger.analytics_backends.releases.measures import Kind, Measures
from epsiledger.analytics_backends.releases.release import Release
from epsiledger.errors import QueryRefused, TooLarge

_DOUBT_IN_MARGINS = 2.5  # half-widths of a 95% interval
_SMALLEST_SHARE = 2**-14  # of the largest row, below which a sum is taken for empty


def label_release(aggregate: Aggregate, below: Personal, planning: Planning) -> Shared:
    _refuse_unsafe_keys(aggregate)
    keys = plan_keys(aggregate.keys, below.facts)
    measures = Measures(below.facts, is_grouped=bool(aggregate.keys))
    definitions = _policy_bounds(aggregate, below.facts, planning)
    for column, reduction in aggregate.reductions.items():
        if column not in definitions:
            definitions[column] = measures.expression(column, reduction)
    planning.notes += measures.notes

    relation: Relation
    if measures.noisy or keys.private:
        tied = tuple(map(tuple, measures.tied))
        release = Release(below.relation, below.person, below.rows, keys, measures.noisy, tied)
        relation = Released(_number(release, planning), release.columns)
        planning.notes += [
            f"Every listed value of {_labels(each.keys)} has a row, with people or without. "
            "NULL and unlisted values share the row whose key is NULL."
            for each in keys.public
            if each.has_strays
        ]
    else:
        relation = _listed_keys(keys, planning)
    is_sized = not keys.private and all(each.known_rows is not None for each in keys.public)
    released = Shared(
        relation=relation,
        facts=below.facts.of_columns(aggregate.keys, nullable=True),
        rows=keys.public_cells if is_sized else limits.CELLS,
        unique=frozenset([frozenset(aggregate.keys)]),
        is_released=any(isinstance(part, Released) for part in relation.walk()),
        is_occupied=_is_occupied(keys, measures),
        spans={each.value: (each.low, each.high) for each in measures.noisy.values()},
    )
    return label_extend(definitions, replace(released, facts=replace(released.facts, origins={})))


def _is_occupied(keys: Keys, measures: Measures) -> Expr:
    """A listed key is presumed to have rows, unless the noise is too small to hide even one. The
    row for NULL and unlisted keys is presumed to have none, unless it stands out from the noise."""
    if not keys.public or not measures.noisy:
        return TRUE
    could_be, stands_out = [], []
    for measure, noisy in measures.noisy.items():
        if measure.kind is Kind.QUANTILE:
            return any_of([all_of(map(is_known, keys.columns)), is_known(noisy.value)])
        size, doubt = noisy.size, noisy.doubt(_DOUBT_IN_MARGINS)
        stands_out.append(boolean("lt", doubt, size))
        least_row = 0.5 if measure.is_count else measure.unit * measure.largest * _SMALLEST_SHARE
        could_be.append(boolean("lt", real(least_row), double("add", size, doubt)))
    is_listed = all_of(any_of(map(is_known, each.keys)) for each in keys.public)
    return all_of([any_of(could_be), any_of([is_listed, *stands_out])])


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


def _number(release: Release, planning: Planning) -> int:
    """Its place among the stages. One that the query names twice is made once."""
    text = canonical_text(release)
    planning.releases.setdefault(text, release)
    if len(planning.releases) > limits.RELEASES or len(release.noisy) > limits.MEASURES:
        raise TooLarge(
            f"The query has over {limits.RELEASES} aggregations across people, or over "
            f"{limits.MEASURES} counts and sums in one.",
            "Split it.",
        )
    return list(planning.releases).index(text)


def _policy_bounds(aggregate: Aggregate, facts: Facts, planning: Planning) -> dict[Column, Expr]:
    """MIN and MAX of a whole column, as a BI tool asks for them to draw a slider."""
    found: dict[Column, Expr] = {}
    if aggregate.keys or not is_whole_table(aggregate.input):
        return found
    for column, reduction in aggregate.reductions.items():
        domain = facts.domain(reduction.args[0])
        if reduction.function in ("min", "max") and domain.is_bounded:
            end = domain.low if reduction.function == "min" else domain.high
            found[column] = Literal(end, column.type, column.scale)
            planning.notes.append(f"{column.label} is the policy's bound, not a value in the data.")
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
