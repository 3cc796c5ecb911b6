"""Bind calls of aggregate functions, for GROUP BY and for windows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from sqlglot import exp

from epsiledger.analytics_backends.algebra.expressions import (
    TRUE,
    Call,
    Column,
    Expr,
    Type,
    column_for,
    real,
)
from epsiledger.analytics_backends.algebra.relations import Reduction
from epsiledger.analytics_backends.binder.block import Block
from epsiledger.analytics_backends.binder.parse import Node, call_of, shown, unsupported
from epsiledger.analytics_backends.functions import numbers
from epsiledger.analytics_backends.functions.casts import cast, expect
from epsiledger.analytics_backends.functions.primitives import case, constant, finite
from epsiledger.errors import QueryRefused

_SYNONYMS = {"variance": "var_samp", "stddev": "stddev_samp", "every": "bool_and"}
_PERCENTILES = ("percentile_cont", "percentile_disc")
_LISTED = {
    *("count", "sum", "avg", "min", "max", "median", "bool_and", "bool_or", "string_agg"),
    *("var_pop", "var_samp", "stddev_pop", "stddev_samp", *_PERCENTILES, *_SYNONYMS),
}
_COLLECTING = {"array_agg", "json_agg", "jsonb_agg", "json_object_agg", "xmlagg", "mode"}


@dataclass(frozen=True)
class BoundReduction:
    reduction: Reduction
    type: Type
    clean: Callable[[Column], Expr] = lambda column: column  # of what the engine returns

    def fresh_column(self, label: str) -> Column:
        args = self.reduction.args
        is_count = self.reduction.function == "count" or not args
        like = Column(label, self.type) if is_count else column_for(args[0], label=label)
        scale = like.scale if self.reduction.function in ("min", "max") else None
        return replace(like, type=self.type, scale=scale, identifies=None, weight=2, depth=1)


def is_aggregate(node: Node) -> bool:
    while isinstance(node, exp.Filter | exp.WithinGroup):
        node = node.this
    called = call_of(node)
    return called is not None and called[0] in _LISTED | _COLLECTING


def bind_reduction(node: Node, block: Block) -> BoundReduction:
    whole, ordered = node, []
    condition: Expr = TRUE
    if isinstance(node, exp.Filter):
        node, wanted = node.this, node.expression.this
        condition = expect(block.bind(wanted), Type.BOOLEAN, "FILTER")
    if isinstance(node, exp.WithinGroup):
        node, ordered = node.this, node.expression.expressions
    name, args = call_of(node) or ("", [])
    name = _SYNONYMS.get(name, name)
    if name not in _LISTED:
        raise QueryRefused(
            f"`{shown(whole)}` would hand over the values of single rows.",
            "Count them, or group by them.",
        )
    if bool(ordered) != (name in _PERCENTILES) or len(ordered) > 1:
        raise unsupported(whole, "WITHIN GROUP (ORDER BY one value) goes with the percentiles.")
    if args and isinstance(args[-1], exp.Order):
        args, ordered = [*args[:-1], args[-1].this], args[-1].expressions
    distinct = bool(args) and isinstance(args[0], exp.Distinct)
    if distinct:
        args = [*args[0].expressions, *args[1:]]
    if len(args) != (2 if name == "string_agg" else 1):
        raise QueryRefused(f"`{shown(whole)}` has the wrong number of arguments.")

    def value_of(arg: Node) -> Expr:
        is_row = name == "count" and isinstance(arg, exp.Star)
        return block.lift(case([(condition, block.lift(TRUE if is_row else block.bind(arg)))]))

    if name in _PERCENTILES:
        fraction = _fraction(name, block.bind(args[0]), ordered[0])
        return _percentile(name, value_of(ordered[0].this), fraction)
    value = value_of(args[0])
    if name == "string_agg":
        separator = expect(block.bind(args[1]), Type.TEXT, name)
        constant(separator, "The separator of string_agg")
        order = tuple(map(block.sort_key, ordered))
        joined = Reduction(name, (expect(value, Type.TEXT, name), separator), distinct, order)
        return BoundReduction(joined, Type.TEXT)
    bound = _of_one_value(name, value)
    distinct = distinct and name not in ("min", "max", "bool_and", "bool_or")
    return replace(bound, reduction=replace(bound.reduction, distinct=distinct))


def _fraction(name: str, written: Expr, ordered: Node) -> float:
    fraction: float = constant(expect(written, Type.REAL, name), f"The fraction of {name}")
    descending = ordered.args.get("desc")
    if not 0 <= fraction <= 1 or (descending and name == "percentile_disc"):
        raise QueryRefused(f"{name} takes a fraction from 0 to 1, of values in rising order.")
    return 1 - fraction if descending else fraction


def _percentile(name: str, value: Expr, fraction: float) -> BoundReduction:
    if name == "percentile_cont" and value.type is not Type.INTERVAL:
        value = expect(value, Type.REAL, name)
    reduction = Reduction(name, (value, real(fraction)))
    if name == "percentile_cont":
        return BoundReduction(reduction, value.type, finite)
    return BoundReduction(reduction, value.type)


def _of_one_value(name: str, value: Expr) -> BoundReduction:
    if name == "count":
        return BoundReduction(Reduction(name, (value,)), Type.INTEGER)
    if name == "median":
        return _percentile("percentile_cont", value, 0.5)
    if name in ("bool_and", "bool_or"):
        return BoundReduction(Reduction(name, (expect(value, Type.BOOLEAN, name),)), Type.BOOLEAN)
    if name in ("min", "max"):
        if value.type is Type.BOOLEAN:
            raise QueryRefused(f"{name} does not take a boolean.", "Use bool_and or bool_or.")
        return BoundReduction(Reduction(name, (value,)), value.type)
    if value.type is not Type.INTERVAL or name not in ("sum", "avg"):
        value = numbers.number(value, name)
    if name == "sum":
        return BoundReduction(Reduction(name, (value,)), value.type, lambda c: _clean_sum(c, value))
    value = cast(value, Type.NUMERIC) if value.type is Type.INTEGER else value
    if name == "avg":
        return BoundReduction(Reduction(name, (value,)), value.type, finite)
    variance = Reduction(name.replace("stddev", "var"), (finite(value),))
    if name.startswith("var"):
        return BoundReduction(variance, value.type, finite)
    return BoundReduction(variance, value.type, lambda c: numbers.smooth("sqrt", finite(c)))


def _clean_sum(total: Column, value: Expr) -> Expr:
    if value.type is Type.INTEGER:
        return Call("int_fit", (total,), Type.INTEGER)
    if value.type is Type.NUMERIC:
        return numbers.as_numeric(finite(total), value.scale)
    return finite(total)
