"""Bind window functions."""

from dataclasses import replace
from decimal import Decimal

from sqlglot import exp

from epsiledger.analytics_backends.algebra.expressions import (
    MOMENTS,
    Column,
    Expr,
    Type,
    integer,
    null,
)
from epsiledger.analytics_backends.algebra.relations import Frame, Reduction, SortKey, Window
from epsiledger.analytics_backends.binder.block import Block
from epsiledger.analytics_backends.binder.parse import (
    Node,
    allow_only,
    call_of,
    name_of,
    shown,
    unsupported,
)
from epsiledger.analytics_backends.binder.reductions import (
    BoundReduction,
    bind_reduction,
    is_aggregate,
)
from epsiledger.analytics_backends.functions.casts import cast, expect, holdable, unify
from epsiledger.analytics_backends.functions.literals import EPOCH
from epsiledger.analytics_backends.functions.numbers import in_units
from epsiledger.analytics_backends.functions.primitives import constant
from epsiledger.analytics_backends.functions.times import microseconds_since
from epsiledger.errors import QueryRefused

_RANKS = {"row_number": Type.INTEGER, "rank": Type.INTEGER, "dense_rank": Type.INTEGER}
_RANKS |= {"percent_rank": Type.REAL, "cume_dist": Type.REAL}
_MOST_ROWS = 10**9


def bind_window(node: Node, block: Block) -> Expr:
    if block.windows is None:
        raise QueryRefused(
            f"The window function `{shown(node.this)}` cannot stand here.",
            "Select it in a subquery, and use its column.",
        )
    allow_only(node, "this", "partition_by", "order", "spec", "over", "alias")
    clauses = _clauses(node, block.windows)
    bound = _function(node.this, block)
    partition = tuple(block.hold(block.bind(key)) for key in clauses.get("partition_by", ()))
    order = tuple(map(block.sort_key, clauses.get("order", ())))
    frame = None
    if spec := next(iter(clauses.get("spec", ())), None):
        frame, order = _frame(spec, order, block)
    column = bound.fresh_column(shown(node.this))
    block.relation = Window(block.relation, {column: bound.reduction}, partition, order, frame)
    return bound.clean(column)


def _clauses(node: Node, named: dict[str, Node]) -> dict[str, list[Node]]:
    """The window's own clauses, over those of the named window that it builds on."""
    own = {
        "partition_by": node.args.get("partition_by"),
        "order": node.args["order"].expressions if node.args.get("order") else None,
        "spec": [node.args["spec"]] if node.args.get("spec") else None,
    }
    clauses = {name: nodes for name, nodes in own.items() if nodes}
    if not node.args.get("alias"):
        return clauses
    rest = dict(named)
    base = rest.pop(name_of(node.args["alias"]), None)
    if base is None:
        raise QueryRefused(f"There is no window `{node.args['alias'].name}`.")
    inherited = _clauses(base, rest)
    if "partition_by" in clauses or inherited.keys() & clauses.keys():
        raise QueryRefused(f"OVER can only add an order or a frame to `{node.args['alias'].name}`.")
    return inherited | clauses


def _count(expr: Expr, what: str, least: int) -> int:
    count: int = constant(expect(expr, Type.INTEGER, what), what)
    if not least <= count <= _MOST_ROWS:
        raise QueryRefused(f"{what} must be from {least} to {_MOST_ROWS:,}.")
    return count


def _function(node: Node, block: Block) -> BoundReduction:
    if is_aggregate(node):
        bound = bind_reduction(node, block)
        reduction = bound.reduction
        if reduction.distinct or reduction.order or reduction.function.startswith("percentile"):
            raise unsupported(node, "Windows take no DISTINCT, percentile or ordered aggregate.")
        return bound
    name, nodes = call_of(node) or ("", [])
    args = [block.bind(arg) for arg in nodes]
    match name, args:
        case _, [] if name in _RANKS:
            return BoundReduction(Reduction(name), _RANKS[name])
        case "ntile", [tiles]:
            count = integer(_count(tiles, "The argument of ntile", 1))
            return BoundReduction(Reduction(name, (count,)), Type.INTEGER)
        case "first_value" | "last_value", [value]:
            return BoundReduction(Reduction(name, (block.lift(value),)), block.lift(value).type)
        case "lag" | "lead", [value, *rest] if len(rest) <= 2:
            steps = integer(_count(rest[0], f"The offset of {name}", 0) if rest else 1)
            value, default = map(
                block.lift, unify([value, *rest[1:], null(Type.UNKNOWN)], name)[:2]
            )
            return BoundReduction(Reduction(name, (value, steps, default)), value.type)
    raise unsupported(node, "The SQL reference lists the window functions and their arguments.")


def _frame(
    spec: Node, order: tuple[SortKey, ...], block: Block
) -> tuple[Frame, tuple[SortKey, ...]]:
    allow_only(spec, "kind", "start", "start_side", "end", "end_side")
    kind = spec.text("kind").upper()
    if kind not in ("ROWS", "RANGE"):
        raise unsupported(spec, "Use ROWS or RANGE.")
    distance = Type.INTERVAL if order and order[0].column.type in MOMENTS else Type.REAL

    def offset(edge: str) -> float | None:
        written = spec.args.get(edge) or "CURRENT ROW"
        side = str(spec.args.get(f"{edge}_side")).upper()
        if not isinstance(written, exp.Expr):
            if str(written).upper() == "CURRENT ROW":
                return 0
            if (edge, side) not in (("start", "PRECEDING"), ("end", "FOLLOWING")):
                raise unsupported(spec)
            return None
        amount = block.bind(written)
        if kind == "ROWS":
            size: float = _count(amount, "A frame's offset", 0)
        else:
            amount = cast(amount, distance) if amount.type is Type.UNKNOWN else amount
            size = constant(expect(holdable(amount), distance, "RANGE"), "A frame's offset")
        if size < 0:
            raise unsupported(spec)
        return -size if side == "PRECEDING" else size

    frame = Frame(kind == "ROWS", offset("start"), offset("end"))
    if frame.start is not None and frame.end is not None and frame.start > frame.end:
        raise QueryRefused("A window's frame cannot end before it starts.")
    if frame.by_rows or not (frame.start or frame.end):
        return frame, order
    if len(order) != 1:
        raise QueryRefused("RANGE with an offset needs exactly one ORDER BY value.")
    frame, value = _on_doubles(frame, order[0].column)
    return frame, (replace(order[0], column=block.hold(value)),)


def _on_doubles(frame: Frame, key: Column) -> tuple[Frame, Expr]:
    """Offsets are added to doubles, where they cannot overflow. Decimals are made whole first."""
    if key.type in MOMENTS:
        return frame, microseconds_since(key, EPOCH)
    value, places = expect(key, Type.REAL, "RANGE"), key.scale or 0
    start, end = (
        offset and float(Decimal(str(offset)).scaleb(places)) for offset in (frame.start, frame.end)
    )
    return Frame(False, start, end), in_units(value, places)
