"""Sum one person's doubles as integers.

How a floating-point sum rounds depends on how the engine batches rows, and so on other people's
rows; a comparison could then turn that into a count. Instead each value is split into two 60-bit
integers, in a unit taken from the largest value of its own group.
"""

import math
from collections.abc import Mapping

from epsiledger.analytics_backends.algebra.expressions import (
    Call,
    Column,
    Expr,
    Type,
    column_for,
    real,
)
from epsiledger.analytics_backends.algebra.relations import Reduction, Relation, Window, extended
from epsiledger.analytics_backends.functions.primitives import call, double, finite, retyped
from epsiledger.errors import QueryRefused

_FLOAT_SUMS = ("sum", "avg", "var_pop", "var_samp")
_BITS = 60


def summed_exactly(
    rows: Relation, groups: tuple[Column, ...], reductions: Mapping[Column, Reduction]
) -> tuple[Relation, dict[Column, Reduction], dict[Column, Expr]]:
    """The rows to reduce, the reductions to take of them, and the wanted results from those."""
    summer, results = _Summer(rows, groups), {}
    for column, reduction in reductions.items():
        if reduction.function == "string_agg":
            raise QueryRefused("string_agg may be used only on public and aggregated rows.")
        if reduction.function not in _FLOAT_SUMS or reduction.args[0].type is Type.INTEGER:
            summer.reductions[column] = reduction
        elif reduction.distinct:
            raise QueryRefused(f"`{column.label}` takes DISTINCT only for a sum of integers.")
        else:
            results[column] = retyped(summer.result(reduction), column.type)
    return summer.rows, summer.reductions, results


class _Summer:
    def __init__(self, rows: Relation, groups: tuple[Column, ...]) -> None:
        self.rows, self._groups = rows, groups
        self.reductions: dict[Column, Reduction] = {}

    def result(self, reduction: Reduction) -> Expr:
        value = self._held(retyped(reduction.args[0], Type.REAL))
        least, most = (Column("end", Type.REAL, weight=2) for _ in range(2))
        ends = {least: Reduction("min", (value,)), most: Reduction("max", (value,))}
        self.rows = Window(self.rows, ends, self._groups)
        if reduction.function in ("sum", "avg"):
            sizes = (call("abs", Type.REAL, end) for end in ends)
            total = self._total(value, call("greatest", Type.REAL, *sizes))
            return (
                total if reduction.function == "sum" else double("div", total, self._count(value))
            )
        # From the group's least value, so that the squares do not cancel.
        offset, span = (self._held(double("sub", end, least)) for end in (value, most))
        total, count = self._total(offset, span), self._count(value)
        squares = self._total(double("mul", offset, offset), double("mul", span, span))
        spread = double("sub", squares, double("div", double("mul", total, total), count))
        free = double("sub", count, real(reduction.function == "var_samp"))
        return call("abs", Type.REAL, double("div", spread, free))

    def _held(self, expr: Expr) -> Column:
        column = column_for(expr)
        self.rows = extended(self.rows, {column: expr})
        return column

    def _reduced(self, function: str, value: Expr, kind: Type = Type.INTEGER) -> Expr:
        column = Column(function, kind)
        self.reductions[column] = Reduction(function, (value,))
        return call("to_real", Type.REAL, column) if kind is Type.INTEGER else column

    def _count(self, value: Expr) -> Expr:
        return self._reduced("count", value)

    def _total(self, value: Expr, largest: Expr) -> Expr:
        """If the largest value overflows, the unit is NULL, and so is the whole sum."""
        size = call("ln", Type.REAL, double("add", largest, real(1e-80)))
        exponent = double(
            "sub", call("ceil", Type.REAL, double("div", size, real(math.log(2)))), real(_BITS)
        )
        unit = self._held(call("power", Type.REAL, real(2), exponent))
        units = self._held(Call("div", (value, unit), Type.REAL))
        whole = Call("trunc", (units,), Type.REAL)
        fraction = Call("mul", (Call("sub", (units, whole), Type.REAL), real(2**_BITS)), Type.REAL)
        high, low = (
            self._reduced("sum", Call("to_units", (part,), Type.INTEGER))
            for part in (whole, fraction)
        )
        in_units = double("add", high, double("div", low, real(2**_BITS)))
        return finite(Call("mul", (in_units, self._reduced("max", unit, Type.REAL)), Type.REAL))
