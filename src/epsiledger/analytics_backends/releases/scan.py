"""The one SQL statement that reads a release from its source.

    contributions  each row's person, cell, private keys and values
    cells          each person's exact sums in each cell, where their norms need those
    people         each person's class for each measure: their norm, rounded up on a log scale
    mixes          how many people have each mix of classes, and without groups, their sums
    classed        the sums in each group for each mix of classes

From these it returns only sums across people, in the sections that `Section` lists. All sums are
of integers, so that neither the order of rows nor anyone else's rows can change a person's share.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum

from epsiledger.analytics_backends.algebra.expressions import (
    Column,
    Expr,
    Literal,
    Type,
)
from epsiledger.analytics_backends.algebra.relations import (
    Filter,
    Join,
    JoinKind,
    Relation,
    Row,
    Scan,
    Values,
)
from epsiledger.analytics_backends.dialects.writer import Writer
from epsiledger.analytics_backends.functions.casts import cast
from epsiledger.analytics_backends.functions.literals import EPOCH
from epsiledger.analytics_backends.functions.primitives import all_of, boolean, choice
from epsiledger.analytics_backends.releases.measures import Kind, Measure
from epsiledger.analytics_backends.releases.purchases import Purchase
from epsiledger.analytics_backends.releases.release import Release
from epsiledger.analytics_backends.sources.source import Session
from epsiledger.mechanisms.bounds import CLASSES_A_DOUBLING
from epsiledger.mechanisms.keys import WEIGHT_UNITS
from epsiledger.mechanisms.noise import Mechanism
from epsiledger.mechanisms.quantiles import Ladder

# Keeps a norm that is exactly on a class's limit from being rounded into the next class.
NORM_TOLERANCE = 1 - 2.0**-30


class Section(IntEnum):
    """A row holds its section and an index, then a cell, private keys, classes and sums."""

    SUMS = 0  # index: the tied measures; a quantile's two sums are a step and its rows
    PEOPLE = 1  # index: the measure; one class, and how many people are in it
    KEY_WEIGHTS = 2


@dataclass(frozen=True)
class ScanWriter:
    purchase: Purchase
    writer: Writer
    public_keys: Sequence[Sequence[Row]]  # the rows of each dimension
    ladders: Mapping[Measure, Ladder]

    @property
    def release(self) -> Release:
        return self.purchase.release

    @property
    def layout(self) -> tuple[slice, slice, slice]:
        """Where a row has its private keys, classes and sums, after its section, index and cell."""
        classes_at = 3 + len(self._keys)
        sums_at = classes_at + self.width
        return slice(3, classes_at), slice(classes_at, sums_at), slice(sums_at, None)

    def limit_of(self, measure: Measure, code: int | None) -> float:
        """The most that the norm of anyone in this class can be."""
        if code is None:
            return 0.0
        step, is_within_ceiling = divmod(code, 2)
        limit = 2.0 ** (step / CLASSES_A_DOUBLING)
        return min(limit, self._ceiling(measure)) if is_within_ceiling else limit

    def read_as(self, index: int) -> int:
        """The first tied measures that have the same sums. A MIN and a MAX need the same steps."""
        own = self.release.tied[index][0]
        if own.kind is not Kind.QUANTILE:
            return index
        steps = [(first.value, self.ladders.get(first)) for first, *_ in self.release.tied]
        return steps.index(steps[index])

    @property
    def _tied_to_read(self) -> list[tuple[int, tuple[Measure, ...]]]:
        return [(at, tied) for at, tied in enumerate(self.release.tied) if self.read_as(at) == at]

    def _ceiling(self, measure: Measure) -> float:
        return self.release.grid(measure, self.purchase.mechanism).ceiling

    @property
    def _needs_cells(self) -> bool:
        """Without them, a norm is the size of a person's total, as it is in L1 for one sign."""
        adds_up = self.purchase.mechanism is Mechanism.LAPLACE and all(
            each.kind is Kind.SUM and not all(each.signs) for each in self.release.measures
        )
        return bool(self._groups and (self.purchase.key_strength or not adds_up))

    @property
    def width(self) -> int:
        """How many classes, and how many sums, each row has."""
        return max([2, *map(len, self.release.tied)])

    @property
    def _keys(self) -> list[str]:
        return [f"k{at}" for at in range(len(self.release.keys.private))]

    @property
    def _groups(self) -> list[str]:
        return ["cell"] * bool(self.public_keys) + self._keys

    def _double(self, value: float) -> str:
        return self.writer.dialect.literal(float(value), Type.REAL)

    def _as_double(self, sql: str) -> str:
        return self.writer.primitive("to_real", [sql], [1])

    def _as_integer(self, double: str) -> str:
        return self.writer.primitive("to_units", [double], [1])

    def _rounded_up_wide(self, double: str) -> str:
        return f"CAST(ceil({double}) AS {self.writer.dialect.wide_integer})"

    def _exact_sum(self, integer: str) -> str:
        return f"sum({integer})"

    def _over_cells(self, integer: str) -> str:
        """Its sum over one person's cells."""
        return f"sum({integer})"

    def statements(self, session: Session) -> list[str]:
        """Each reads some of the people. Their sums add, unless a value is counted once across
        people, or a row's number, which differs from reading to reading, stands for its person."""
        release = self.release
        scans = [part for part in release.rows.walk() if isinstance(part, Scan)]
        counts_values = any(each.kind is Kind.DISTINCT for each in release.measures)
        is_numbered = not all(s.table.policy.leaves_rows_out or s.table.copy for s in scans)
        shards = [] if counts_values or is_numbered else session.shards(release.person, scans)
        parts: list[Relation] = [Filter(release.rows, shard) for shard in shards]
        return list(map(self._statement, parts or [release.rows]))

    def _statement(self, rows: Relation) -> str:
        measures = self.release.measures
        is_read_again = any(each.kind in (Kind.DISTINCT, Kind.QUANTILE) for each in measures)
        sections = [self._sums(at, tied) for at, tied in self._tied_to_read]
        sections += [
            self._row(Section.PEOPLE, at, "mixes", classes=[f"e{at}"], sums=["sum(n)"], keys=[])
            for at in self._counted
        ]
        if self.purchase.key_strength:
            sections.append(self._key_weights())
        kept = "MATERIALIZED" if is_read_again or (self._groups and not self._needs_cells) else ""
        steps = [f"contributions AS {kept} ({self._contributions(rows)})"]
        if self._needs_cells:
            steps.append(f"cells AS MATERIALIZED ({self._summed(['p', *self._groups])})")
        kept = "MATERIALIZED" if is_read_again or self._groups else ""
        steps += [f"people AS {kept} ({self._people()})", f"mixes AS ({self._mixes()})"]
        if self._groups:
            steps.append(f"classed AS ({self._classed()})")
        return f"WITH {', '.join(steps)} {' UNION ALL '.join(sections)}"

    @property
    def _added(self) -> list[int]:
        """The places of the measures that add up across people."""
        kinds = (measure.kind for measure in self.release.measures)
        return [at for at, kind in enumerate(kinds) if kind in (Kind.SUM, Kind.PEOPLE)]

    @property
    def _counted(self) -> list[int]:
        """The places of the measures whose bound is chosen from how many people are in a class."""
        chosen = {measure for part in self.purchase.parts for measure in part.bound_strengths}
        numbered = enumerate(self.release.measures)
        return [at for at, each in numbered if each in chosen and each.kind is not Kind.DISTINCT]

    def _mixes(self) -> str:
        classes = [f"e{at}" for at in range(len(self.release.measures))]
        sums = [] if self._groups else [f"sum(x{at}) AS x{at}" for at in self._added]
        return grouped(classes, ["count(*) AS n", *sums], "people")

    def _classed(self) -> str:
        by = [*self._groups, *(f"e{at}" for at in self._added)]
        if not self._needs_cells:
            return self._summed(by, "contributions JOIN people USING (p)")
        sums = [f"sum(x{at}) AS x{at}" for at in self._added]
        if self._cells_are_keys:
            sums.append("sum(weight) AS weight")
        return grouped(by, sums, "cells JOIN people USING (p)")

    @property
    def _cells_are_keys(self) -> bool:
        return bool(self.purchase.key_strength and not self.public_keys)

    def _contributions(self, rows: Relation) -> str:
        relation, cell = self._with_cells(rows)
        write = self.writer.expression
        source = self.writer.source(relation)
        selected = [f"{write(self.release.person)} AS p", f"{cell} AS cell"]
        selected += [f"{write(key)} AS k{at}" for at, key in enumerate(self.release.keys.private)]
        selected += [f"{write(m.value)} AS m{at}" for at, m in enumerate(self.release.measures)]
        return f"SELECT {', '.join(selected)} FROM {source}{self._where_placed(cell)}"

    def _where_placed(self, cell: str) -> str:
        """A row has no cell only if its key is unlisted, and there is no NULL key to take it."""
        has_null_keys = (any(set(row) == {None} for row in rows) for rows in self.public_keys)
        return "" if all(has_null_keys) else f" WHERE {cell} IS NOT NULL"

    def _with_cells(self, relation: Relation) -> tuple[Relation, str]:
        """Number each row's public cell. Strays get theirs here, before anything is clipped, since
        merging cells afterwards would lengthen a person's vector."""
        cell = "0"
        for dimension, rows in zip(self.release.keys.public, self.public_keys, strict=True):
            listed = tuple(Column("key", key.type) for key in dimension.keys)
            number = Column("number", Type.INTEGER)
            numbered = Values((*listed, number), [(*row, at) for at, row in enumerate(rows)])
            relation = Join(JoinKind.LEFT, relation, numbered, _matching(dimension.keys, listed))
            stray = (None,) * len(listed)
            found = self.writer.name(number)
            place = f"coalesce({found}, {rows.index(stray)})" if stray in rows else found
            cell = place if cell == "0" else f"({cell} * {len(rows)} + {place})"
        return relation, cell

    def _total(self, at: int) -> str:
        measure, value = self.release.measures[at], f"m{at}"
        if measure.kind is Kind.PEOPLE:
            return f"least(count({value}), 1)"
        if measure.kind is Kind.DISTINCT:
            return f"count(DISTINCT {value})"
        return f"count({value})" if measure.is_count else f"coalesce({self._exact_sum(value)}, 0)"

    def _summed(self, groups: list[str], source: str = "contributions") -> str:
        sums = [f"{self._total(at)} AS x{at}" for at in range(len(self.release.measures))]
        return grouped(groups, sums, source)

    def _people(self) -> str:
        numbered = list(enumerate(self.release.measures))
        tolerance = self._double(NORM_TOLERANCE)
        norms = [f"{self._norm(f'x{at}', each)} * {tolerance} AS n{at}" for at, each in numbered]
        if self._needs_cells:
            weights = [f"{self._weight('count(*)')} AS weight"] * self._cells_are_keys
            normed = grouped(["p"], [*norms, *weights], "cells")
        else:
            normed = f"SELECT *, {', '.join(norms)} FROM ({self._summed(['p'])}) AS totals"
        classes = [f"{self._class(f'n{at}', measure)} AS e{at}" for at, measure in numbered]
        fence = self.writer.dialect.fence
        return f"SELECT {', '.join(['*', *classes])} FROM ({normed}{fence}) AS normed"

    def _class(self, norm: str, measure: Measure) -> str:
        """A quantile returns a row for each class at each step, so it skips every other class."""
        stride = 2 if measure.kind is Kind.QUANTILE else 1
        rate = self._double(CLASSES_A_DOUBLING / stride / math.log(2))
        step = self._as_small(f"ceil(ln({norm}) * {rate})")
        is_within = self._as_flag(f"{norm} <= {self._double(self._ceiling(measure))}")
        return f"CASE WHEN {norm} > 0 THEN {2 * stride} * {step} + {is_within} END"

    def _as_small(self, whole: str) -> str:
        return f"CAST({whole} AS INTEGER)"

    def _as_flag(self, condition: str) -> str:
        return self._as_small(condition)

    def _norm(self, amount: str, measure: Measure) -> str:
        if not self._needs_cells:
            return f"abs({self._as_double(amount)})"
        if self.purchase.mechanism is Mechanism.LAPLACE:
            return self._as_double(self._over_cells(f"abs({amount})"))
        if measure.is_count:
            return f"sqrt({self._as_double(self._over_cells(f'{amount} * {amount}'))})"
        # Squares are rounded up to whole units that are coarse enough for 128 bits to hold them.
        unit = self._double(4.0 ** max(measure.largest.bit_length() - 25, 0))
        as_double = self._as_double(amount)
        square = self._rounded_up_wide(f"{as_double} * {as_double} / {unit}")
        return f"sqrt({self._as_double(self._over_cells(square))} * {unit})"

    def _row(
        self,
        section: Section,
        index: int,
        source: str,
        *,
        classes: Sequence[str],
        sums: Sequence[str],
        keys: Sequence[str],
        also_by: Sequence[str] = (),
    ) -> str:
        literal, spare = self.writer.dialect.literal, range(self.width)
        only_counts = all(measure.is_count for measure in self.release.measures)
        total = "BIGINT" if only_counts else self.writer.dialect.wide_integer
        private = zip(self._keys, self.release.keys.private, strict=True)
        selected = [
            f"{section:d}, {index}, {'cell' if 'cell' in keys else 0}",
            *(name if name in keys else literal(None, key.type) for name, key in private),
            *(classes[at] if at < len(classes) else "0" for at in spare),
            *(f"CAST({sums[at] if at < len(sums) else 0} AS {total})" for at in spare),
        ]
        groups = ", ".join([*keys, *classes, *also_by])
        return f"SELECT {', '.join(selected)} FROM {source} GROUP BY {groups}"

    def _sums(self, index: int, tied: Sequence[Measure]) -> str:
        places = [self.release.measures.index(measure) for measure in tied]
        classes, groups, first = [f"e{at}" for at in places], self._groups, tied[0]
        value, also_by = f"m{places[0]}", []
        rows = f"contributions JOIN people USING (p) WHERE {value} IS NOT NULL"
        if first.kind is Kind.QUANTILE:
            step = self._step(value, self.ladders[first])
            source = f"(SELECT *, {step} AS step FROM {rows}) AS stepped"
            sums, also_by = ["step", "count(*)"], ["step"]
        elif first.kind is Kind.DISTINCT:
            lightest = ", ".join([*groups, f"min({classes[0]}) AS {classes[0]}"])
            source = (
                f"(SELECT {lightest} FROM {rows} GROUP BY {', '.join([*groups, value])}) AS held"
            )
            sums = ["count(*)"]
        else:
            source = "classed" if groups else "mixes"
            sums = [f"sum(x{at})" for at in places]
        return self._row(
            Section.SUMS, index, source, classes=classes, sums=sums, keys=groups, also_by=also_by
        )

    def _step(self, value: str, ladder: Ladder) -> str:
        growth, rate = self._double(ladder.growth), self._double(ladder.growth / ladder.finest)
        return self._as_integer(f"{self._asinh(f'{value} * {rate}')} / {growth}")

    def _asinh(self, double: str) -> str:
        return f"asinh({double})"

    def _weight(self, keys: str) -> str:
        """What a person who has so many keys gives to each, or NULL if they have too many."""
        norm = keys if self.purchase.mechanism is Mechanism.LAPLACE else f"sqrt({keys})"
        share = self._as_integer(f"floor({self._double(WEIGHT_UNITS)} / {norm})")
        return f"CASE WHEN {keys} <= {self.release.most_keys_a_person} THEN {share} END"

    def _key_weights(self) -> str:
        source = "classed"
        if not self._cells_are_keys:
            held = f"(SELECT DISTINCT p, {', '.join(self._keys)} FROM cells) AS held"
            spread = f"(SELECT *, count(*) OVER (PARTITION BY p) AS spread FROM {held}) AS spreads"
            source = f"(SELECT *, {self._weight('spread')} AS weight FROM {spread}) AS weighed"
        source += " WHERE weight IS NOT NULL"
        sums = ["sum(weight)"]
        return self._row(Section.KEY_WEIGHTS, 0, source, classes=[], sums=sums, keys=self._keys)


def grouped(groups: Sequence[str], sums: Sequence[str], source: str) -> str:
    return (
        f"SELECT {', '.join([*groups, *sums])} FROM {source} GROUP BY {', '.join(groups) or '()'}"
    )


def _matching(keys: Sequence[Column], listed: Sequence[Column]) -> Expr:
    """Equalities that let NULL match NULL, in a form that every engine can hash."""
    if len(keys) == 1:
        return boolean("eq", keys[0], listed[0])
    return all_of(
        boolean("eq", *map(side, pair))
        for pair in zip(keys, listed, strict=True)
        for side in (_or_filler, lambda key: boolean("is_null", key))
    )


def _or_filler(key: Column) -> Expr:
    is_time = key.type in (Type.DATE, Type.TIMESTAMP, Type.TIMESTAMPTZ)
    filler = cast(EPOCH if is_time else Literal("0", Type.UNKNOWN), key.type)
    return choice("coalesce", key, filler)
