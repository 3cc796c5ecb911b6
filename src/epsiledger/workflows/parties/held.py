"""A party's own dataset, during one job."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.format import open_memmap
from numpy.typing import NDArray

from epsiledger.analytics_backends.algebra.catalog import People
from epsiledger.analytics_backends.algebra.relations import Aggregate
from epsiledger.analytics_backends.planner.erased import without
from epsiledger.analytics_backends.planner.own_rows import RowsPlan, plan_rows
from epsiledger.analytics_backends.planner.plan import Plan
from epsiledger.analytics_backends.releases.reading import writer_for
from epsiledger.analytics_backends.running import rehearse
from epsiledger.analytics_backends.sources.matching import match_dataset
from epsiledger.analytics_backends.sources.source import Session, Source
from epsiledger.errors import JobFailed
from epsiledger.policy.datasets import Dataset
from epsiledger.workflows.parties.files import OwnArray


@dataclass(frozen=True, repr=False)
class Rows:
    """Private. Nobody has more of them than `plan.rows_a_person`, and they come in no order."""

    plan: RowsPlan
    people: tuple[Any, ...]  # whose each row is
    columns: Mapping[str, Sequence[Any]]  # as stored: a value may break the policy's bounds

    def __len__(self) -> int:
        return len(self.people)

    @cached_property
    def person_numbers(self) -> NDArray[np.intp]:
        """For each row, its person as a number from 0."""
        numbers: dict[Any, int] = {}
        return np.array([numbers.setdefault(each, len(numbers)) for each in self.people], np.intp)

    def numbers(self, column: str) -> NDArray[np.float64]:
        """Clamped to its bounds, and NaN for NULL. A boolean is 0 or 1."""
        values = np.array(self.columns[column], dtype=np.float64)
        return np.clip(values, *self.plan.bounds(column))


@dataclass(frozen=True)
class Erased:
    """Whom a job's erasures name, as this party was told."""

    before: People | None = None  # by requests that the job does not serve
    served: People | None = None  # by those that it serves, if its kind `reads_erased`

    @property
    def everyone(self) -> People | None:
        if self.before and self.served:
            is_everyone = self.before.is_everyone or self.served.is_everyone
            return People(self.before.ids | self.served.ids, is_everyone)
        return self.before or self.served


class Layout(NamedTuple):
    """Of one item of an array. How many there are is as private as a count of rows."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, array: NDArray[Any]) -> "Layout":
        return cls(array.shape[1:], array.dtype)


class Held:
    """It gives no row until the job's charge has been checked. Whatever is planned on its
    `catalog` leaves erased people out."""

    def __init__(
        self,
        dataset: Dataset,
        source: Source,
        arrays: Mapping[str, OwnArray],
        now: datetime,
        erased: Erased | None = None,
    ) -> None:
        self.dataset, self.now, self._erased = dataset, now, erased or Erased()
        self.catalog = without(match_dataset(dataset, source)[0], self._erased.everyone)
        self.array_names = frozenset(arrays)
        self._source, self._arrays, self._is_paid_for = source, arrays, False

    def unlock(self) -> None:
        self._is_paid_for = True

    def _check_paid_for(self) -> None:
        if not self._is_paid_for:
            raise RuntimeError("no row may be read before the charge")

    @contextmanager
    def session(self) -> Iterator[Session]:
        self._check_paid_for()
        with self._source.session() as session:
            yield session

    def rehearse(self, plan: Plan | RowsPlan) -> None:
        """Refuse what the source cannot run. It reads no row, so it may come before the charge."""
        with self._source.session() as session:
            rehearse(plan, session)

    def rows_plan(self, sql: str) -> RowsPlan:
        self.rehearse(plan := plan_rows(sql, self.catalog, self.now))
        return plan

    def rows(self, sql: str) -> Rows:
        return self._read(self.rows_plan(sql))

    def people(self, sql: str) -> tuple[Any, ...]:
        """Whose the rows are, each once."""
        plan = self.rows_plan(sql)
        return self._read(
            replace(plan, relation=Aggregate(plan.relation, (plan.person,), {}), columns={})
        ).people

    def erased_rows(self, sql: str) -> Rows:
        """Those of the people whom the job is to forget, for a kind that `reads_erased`. They are
        as private as any: nothing may show whether there are some. There are none where the party
        held nobody of them, or has already deleted them from its source."""
        catalog = without(self.catalog, self._erased.before, self._erased.served or People())
        return self._read(plan_rows(sql, catalog, self.now))

    @property
    def erased_ids(self) -> frozenset[str]:
        """Of the people whom the job is to forget, as typed, whether or not they have rows."""
        return self._erased.served.ids if self._erased.served else frozenset()

    def _read(self, plan: RowsPlan) -> Rows:
        wanted = [plan.person, *plan.columns.values()]
        with self.session() as session:
            sql = writer_for(session.dialect, ()).select(plan.relation, wanted)
            people, *columns = session.fetch_columns(sql, len(wanted))
        return Rows(plan, tuple(people), dict(zip(plan.columns, columns, strict=True)))

    def array(self, name: str, plan: RowsPlan, column: str) -> NDArray[Any]:
        """Such as images, to which the plan's column points by number. It is mapped, not loaded."""
        self._check_paid_for()
        self.check_points_into(name, plan, column)
        return self._mapped(name)

    def check_points_into(self, name: str, plan: RowsPlan, column: str) -> None:
        """By any other numbers, everyone's rows could point at one person's item, which would then
        count far beyond the clip."""
        own = self._arrays[name]
        sources = (
            (scan.table.name, read.name)
            for scan in plan.scans
            if (read := scan.reads.get(plan.columns[column]))
        )
        if (own.table, own.column) not in sources:
            raise JobFailed(
                f"The items of `{name}` are numbered by `{own.column}` in `{own.table}`, and the "
                f"SQL's `{column}` is something else.",
                "Select that column as it is.",
            )

    def layout(self, name: str) -> Layout:
        """It reads no item of the array, so it may come before the charge."""
        return Layout.of(self._mapped(name))

    def _mapped(self, name: str) -> NDArray[Any]:
        try:
            array: NDArray[Any] = open_memmap(self._arrays[name].file, mode="r")
        except (OSError, ValueError):  # whose text could tell its length
            raise JobFailed(
                f"The array `{name}` is not a whole .npy file of numbers.",
                "Its owner can write it with numpy.save.",
            ) from None
        return array
