"""The scan, for an engine that may work out a CTE anew at each use.

Two readings of a table can differ: rows are written meanwhile, and row numbers are dealt again. A
person's sums could then meet a class that was taken from fewer rows, and escape clipping. So here
no reading is joined to another. Windows put each person's norm beside their sums, and a join with
the list of sections fans the result out. Each quantile and distinct count has a reading of its
own, which clips by what it has read itself. The rows that come back are those of `scan`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from epsiledger.analytics_backends.algebra.expressions import column_for
from epsiledger.analytics_backends.algebra.relations import Extend, Relation
from epsiledger.analytics_backends.releases.measures import Kind, Measure
from epsiledger.analytics_backends.releases.scan import NORM_TOLERANCE, ScanWriter, Section, grouped
from epsiledger.analytics_backends.sources.source import Session
from epsiledger.mechanisms.noise import Mechanism

_PERSON = "OVER (PARTITION BY p)"


@dataclass(frozen=True)
class _Part:
    """One section and index, in terms of the columns of a reading."""

    section: Section
    index: int
    groups: Sequence[str]
    classes: Sequence[str]
    sums: Sequence[str]


class SinglePassWriter(ScanWriter):
    def statements(self, session: Session) -> list[str]:
        rows = f"({self._contributions(self.release.rows)}) AS contributions"
        readings, parts = [], []
        for index, tied in self._tied_to_read:
            places = [self.release.measures.index(measure) for measure in tied]
            if tied[0].kind in (Kind.QUANTILE, Kind.DISTINCT):
                readings.append(self._by_value(rows, index, places[0]))
            else:
                classes, sums = ([f"{prefix}{at}" for at in places] for prefix in "ex")
                parts.append(_Part(Section.SUMS, index, self._groups, classes, sums))
        parts += [_Part(Section.PEOPLE, at, [], [f"e{at}"], ["n"]) for at in self._counted]
        if self.purchase.key_strength:
            parts.append(_Part(Section.KEY_WEIGHTS, 0, self._keys, [], ["weight"]))
        if parts:
            readings.append(self._fanned(self._by_class(rows), parts))
        return [" UNION ALL ".join(readings)]

    def _contributions(self, rows: Relation) -> str:
        relation, cell = self._with_cells(rows)
        values = {column_for(each.value): each.value for each in self.release.measures}
        source, name = self.writer.source(Extend(relation, values)), self.writer.name
        selected = [f"{name(self.release.person)} AS p", f"{cell} AS cell"]
        selected += [f"{name(key)} AS k{at}" for at, key in enumerate(self.release.keys.private)]
        selected += [f"{name(value)} AS m{at}" for at, value in enumerate(values)]
        return f"SELECT {', '.join(selected)} FROM {source}{self._where_placed(cell)}"

    def _by_class(self, rows: str) -> str:
        """The sums in each group for each mix of classes. A person counts in `n` just once."""
        places, groups = sorted({*self._added, *self._counted}), self._groups
        cells = grouped(["p", *groups], [f"{self._total(at)} AS own{at}" for at in places], rows)
        spread = [self._normed(self._norm(f"own{at}", self._measure(at)), at) for at in places]
        spread.append(f"{self._is_first(['p']) if groups else 1} AS is_first")
        sums = [f"sum(own{at}) AS x{at}" for at in self._added]  # counts, or wide already
        sums.append("sum(is_first) AS n")
        if self.purchase.key_strength:
            is_new_key = self._is_first(["p", *self._keys]) if self.public_keys else "1"
            cells = _with([f"{is_new_key} AS is_new_key"], cells)
            spread.append(f"sum(is_new_key) {_PERSON} AS held")
            sums.append(f"sum(is_new_key * {self._weight('held')}) AS weight")
        classed = self._with_classes(places, _with(spread, cells))
        return grouped([*groups, *(f"e{at}" for at in places)], sums, f"({classed}) AS classed")

    def _by_value(self, rows: str, index: int, at: int) -> str:
        """A person's cell is split by step or by value, and its size is the sum of the pieces."""
        measure, groups, value = self._measure(at), self._groups, f"m{at}"
        is_quantile = measure.kind is Kind.QUANTILE
        mark = self._step(value, self.ladders[measure]) if is_quantile else value
        marked = f"(SELECT *, {mark} AS mark FROM {rows} WHERE {value} IS NOT NULL) AS marked"
        size = "count(*)" if is_quantile else "least(count(*), 1)"
        pieces = grouped(["p", *groups, "mark"], [f"{size} AS piece"], marked)
        norm = self._as_double(self._over_cells("piece"))
        if groups and self.purchase.mechanism is not Mechanism.LAPLACE:
            whole = f"sum(piece) OVER (PARTITION BY {', '.join(['p', *groups])}) AS whole"
            pieces = _with([whole], pieces)
            norm = f"sqrt({self._as_double(self._over_cells('piece * whole'))})"
        classed = (
            f"({self._with_classes([at], _with([self._normed(norm, at)], pieces))}) AS classed"
        )
        if is_quantile:
            by, sums, own_class = [*groups, f"e{at}", "mark"], ["mark", "sum(piece)"], f"e{at}"
        else:
            lightest = grouped([*groups, "mark"], [f"min(e{at}) AS lightest"], classed)
            classed = f"({lightest}) AS valued"
            by, sums, own_class = [*groups, "lightest"], ["count(*)"], "lightest"
        row = self._cells_of(_Part(Section.SUMS, index, groups, [own_class], sums))
        return f"SELECT {self._returned(row)} FROM {classed} GROUP BY {', '.join(by)}"

    def _fanned(self, classed: str, parts: Sequence[_Part]) -> str:
        """As GROUPING SETS would, which not every engine has."""
        names, picked = [], []
        for at, choices in enumerate(zip(*map(self._cells_of, parts), strict=True)):
            arms = " ".join(f"WHEN part = {n} THEN {cell}" for n, cell in enumerate(choices))
            names.append(f"f{at}")
            picked.append(f"CASE {arms} END AS f{at}")
        numbers = " UNION ALL ".join(f"SELECT {number} AS part" for number in range(len(parts)))
        fanned = (
            f"SELECT {', '.join(picked)} FROM ({classed}) AS mixes CROSS JOIN ({numbers}) AS ps"
        )
        by, sums = names[: -self.width], names[-self.width :]
        returned = self._returned([*by, *(f"sum({name})" for name in sums)])
        return (
            f"SELECT {returned} FROM ({fanned}) AS fanned WHERE {sums[0]} IS NOT NULL "
            f"GROUP BY {', '.join(by)}"
        )

    def _cells_of(self, part: _Part) -> list[str]:
        literal, private = self.writer.dialect.literal, self.release.keys.private
        padding = ["0"] * self.width
        return [
            *(f"{part.section:d}", str(part.index), "cell" if "cell" in part.groups else "0"),
            *(
                name if name in part.groups else literal(None, key.type)
                for name, key in zip(self._keys, private, strict=True)
            ),
            *[*part.classes, *padding][: self.width],
            *map(self._wide, [*part.sums, *padding][: self.width]),
        ]

    def _returned(self, row: Sequence[str]) -> str:
        keys, row = self.layout[0], list(row)
        types = (key.type for key in self.release.keys.private)
        row[keys] = map(self.writer.returned, row[keys], types)
        return ", ".join(f"{cell} AS r{at}" for at, cell in enumerate(row))

    def _measure(self, at: int) -> Measure:
        return self.release.measures[at]

    def _normed(self, norm: str, at: int) -> str:
        return f"{norm} * {self._double(NORM_TOLERANCE)} AS n{at}"

    def _with_classes(self, places: Sequence[int], normed: str) -> str:
        return _with(
            [f"{self._class(f'n{at}', self._measure(at))} AS e{at}" for at in places], normed
        )

    def _is_first(self, partition: Sequence[str]) -> str:
        return self._as_flag(
            f"row_number() OVER (PARTITION BY {', '.join(partition)} ORDER BY p) = 1"
        )

    # How `scan` spells its arithmetic for these engines

    @property
    def _needs_cells(self) -> bool:
        return bool(self._groups)

    def _primitive(self, function: str, sql: str) -> str:
        return self.writer.primitive(function, [sql], [1])

    def _wide(self, integer: str) -> str:
        return self._primitive("to_wide", integer)

    def _exact_sum(self, integer: str) -> str:
        return f"sum({self._primitive('summable', integer)})"

    def _over_cells(self, integer: str) -> str:
        return f"sum({integer}) {_PERSON}"

    def _rounded_up_wide(self, double: str) -> str:
        return self._primitive("whole_to_wide", self._primitive("ceil", f"({double})"))

    def _as_small(self, whole: str) -> str:
        return self._primitive("whole_to_integer", whole)

    def _as_flag(self, condition: str) -> str:
        return f"CASE WHEN {condition} THEN 1 ELSE 0 END"

    def _asinh(self, double: str) -> str:
        return f"sign({double}) * ln(abs({double}) + sqrt({double} * {double} + 1))"


def _with(added: Sequence[str], select: str) -> str:
    return f"SELECT {', '.join(['*', *added])} FROM ({select}) AS below"
