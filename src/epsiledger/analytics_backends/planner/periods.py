"""Where a person's day, week or month is the unit: which of them a query reads.

They follow from the filters on each table's time, and are then enforced by another.
"""

from datetime import UTC, date, datetime, time

from epsiledger.analytics_backends import limits
from epsiledger.analytics_backends.algebra.expressions import TRUE, Expr, Literal, Type
from epsiledger.analytics_backends.algebra.relations import Filter, Relation, Scan
from epsiledger.analytics_backends.functions.casts import cast
from epsiledger.analytics_backends.functions.primitives import all_of, boolean
from epsiledger.analytics_backends.inference.facts import Facts
from epsiledger.errors import TooLarge
from epsiledger.policy.periods import Period, next_period_start, period_start, period_starts


class Periods:
    def __init__(self, period: Period, now: datetime) -> None:
        self._period, self._now = period, now
        self.read: tuple[date, date] | None = None  # the starts of the first and the last

    @property
    def valid_until(self) -> datetime:
        return next_period_start(self._period, _in_utc(self._now)).replace(tzinfo=None)

    def confined(self, relation: Relation) -> Relation:
        scan, condition = (
            (relation.input, relation.condition)
            if isinstance(relation, Filter)
            else (relation, TRUE)
        )
        if not isinstance(scan, Scan):
            return relation.map_inputs(self.confined)
        if not scan.table.policy.time:
            return relation
        return Filter(scan, all_of([condition, self._confinement(scan, condition)]))

    def _confinement(self, scan: Scan, condition: Expr) -> Expr:
        read = scan.table.column(scan.table.policy.time or "")
        column = next(column for column, each in scan.reads.items() if each is read)
        asked = Facts({column: read.domain}).given(condition).domain(column)
        low, high = map(_in_utc, (asked.low or read.domain.low, asked.high or read.domain.low))
        first = period_start(self._period, min(low, _in_utc(self._now)))
        last = period_start(self._period, min(high, _in_utc(self._now)))
        ends = [first.date(), last.date(), *(self.read or ())]
        self.read = min(ends), max(ends)
        if len(period_starts(self._period, *self.read)) > limits.PERIODS:
            raise TooLarge(
                f"The query reads over {limits.PERIODS} {self._period}s, each with its own budget.",
                f"Filter on {read.name}.",
            )
        start, end = (
            cast(Literal(moment.replace(tzinfo=None), Type.TIMESTAMP), column.type)
            for moment in (first, next_period_start(self._period, last))
        )
        return all_of([boolean("le", start, column), boolean("lt", column, end)])


def _in_utc(moment: date) -> datetime:
    exact = moment if isinstance(moment, datetime) else datetime.combine(moment, time())
    return exact.replace(tzinfo=UTC)
