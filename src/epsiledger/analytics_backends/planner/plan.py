"""From SQL to a plan: the releases to pay for, and how the answer follows from them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import cached_property

from epsiledger.analytics_backends import deadlines, limits
from epsiledger.analytics_backends.algebra.catalog import Catalog
from epsiledger.analytics_backends.algebra.expressions import (
    Column,
    Expr,
    Type,
    args_of,
    walk,
)
from epsiledger.analytics_backends.algebra.pruning import pruned
from epsiledger.analytics_backends.algebra.relations import (
    Aggregate,
    Limit,
    Query,
    Relation,
    Scan,
    Window,
    releases_in,
)
from epsiledger.analytics_backends.binder.parse import Node, check_dataset, parse, too_deep
from epsiledger.analytics_backends.binder.queries import bind
from epsiledger.analytics_backends.binder.typed_constants import shortest_interval
from epsiledger.analytics_backends.planner import dry_runs
from epsiledger.analytics_backends.planner.labelled import Planning, Shared
from epsiledger.analytics_backends.planner.labels import label
from epsiledger.analytics_backends.planner.outer_keys import with_public_keys_outside
from epsiledger.analytics_backends.planner.periods import Periods
from epsiledger.analytics_backends.planner.probes import probes_in
from epsiledger.analytics_backends.planner.shared_rows import label_limit
from epsiledger.analytics_backends.planner.simplify import simplified
from epsiledger.analytics_backends.planner.trials import trials_of
from epsiledger.analytics_backends.releases.moving_times import (
    GRAINS,
    compared_times,
    floor_to,
    grain_for,
)
from epsiledger.analytics_backends.releases.release import Release
from epsiledger.analytics_backends.releases.shapes import fingerprint
from epsiledger.errors import QueryRefused
from epsiledger.policy.periods import Period


class ShowsRows(QueryRefused):
    """The result is still personal."""


@dataclass(frozen=True, eq=False)
class Plan:
    releases: tuple[Release, ...]  # in stages: each may use the noisy tables before it
    finish: Query  # over public rows and noisy tables only
    spans: Mapping[Column, tuple[Column, Column]]  # the ends of the outputs' intervals
    notes: tuple[str, ...]
    valid_until: datetime | None = None  # if it depends on the clock
    periods: tuple[date, date] | None = None  # the first and last that it reads

    @cached_property
    def digest(self) -> str:
        return fingerprint([release.identity for release in self.releases])

    @cached_property
    def used(self) -> set[int]:
        """The releases that the answer rests on. A dashboard's plan has others too."""
        used = releases_in(self.finish.relation)
        for number in reversed(range(len(self.releases))):
            used.update(self.releases[number].stages if number in used else ())
        return used

    @property
    def wanted(self) -> list[Column]:
        """The outputs, and then the ends of their intervals."""
        return [*self.finish.columns, *(end for ends in self.spans.values() for end in ends)]

    @property
    def selects_keys(self) -> bool:
        return any(release.keys.private for release in self.releases)

    @cached_property
    def scans(self) -> list[Scan]:
        return [part for part in self._source_parts() if isinstance(part, Scan)]

    @cached_property
    def reads(self) -> dict[str, list[str]]:
        """The columns of each table that feed it."""
        public = (part for part in self.finish.relation.walk() if isinstance(part, Scan))
        found: dict[str, set[str]] = {}
        for scan in (*self.scans, *public):
            found.setdefault(scan.table.name, set()).update(c.name for c in scan.reads.values())
        return {table: sorted(columns) for table, columns in sorted(found.items())}

    @cached_property
    def trials(self) -> list[Expr]:
        exprs = [expr for part in self._source_parts() for expr in part.expressions]
        exprs += [measure.value for release in self.releases for measure in release.measures]
        return trials_of(exprs)

    def _source_parts(self) -> Iterator[Relation]:
        return (part for release in self.releases for part in release.rows.walk())


@dataclass(frozen=True)
class Setting:
    """All that a plan depends on, besides its SQL and the time."""

    catalog: Catalog
    coarsest_grain: str = "day"
    period: Period | None = None  # if the unit of privacy is a person's period
    dataset: str | None = None  # its name, where a query could have meant another


def plan_query(sql: str, setting: Setting, now: datetime, beside: Sequence[str] = ()) -> Plan:
    """`now` is in UTC, without a zone. The plan also makes the releases of the queries `beside`."""
    planning = Planning(setting.catalog, setting.coarsest_grain, now)
    periods = Periods(setting.period, now) if setting.period else None
    try:
        with deadlines.within(limits.PLANNING_SECONDS):
            plans = [_plan(_parsed(each, setting), planning, periods) for each in (*beside, sql)]
            if dry_runs.is_worth_trying(planning.releases, planning.most_shared_rows, sql):
                dry_runs.run_without_people(plans[-1].releases, plans[-1].finish, plans[-1].wanted)
    except RecursionError:
        raise too_deep() from None
    ends = [plan.valid_until for plan in plans] + [periods.valid_until if periods else None]
    return replace(
        plans[-1],
        valid_until=min(filter(None, ends), default=None),
        periods=periods.read if periods else None,
    )


def _parsed(sql: str, setting: Setting) -> Node:
    syntax = parse(sql)
    if setting.dataset:
        check_dataset(syntax, setting.dataset)
    return syntax


def _plan(syntax: Node, planning: Planning, periods: Periods | None) -> Plan:
    grain = grain_for(shortest_interval(syntax), planning.coarsest_grain) or "minute"
    now = floor_to(planning.now, grain)
    query, statement = bind(syntax, planning.catalog, now)
    planning.notes = []
    if statement.reads_clock:
        planning.notes.append(f"The current time is taken as {now} UTC, to the {grain}.")

    shown = [*query.columns, *(key.column for key in query.order)]
    relation = simplified(query.relation)
    relation = periods.confined(relation) if periods else relation
    relation = with_public_keys_outside(pruned(relation, shown))
    planning.probes, planning.times = probes_in(relation), compared_times(relation)
    result = label(_unlimited(relation), planning)
    if not isinstance(result, Shared):
        raise _shows_rows(query.columns)
    if isinstance(relation, Limit):
        result = label_limit(relation, result)

    spans = {column: ends for column in query.columns if (ends := result.spans.get(column))}
    finish = pruned(result.relation, [*shown, *(end for ends in spans.values() for end in ends)])
    on_people = _notes_on_people(relation) if releases_in(finish) else ()
    return Plan(
        tuple(planning.releases),
        replace(query, relation=finish),
        spans,
        tuple(dict.fromkeys([*planning.notes, *on_people])),
        now + GRAINS[grain] if statement.reads_clock else None,
    )


def _notes_on_people(relation: Relation) -> Iterator[str]:
    for part in relation.walk():
        if isinstance(part, Scan) and part.table.policy.leaves_rows_out:
            yield f"Rows of {part.table.name} that have no person are left out."
        steps = [step for expr in part.expressions for step in walk(expr)]
        for ordered in _ordered_in(part, steps):
            if isinstance(ordered, Column) and ordered.identifies and ordered.type is Type.TEXT:
                yield f"{ordered.label} is text, in whose order 10 comes before 9."
        for parsed in (arg for step in steps for arg in args_of(step, "parse_integer")):
            if isinstance(parsed, Column) and parsed.identifies:
                yield (
                    f"{parsed.label} is text. As a number it is NULL, unless it is a whole one of "
                    "at most 18 digits."
                )


def _ordered_in(part: Relation, steps: Sequence[Expr]) -> Iterator[Expr]:
    yield from (arg for step in steps for arg in args_of(step, "lt", "le"))
    if isinstance(part, Window | Limit):  # within a partition, its own keys never differ
        yield from (key.column for key in part.order if key.column not in part.partition)
    if isinstance(part, Window | Aggregate):
        reductions = part.reductions.values()
        yield from (each.args[0] for each in reductions if each.function in ("min", "max"))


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
