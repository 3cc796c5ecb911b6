"""From SQL to a plan: the releases to pay for, and how the answer follows from them."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property

from sqlglot import exp

from epsiledger.analytics_backends.algebra.catalog import Catalog
from epsiledger.analytics_backends.algebra.expressions import (
    Call,
    Column,
    Expr,
    Literal,
    text,
    walk,
)
from epsiledger.analytics_backends.algebra.pruning import pruned
from epsiledger.analytics_backends.algebra.relations import Limit, Query, Relation, Scan
from epsiledger.analytics_backends.binder.parse import Node, parse, too_deep
from epsiledger.analytics_backends.binder.queries import bind
from epsiledger.analytics_backends.binder.typed_constants import interval_length
from epsiledger.analytics_backends.functions.literals import EPOCH
from epsiledger.analytics_backends.planner.canonical import (
    GRAINS,
    canonical_text,
    floor_to,
    grain_for,
    moving_times,
)
from epsiledger.analytics_backends.planner.labelled import Planning, Shared
from epsiledger.analytics_backends.planner.labels import label
from epsiledger.analytics_backends.planner.outer_keys import with_public_keys_inside
from epsiledger.analytics_backends.planner.shared_rows import label_limit
from epsiledger.analytics_backends.planner.simplify import simplified
from epsiledger.analytics_backends.releases.release import Release
from epsiledger.errors import QueryRefused

_TRIAL_VALUES = {
    "matches": text(""),
    "matches_any_case": text(""),
    "to_zone": EPOCH,
    "from_zone": EPOCH,
}


class ShowsRows(QueryRefused):
    """The result is still personal."""


@dataclass(frozen=True, eq=False)
class Plan:
    releases: tuple[Release, ...]  # in stages: each may use the noisy tables before it
    finish: Query  # over public rows and noisy tables only
    spans: Mapping[Column, tuple[Column, Column]]  # the ends of the outputs' intervals
    digest: str  # of the releases: plans that share it can share their noisy tables
    notes: tuple[str, ...]
    release_notes: tuple[str, ...]  # to be stored with the noisy tables
    valid_until: datetime | None = None  # if it reads the clock

    @property
    def selects_keys(self) -> bool:
        return any(release.keys.private for release in self.releases)

    @cached_property
    def scans(self) -> list[Scan]:
        return [part for part in self._source_parts() if isinstance(part, Scan)]

    @cached_property
    def trials(self) -> list[Expr]:
        """Calls whose constants a source could reject. It would do so only when a row reaches
        them, so each is tried on a public value before anything is charged."""
        exprs = [expr for part in self._source_parts() for expr in part.expressions]
        exprs += [measure.value for release in self.releases for measure in release.measures]
        calls = (part for expr in exprs for part in walk(expr) if isinstance(part, Call))
        return list(
            {
                replace(each, args=(_TRIAL_VALUES[each.function], each.args[1]))
                for each in calls
                if each.function in _TRIAL_VALUES
            }
        )

    def _source_parts(self) -> Iterator[Relation]:
        return (part for release in self.releases for part in release.rows.walk())


def plan_query(sql: str, catalog: Catalog, now: datetime, coarsest_grain: str = "day") -> Plan:
    """`now` is in UTC, without a zone."""
    try:
        return _plan(parse(sql), catalog, now, coarsest_grain)
    except RecursionError:
        raise too_deep() from None


def _plan(syntax: Node, catalog: Catalog, now: datetime, coarsest_grain: str) -> Plan:
    grain = _clock_grain(syntax, coarsest_grain)
    now = floor_to(now, GRAINS[grain])
    query, statement = bind(syntax, catalog, now)
    planning = Planning(catalog)
    if statement.reads_clock:
        planning.notes.append(f"The current time is taken as {now} UTC, to the {grain}.")

    shown = [*query.columns, *(key.column for key in query.order)]
    relation = with_public_keys_inside(pruned(simplified(query.relation), shown))
    result = label(_unlimited(relation), planning)
    if not isinstance(result, Shared):
        raise _shows_rows(query.columns)
    if isinstance(relation, Limit):
        result = label_limit(relation, result)

    spans = {column: ends for column in query.columns if (ends := result.spans.get(column))}
    finish = pruned(result.relation, [*shown, *(end for ends in spans.values() for end in ends)])
    releases = tuple(planning.releases.values())
    digest, release_notes = _identity(releases, coarsest_grain)
    notes = planning.notes + [
        f"Rows of {scan.table.name} that have no person are left out."
        for release in releases
        for scan in release.rows.walk()
        if isinstance(scan, Scan) and scan.table.policy.leaves_rows_out
    ]
    return Plan(
        releases,
        replace(query, relation=finish),
        spans,
        digest,
        tuple(dict.fromkeys(notes)),
        release_notes,
        now + GRAINS[grain] if statement.reads_clock else None,
    )


def _unlimited(relation: Relation) -> Relation:
    """A last LIMIT changes no label, and must not hide the better reason to refuse bare rows."""
    return relation.input if isinstance(relation, Limit) else relation


def _shows_rows(columns: Sequence[Column]) -> ShowsRows:
    labels = ", ".join(dict.fromkeys(column.label for column in columns[:4]))
    return ShowsRows(
        f"Each row of this result ({labels}) would come from one person.",
        "Aggregate across people with COUNT, SUM or AVG, grouped by something other than the "
        "person column.",
    )


def _clock_grain(syntax: Node, coarsest: str) -> str:
    lengths = [
        length for node in syntax.find_all(exp.Interval) if (length := interval_length(node))
    ]
    return grain_for(min(lengths, default=None), coarsest) or "minute"


def _identity(releases: Sequence[Release], coarsest_grain: str) -> tuple[str, tuple[str, ...]]:
    """A moving time range is read exactly, but known by its ends rounded down, so that a dashboard
    which asks again a few seconds later gets the same answer for free."""
    ends = {end for release in releases for end in moving_times(release)}
    moments = sorted({end.value for end in ends})
    span: timedelta | None = moments[-1] - moments[0] if len(moments) > 1 else None
    grain = grain_for(span, coarsest_grain if span else "hour") if moments else None
    snapped: dict[Expr, Expr] = {}
    notes: tuple[str, ...] = ()
    if grain:
        snapped = {end: Literal(f"~{floor_to(end.value, GRAINS[grain])}", end.type) for end in ends}
        notes = (
            f"This answer was read for the times {' and '.join(map(str, moments))}. It is reused "
            f"for ranges that are the same to the {grain}.",
        )
    texts = [canonical_text(release, snapped) for release in releases]
    return hashlib.sha256(repr((grain, texts)).encode()).hexdigest(), notes
