"""Bind GROUP BY and the aggregates over it. Each grouping set is an aggregate of its own."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, combinations, product
from math import prod

from sqlglot import exp

from epsiledger.analytics_backends import limits
from epsiledger.analytics_backends.algebra.expressions import (
    Column,
    Expr,
    Literal,
    Type,
    integer,
    null,
)
from epsiledger.analytics_backends.algebra.relations import Aggregate, Branch, Reduction, UnionAll
from epsiledger.analytics_backends.binder.block import Block
from epsiledger.analytics_backends.binder.parse import (
    Node,
    allow_only,
    is_call,
    shown,
    unsupported,
    unwrap,
)
from epsiledger.analytics_backends.binder.reductions import bind_reduction, is_aggregate
from epsiledger.analytics_backends.binder.scope import check_columns
from epsiledger.analytics_backends.functions.casts import holdable
from epsiledger.errors import QueryRefused, TooLarge

KeySet = tuple[Expr, ...]


def _is_grouping(node: Node) -> bool:
    return is_call(node, "grouping")


def find_aggregates(roots: Iterable[Node]) -> Iterator[Node]:
    """Those of this SELECT: not a subquery's, and not the function of a window."""
    stack = list(roots)[::-1]
    while stack:
        node = stack.pop()
        whole = _outermost(node)
        heads_window = whole.arg_key == "this" and isinstance(whole.parent, exp.Window)
        if (is_aggregate(node) or _is_grouping(node)) and not heads_window:
            yield node
        elif not isinstance(node, exp.Query):
            stack.extend(node.iter_expressions(reverse=True))


def _outermost(call: Node) -> Node:
    while isinstance(call.parent, exp.Filter | exp.Dot) and is_aggregate(call):
        call = call.parent
    return call


def bind_grouping(
    block: Block, group: Node | None, calls: list[Node], bind_key: Callable[[Node], Expr]
) -> None:
    sets: list[KeySet] = _key_sets(group, lambda node: holdable(bind_key(node))) if group else [()]
    check_columns(len(set(chain(*sets))), "GROUP BY")
    keys = {key: block.hold(key) for key in chain(*sets)}
    bound = {id(call): bind_reduction(call, block) for call in calls if not _is_grouping(call)}
    columns: dict[Reduction, Column] = {}
    for call in calls:
        if each := bound.get(id(call)):
            columns.setdefault(each.reduction, each.fresh_column(shown(call)))
    levels = {id(call): _levels(call, block, sets) for call in calls if _is_grouping(call)}

    if len(sets) == 1:
        block.group(_aggregate(block, sets[0], keys, columns), keys)
        block.aggregates = {call: level for call, (level,) in levels.items()}
    else:
        columns = _unite_sets(block, sets, keys, columns, levels)
    block.aggregates |= {call: each.clean(columns[each.reduction]) for call, each in bound.items()}


def _aggregate(
    block: Block, key_set: KeySet, keys: dict[Expr, Column], columns: dict[Reduction, Column]
) -> Aggregate:
    reductions = {column: reduction for reduction, column in columns.items()}
    return Aggregate(block.relation, tuple(dict.fromkeys(keys[key] for key in key_set)), reductions)


def _unite_sets(
    block: Block,
    sets: list[KeySet],
    keys: dict[Expr, Column],
    columns: dict[Reduction, Column],
    levels: dict[int, list[Expr]],
) -> dict[Reduction, Column]:
    """Group the block by each set in turn, and give the reductions' columns in the union."""
    branches = []
    for at, key_set in enumerate(sets):
        own_keys = (column if key in key_set else null(key.type) for key, column in keys.items())
        values = (*own_keys, *columns.values(), *(each[at] for each in levels.values()))
        branches.append(Branch(_aggregate(block, key_set, keys, columns), values))
    united_keys = {key: replace(column) for key, column in keys.items()}
    united_columns = {reduction: replace(column) for reduction, column in columns.items()}
    united_levels = {call: Column("grouping", Type.INTEGER) for call in levels}
    names = (*united_keys.values(), *united_columns.values(), *united_levels.values())
    block.group(UnionAll(names, tuple(branches)), united_keys)
    block.aggregates = dict(united_levels)
    return united_columns


def _levels(call: Node, block: Block, sets: list[KeySet]) -> list[Expr]:
    """What GROUPING() gives in each set: a bit for each argument that the set leaves out."""
    args = [holdable(block.bind(arg)) for arg in call.expressions]
    if not 0 < len(args) < 32 or not set(args) <= set(chain(*sets)):
        raise QueryRefused("The arguments of GROUPING must be values of GROUP BY.")
    return [integer(int("".join(str(int(arg not in keys)) for arg in args), 2)) for keys in sets]


def _key_sets(group: Node, bind_key: Callable[[Node], Expr]) -> list[KeySet]:
    def keys_of(node: Node) -> KeySet:
        node = unwrap(node)
        return tuple(map(bind_key, node.expressions if isinstance(node, exp.Tuple) else [node]))

    def sets_of(node: Node) -> list[KeySet]:
        if isinstance(node, exp.GroupingSets):
            return [keys for each in node.expressions for keys in sets_of(each)]
        if not isinstance(node, exp.Rollup | exp.Cube):
            return [keys_of(node)]
        units = [keys_of(each) for each in node.expressions]
        sizes = range(len(units), -1, -1)
        if isinstance(node, exp.Rollup):
            _check_count(len(units) + 1)
            return [tuple(chain(*units[:size])) for size in sizes]
        _check_count(2 ** len(units))
        return [tuple(chain(*some)) for size in sizes for some in combinations(units, size)]

    if not group.expressions:
        raise unsupported(group, "List the values to group by.")
    allow_only(group, "expressions", "all")
    factors = [sets_of(node) for node in group.expressions]
    _check_count(prod(map(len, factors)))
    sets = [tuple(chain(*parts)) for parts in product(*factors)]
    sometimes = set(chain(*sets)) - set.intersection(*map(set, sets or [()]))
    if any(isinstance(key, Literal) for key in sometimes):
        raise QueryRefused(
            "A constant is in some grouping sets and not in others.",
            "Leave it out of GROUP BY, or select it in a subquery.",
        )
    is_distinct = group.args.get("all") is False
    return list({frozenset(keys): keys for keys in sets}.values()) if is_distinct else sets


def _check_count(sets: int) -> None:
    if sets > limits.GROUPING_SETS:
        raise TooLarge(f"GROUP BY makes over {limits.GROUPING_SETS} grouping sets.")
