"""Read a release's exact sums from its source. They are private until `noising` is done."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import groupby
from operator import call, itemgetter

from epsiledger.analytics_backends import limits, local
from epsiledger.analytics_backends.algebra.expressions import column_for
from epsiledger.analytics_backends.algebra.relations import Extend, Relation, Row, Shipped, Values
from epsiledger.analytics_backends.dialects.dialect import Dialect
from epsiledger.analytics_backends.dialects.portable import PortableDialect
from epsiledger.analytics_backends.dialects.portable_writer import PortableWriter
from epsiledger.analytics_backends.dialects.writer import Writer
from epsiledger.analytics_backends.releases.measures import Kind, Measure
from epsiledger.analytics_backends.releases.pieces import storable
from epsiledger.analytics_backends.releases.purchases import Purchase
from epsiledger.analytics_backends.releases.release import Release
from epsiledger.analytics_backends.releases.scan import ScanWriter, Section
from epsiledger.analytics_backends.releases.single_pass import SinglePassWriter
from epsiledger.analytics_backends.sources.source import Session
from epsiledger.analytics_backends.sources.statement_sizes import check_room_for_erased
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
    people: dict[int, Counter[float]] = field(default_factory=lambda: defaultdict(Counter))
    key_weights: Counter[Row] = field(default_factory=Counter)


class _SourceWriter(Writer):
    def __init__(self, dialect: Dialect, tables: Sequence[local.NoisyTable] | None) -> None:
        """Without `tables`, no rows are sent."""
        super().__init__(dialect)
        self._tables = tables

    def relation(self, relation: Relation) -> str:
        if isinstance(relation, Shipped):
            relation = Values(relation.names, self._rows(relation))
        return super().relation(relation)

    def _rows(self, shipped: Shipped) -> Sequence[Row]:
        if self._tables is None:
            return []
        most = limits.ROWS_SENT_TO_SOURCE
        return local.run(shipped.local, shipped.names, self._tables, most_rows=most)


class _PortableSourceWriter(_SourceWriter, PortableWriter):
    pass


def writer_for(dialect: Dialect, tables: Sequence[local.NoisyTable] | None) -> Writer:
    kind = _PortableSourceWriter if isinstance(dialect, PortableDialect) else _SourceWriter
    return kind(dialect, tables)


def check_runnable(releases: Sequence[Release], session: Session) -> None:
    """Refuse what this engine cannot do, without reading a row. DuckDB and PostgreSQL do it all."""
    if isinstance(session.dialect, PortableDialect):
        for release in releases:
            values = {column_for(each.value): each.value for each in release.measures}
            writer_for(session.dialect, None).relation(Extend(release.rows, values))
            by_value = sum(each.kind in (Kind.QUANTILE, Kind.DISTINCT) for each in release.measures)
            check_room_for_erased(release.rows, session, readings=1 + by_value)


def _ladder(measure: Measure, noise: Noise) -> Ladder:
    finest = max((measure.ends[1] - measure.ends[0]) * _FINEST_STEP, 1e-100)
    return Ladder.for_noise(0.5 if measure.is_whole else finest, noise)


def read(purchase: Purchase, session: Session, earlier: Sequence[local.NoisyTable]) -> ExactSums:
    """`earlier` holds the noisy tables of the releases before this one."""
    release = purchase.release
    ladders = {
        part.measures[0]: _ladder(part.measures[0], Noise(purchase.mechanism, part.strength))
        for part in purchase.parts
        if part.measures[0].kind is Kind.QUANTILE
    }
    exact = ExactSums(release.keys.public_rows(earlier), ladders)
    writer = writer_for(session.dialect, earlier)
    kind = SinglePassWriter if isinstance(writer, PortableWriter) else ScanWriter
    scan = kind(purchase, writer, exact.public_keys, exact.ladders)
    stored_as = cache(lambda keys: storable([keys])[0])
    limit_of = {measure: cache(partial(scan.limit_of, measure)) for measure in release.measures}
    limits_by_index = [
        cache(partial(_limits, [limit_of[m] for m in tied])) for tied in release.tied
    ]
    keys, classes, sums = scan.layout
    rows = session.fetch(*scan.statements(session))
    for (section, index), part in groupby(rows, itemgetter(0, 1)):
        if section == Section.SUMS:
            limits_of = limits_by_index[index]
            exact.sums[index] += [
                (stored_as(row[keys]), row[2], limits_of(row[classes]), row[sums]) for row in part
            ]
        elif section == Section.KEY_WEIGHTS:
            for row in part:
                exact.key_weights[stored_as(row[keys])] += row[sums][0]
        else:
            own_limit = limit_of[release.measures[index]]
            for row in part:
                if limit := own_limit(row[classes][0]):
                    exact.people[index][limit] += row[sums][0]
    for index in range(len(release.tied)):
        exact.sums[index] = exact.sums[scan.read_as(index)]
    return exact


def _limits(limit_of: Sequence[Callable[[int | None], float]], classes: Row) -> Limits:
    return tuple(map(call, limit_of, classes))
