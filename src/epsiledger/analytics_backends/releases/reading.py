"""Read a release's exact sums from its source. They are private until `noising` is done."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from epsiledger.analytics_backends import limits, local
from epsiledger.analytics_backends.algebra.relations import Relation, Row, Shipped, Values
from epsiledger.analytics_backends.dialects.dialect import Dialect
from epsiledger.analytics_backends.dialects.writer import Writer
from epsiledger.analytics_backends.releases.measures import Kind, Measure
from epsiledger.analytics_backends.releases.release import Release
from epsiledger.analytics_backends.releases.scan import ScanWriter, Section
from epsiledger.analytics_backends.sources.source import Session
from epsiledger.mechanisms.noise import Noise
from epsiledger.mechanisms.quantiles import Ladder
from epsiledger.mechanisms.sums import Limits

_FINEST_STEP = 2**-26  # of a quantile's range


@dataclass(repr=False)
class ExactSums:
    public_keys: list[Sequence[Row]]
    ladders: dict[Measure, Ladder]
    # By the number of the tied measures: private keys, a public cell, a class and its sums.
    sums: dict[int, list[tuple[Row, int, Limits, Row]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    # By the number of the measure: how many people have each limit.
    people: dict[int, dict[float, int]] = field(default_factory=lambda: defaultdict(dict))
    key_weights: dict[Row, int] = field(default_factory=dict)


class _SourceWriter(Writer):
    def __init__(self, dialect: Dialect, tables: Sequence[local.NoisyTable]) -> None:
        super().__init__(dialect)
        self._tables = tables

    def relation(self, relation: Relation) -> str:
        if isinstance(relation, Shipped):
            most = limits.ROWS_SENT_TO_SOURCE
            rows = local.run(relation.local, relation.names, self._tables, most_rows=most)
            relation = Values(relation.names, rows)
        return super().relation(relation)


def _ladder(measure: Measure, noise: Noise) -> Ladder:
    finest = max((measure.ends[1] - measure.ends[0]) * _FINEST_STEP, 1e-100)
    return Ladder.for_noise(0.5 if measure.is_whole else finest, noise)


def read(
    release: Release, session: Session, earlier: Sequence[local.NoisyTable], noise: Noise
) -> ExactSums:
    """`earlier` holds the noisy tables of the releases before this one."""
    exact = ExactSums(
        [dimension.rows(earlier) for dimension in release.keys.public],
        {each: _ladder(each, noise) for each in release.measures if each.kind is Kind.QUANTILE},
    )
    writer = _SourceWriter(session.dialect, earlier)
    scan = ScanWriter(release, writer, noise.mechanism, exact.public_keys, exact.ladders)
    limits_at = 3 + len(release.keys.private)
    sums_at = limits_at + scan.width
    widths = [len(tied) for tied in release.tied]
    for row in session.fetch(scan.statement()):
        section, index, keys = row[0], row[1], row[3:limits_at]
        if section == Section.SUMS:
            class_limits = row[limits_at : limits_at + widths[index]]
            exact.sums[index].append((keys, row[2], class_limits, row[sums_at:]))
        elif section == Section.KEY_WEIGHTS:
            exact.key_weights[keys] = row[sums_at]
        elif row[limits_at]:
            exact.people[index][row[limits_at]] = row[sums_at]
    return exact
