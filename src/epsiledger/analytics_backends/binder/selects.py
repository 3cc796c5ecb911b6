"""Bind one SELECT, clause by clause in the order that SQL evaluates them."""

from dataclasses import dataclass, replace
from functools import partial

from sqlglot import exp

from epsiledger.analytics_backends.algebra.expressions import Column, Expr, Literal, Type
from epsiledger.analytics_backends.algebra.relations import (
    Aggregate,
    Limit,
    Query,
    SortKey,
    filtered,
)
from epsiledger.analytics_backends.binder.block import Block
from epsiledger.analytics_backends.binder.expressions import bind_expression, operands
from epsiledger.analytics_backends.binder.grouping import bind_grouping, find_aggregates
from epsiledger.analytics_backends.binder.output_names import default_name
from epsiledger.analytics_backends.binder.parse import (
    Node,
    allow_only,
    check_unique,
    name_of,
    shown,
    table_of,
    unwrap,
)
from epsiledger.analytics_backends.binder.scope import Scope, check_columns
from epsiledger.analytics_backends.binder.subqueries import filter_by_subquery
from epsiledger.analytics_backends.binder.tables import bind_from
from epsiledger.analytics_backends.functions.casts import cast
from epsiledger.analytics_backends.functions.primitives import all_of
from epsiledger.errors import QueryRefused

_CLAUSES = ("with_", "expressions", "distinct", "from_", "joins", "where", "group", "having")
_LONGEST = 2**60


@dataclass(frozen=True)
class Output:
    name: str
    source: Node | Column

    def bind(self, block: Block) -> Expr:
        return self.source if isinstance(self.source, Column) else block.bind(self.source)


def bind_select(select: Node, scope: Scope) -> Query:
    allow_only(select, *_CLAUSES, "windows", "order", "limit", "offset")
    source = bind_from(select, scope)
    block = Block(source.relation, scope.inner(source.names), bind_expression)
    _filter(select.args.get("where"), block)

    outputs: list[Output] = []
    for node in select.expressions:
        outputs += _outputs(node, block.scope)
        check_columns(len(outputs), "A SELECT")
    if not outputs:
        raise QueryRefused("The query selects nothing.")
    windows = select.args.get("windows") or ()
    later = [*select.expressions, *windows]
    later += [
        select.args[name] for name in ("having", "order", "distinct") if select.args.get(name)
    ]
    calls = list(find_aggregates(later))
    is_grouped = bool(calls or select.args.get("group") or select.args.get("having"))
    if is_grouped:
        bind_grouping(block, select.args.get("group"), calls, lambda n: _key(n, outputs, block))
        _filter(select.args.get("having"), block)

    check_unique((name_of(window.this) for window in windows), "window")
    block.windows = {name_of(window.this): window for window in windows}
    held = tuple((output.name, block.hold(output.bind(block))) for output in outputs)
    order = bind_order(select, held, block)
    if not order and not is_grouped and not select.args.get("distinct"):
        order = source.order
    return limited(select, _distinct(select, Query(block.relation, held, order), block), block)


def _filter(clause: Node | None, block: Block) -> None:
    """Plain terms go first, straight onto the joins that they may belong to."""
    terms = list(operands(clause.this, exp.And)) if clause else []
    plain = [term for term in terms if not term.find(exp.Query)]
    condition = block.lift(all_of([block.condition(term) for term in plain]))
    block.relation = filtered(block.relation, condition)
    for term in terms:
        if term.find(exp.Query) and not filter_by_subquery(term, block):
            condition = block.lift(block.condition(term))
            block.relation = filtered(block.relation, condition)


def _spelling(scope: Scope, column: exp.Column) -> str:
    found = scope.find(name_of(column.this), table_of(column))
    return found.name if found else name_of(column.this)


def _outputs(node: Node, scope: Scope) -> list[Output]:
    if isinstance(node, exp.Alias):
        return [Output(name_of(node.args["alias"]), node.this)]
    if not isinstance(node, exp.Star) and not (isinstance(node, exp.Column) and node.is_star):
        return [Output(default_name(node, partial(_spelling, scope)), node)]
    table = table_of(node)
    allow_only(node.this if table else node)
    if table and not scope.visible(table):
        raise QueryRefused(f"There is no table `{table}` in the FROM clause.")
    return [Output(name.name, name.column) for name in scope.visible(table)]


def _position(node: Node, count: int, clause: str) -> int | None:
    if not isinstance(node.this if isinstance(node, exp.Neg) else node, exp.Literal):
        return None
    if not node.name.isdigit() or not (isinstance(node, exp.Literal) and node.is_number):
        raise QueryRefused(
            f"{clause} {shown(node)} is a constant, and not a column.",
            "Give a column's number, or its name without single quotes.",
        )
    if not 1 <= int(node.name[:9]) <= count:
        raise QueryRefused(f"{clause} {node.name[:9]} is not in the select list.")
    return int(node.name) - 1


def _bare_name(node: Node) -> str | None:
    is_bare = isinstance(node, exp.Column) and not node.table
    return name_of(node.this) if is_bare else None


def _key(node: Node, outputs: list[Output], block: Block) -> Expr:
    """In GROUP BY, a bare name is an input's before it is an output's."""
    name = _bare_name(node)
    named = [each for each in outputs if name and each.name.lower() == name.lower()]
    if (position := _position(node, len(outputs), "GROUP BY")) is not None:
        key = outputs[position]
    elif name and named and not block.scope.find(name):
        key = named[0]
        if any(other.source != key.source for other in named):
            raise QueryRefused(f"GROUP BY `{name}` is ambiguous.", "Use the column's number.")
    else:
        key = Output("", node)
    value = key.bind(block)
    if not isinstance(key.source, Column) and key.source.find(exp.Query):
        block.bound_keys[key.source] = value
    return value


def _sorted_value(node: Node, outputs: tuple[tuple[str, Column], ...], block: Block) -> Expr:
    """In ORDER BY, a bare name is an output's before it is an input's."""
    node = unwrap(node)
    if (position := _position(node, len(outputs), "ORDER BY")) is not None:
        return outputs[position][1]
    wanted = _bare_name(node) or ""
    found = {column for name, column in outputs if name == wanted}
    found = found or {column for name, column in outputs if name.lower() == wanted.lower()}
    if len(found) > 1:
        raise QueryRefused(f"ORDER BY `{wanted}` is ambiguous.", "Use the column's number.")
    return found.pop() if found else block.bind(node)


def bind_order(
    node: Node, outputs: tuple[tuple[str, Column], ...], block: Block
) -> tuple[SortKey, ...]:
    ordering = node.args["order"].expressions if node.args.get("order") else ()
    return tuple(
        block.sort_key(each, _sorted_value(each.this, outputs, block)) for each in ordering
    )


def _distinct(select: Node, query: Query, block: Block) -> Query:
    distinct = select.args.get("distinct")
    if not distinct:
        return query
    if on := distinct.args.get("on"):
        keys = tuple(
            block.hold(_sorted_value(each, query.outputs, block)) for each in on.expressions
        )
        leading = list(dict.fromkeys(key.column for key in query.order))[: len(set(keys))]
        if not set(leading) <= set(keys):
            raise QueryRefused("ORDER BY must begin with the values of DISTINCT ON.")
        return replace(query, relation=Limit(block.relation, query.order, 1, partition=keys))
    if not {key.column for key in query.order} <= set(query.columns):
        raise QueryRefused("With DISTINCT, ORDER BY may use only what is selected.")
    return replace(
        query, relation=Aggregate(query.relation, tuple(dict.fromkeys(query.columns)), {})
    )


def limited(node: Node, query: Query, block: Block) -> Query:
    limit, offset = node.args.get("limit"), node.args.get("offset")
    count = _limit_count(limit, block) if limit else None
    skipped = _offset_count(offset, block) if offset else 0
    if count is None and not skipped:
        return query
    return replace(query, relation=Limit(query.relation, query.order, count, skipped))


def _limit_count(limit: Node, block: Block) -> int | None:
    if isinstance(limit, exp.Fetch):
        allow_only(limit.args.get("limit_options") or exp.LimitOptions(), "rows")
        return _row_count(limit.args["count"], block) if limit.args.get("count") else 1
    allow_only(limit, "expression")
    return None if shown(limit.expression).upper() == "ALL" else _row_count(limit.expression, block)


def _offset_count(offset: Node, block: Block) -> int:
    allow_only(offset, "expression")
    return _row_count(offset.expression, block) or 0


def _row_count(node: Node, block: Block) -> int | None:
    count = cast(block.bind(node), Type.INTEGER)
    if not isinstance(count, Literal) or (count.value or 0) < 0:
        raise QueryRefused("LIMIT and OFFSET must be constants, and not negative.")
    return None if count.value is None else int(min(count.value, _LONGEST))
