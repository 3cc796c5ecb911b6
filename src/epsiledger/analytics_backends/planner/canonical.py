"""One text for each release, whatever the spelling, aliases and later steps of its query."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime, timedelta

from epsiledger.analytics_backends.algebra.expressions import TRUE, Expr, Literal, args_of, walk
from epsiledger.analytics_backends.algebra.relations import Relation, Released, Shipped
from epsiledger.analytics_backends.dialects.duckdb import DUCKDB
from epsiledger.analytics_backends.dialects.writer import Writer
from epsiledger.analytics_backends.releases.release import Release

GRAINS = {
    "day": timedelta(days=1),
    "hour": timedelta(hours=1),
    "ten minutes": timedelta(minutes=10),
    "minute": timedelta(minutes=1),
}
_GRAINS_IN_A_RANGE = 6


class _CanonicalWriter(Writer):
    def __init__(self, snapped: Mapping[Expr, Expr]) -> None:
        super().__init__(DUCKDB)
        self._snapped = snapped

    def expression(self, expr: Expr) -> str:
        return super().expression(self._snapped.get(expr, expr))

    def relation(self, relation: Relation) -> str:
        if isinstance(relation, Released):
            return f"RELEASE {relation.number} ({', '.join(map(self.name, relation.names))})"
        if isinstance(relation, Shipped):
            return self.select(relation.local, relation.names)
        return super().relation(relation)


def canonical_text(release: Release, snapped: Mapping[Expr, Expr] | None = None) -> str:
    writer = _CanonicalWriter(snapped or {})
    rows = writer.select(release.rows, (release.person, *release.keys.columns))
    measures = [
        (writer.expression(each.value), replace(each, value=TRUE, label=""))
        for each in release.measures
    ]
    tied = [[release.measures.index(each) for each in group] for group in release.tied]
    return repr((rows, len(release.keys.private), measures, tied))


def floor_to(moment: datetime, grain: timedelta) -> datetime:
    return moment - (moment - datetime.min) % grain


def moving_times(release: Release) -> Iterator[Literal]:
    """Ends of time ranges that were read off a clock, as a dashboard's are: they have seconds,
    and are not the last second of an hour."""
    compared = (
        side
        for relation in release.rows.walk()
        for expr in relation.expressions
        for part in walk(expr)
        for side in args_of(part, "lt", "le")
    )
    for side in compared:
        if isinstance(side, Literal) and isinstance(moment := side.value, datetime):
            has_seconds = moment.second or moment.microsecond
            if has_seconds and (moment.minute, moment.second) != (59, 59):
                yield side


def grain_for(span: timedelta | None, coarsest: str) -> str | None:
    """The coarsest grain that still cuts a range of this length into several parts."""
    names = list(GRAINS)[list(GRAINS).index(coarsest) :]
    fitting = (n for n in names if span is None or GRAINS[n] * _GRAINS_IN_A_RANGE <= span)
    return next(fitting, None)
