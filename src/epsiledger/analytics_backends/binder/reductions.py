"""Bind calls of aggregate functions, for GROUP BY and for windows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from sqlglot import exp

from epsiledger.analytics_backends.algebra.expressions import (
    TRUE,
    Call,
    Column,
    Expr,
    Literal,
    Type,
    branches,
    column_for,
    real,
)
from epsiledger.analytics_backends.algebra.relations import Reduction
from epsiledger.analytics_backends.binder.block import Block
from epsiledger.analytics_backends.binder.parse import (
    Node,
    allow_only,
    call_of,
    is_call,
    shown,
    unsupported,
)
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
        function, args = self.reduction.function, self.reduction.args
        if function == "count" or not args:
            return Column(label, self.type, weight=2)
        like = column_for(args[0], *args[2:], label=label)  # the third is the default of a lag
        return replace(
            like,
            type=self.type,
            scale=like.scale if function in ("min", "max") else None,
            identifies=None,
            weight=2,
            depth=1,
            is_total=self.type is Type.INTEGER
            and (like.is_total or (function == "sum" and not _is_small_constant(args[0]))),
            is_elapsed=like.is_elapsed and function not in ("sum", "avg", "percentile_cont"),
        )


def _is_small_constant(value: Expr) -> bool:
    """As in `CASE WHEN ... THEN 1 ELSE 0 END`. PostgreSQL's sum of 32 bits is an integer."""
    if choices := branches(value):
        return all(map(_is_small_constant, choices))
    return isinstance(value, Literal) and abs(value.value or 0) < 2**31


def is_aggregate(node: Node) -> bool:
    while isinstance(node, exp.Filter | exp.WithinGroup):
        node = node.this
    return is_call(node, *_LISTED, *_COLLECTING)


@dataclass(frozen=True)
class _Written:
    """The parts of an aggregate's call."""

    name: str
    args: list[Node]
    distinct: bool
    ordered: list[Node]  # by WITHIN GROUP, or by ORDER BY among the arguments
    condition: Node | None


def _taken_apart(whole: Node) -> _Written:
    node, ordered, condition = whole, [], None
    if isinstance(node, exp.Filter):
        node, condition = node.this, node.expression.this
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
    if args and isinstance(args[-1], exp.Order) and not ordered:
        args, ordered = [*args[:-1], args[-1].this], args[-1].expressions
    distinct = bool(args) and isinstance(args[0], exp.Distinct)
    if distinct:
        allow_only(args[0], "expressions")
        args = [*args[0].expressions, *args[1:]]
    if len(args) != (2 if name == "string_agg" else 1):
        raise QueryRefused(f"`{shown(whole)}` has the wrong number of arguments.")
    if distinct and (name in ("median", *_PERCENTILES) or isinstance(args[0], exp.Star)):
        raise unsupported(whole, "Put SELECT DISTINCT in a subquery.")
    return _Written(name, args, distinct, ordered, condition)


def bind_reduction(node: Node, block: Block) -> BoundReduction:
    written = _taken_apart(node)
    name, args, ordered, distinct = written.name, written.args, written.ordered, written.distinct
    condition = block.condition(written.condition, "FILTER") if written.condition else TRUE

    def value_of(arg: Node) -> Expr:
        is_row = name == "count" and isinstance(arg, exp.Star) and not any(arg.args.values())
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
