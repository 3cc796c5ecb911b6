"""Bind scalar expressions."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from sqlglot import exp

from epsiledger.analytics_backends.algebra.expressions import (
    FALSE,
    TRUE,
    Expr,
    Literal,
    Type,
    integer,
    null,
    text,
)
from epsiledger.analytics_backends.binder import subqueries
from epsiledger.analytics_backends.binder.block import Block
from epsiledger.analytics_backends.binder.parse import (
    Node,
    allow_only,
    call_of,
    is_call,
    name_of,
    shown,
    table_of,
    trim_function,
    unsupported,
    unwrap,
)
from epsiledger.analytics_backends.binder.reductions import is_aggregate
from epsiledger.analytics_backends.binder.typed_constants import bind_cast, bind_interval
from epsiledger.analytics_backends.binder.windows import bind_window
from epsiledger.analytics_backends.functions import literals, numbers, texts, times
from epsiledger.analytics_backends.functions.casts import cast, holdable, unify
from epsiledger.analytics_backends.functions.primitives import (
    all_of,
    any_of,
    boolean,
    case,
    negation,
)
from epsiledger.analytics_backends.functions.registry import (
    apply_function,
    comparable,
    compare,
    operate,
)
from epsiledger.errors import QueryRefused

_OPERATORS = {exp.Add: "add", exp.Sub: "sub", exp.Mul: "mul", exp.Div: "div", exp.Mod: "mod"}
_COMPARISONS: dict[type[Node], str] = {
    exp.EQ: "eq",
    exp.NEQ: "ne",
    exp.LT: "lt",
    exp.LTE: "le",
    exp.GT: "gt",
    exp.GTE: "ge",
    exp.NullSafeEQ: "same",
}
_CLOCKS = ("now", "current_timestamp", "transaction_timestamp", "statement_timestamp")


def bind_expression(node: Node, block: Block) -> Expr:
    block.scope.statement.step()
    if id(node) in block.aggregates:
        return block.aggregates[id(node)]
    if is_aggregate(node):
        raise QueryRefused(
            f"The aggregate `{shown(node)}` cannot stand here.",
            "Use aggregates in SELECT, HAVING and ORDER BY, and not inside one another.",
        )
    if called := call_of(node):
        name, args = called
        if name in _CLOCKS and not args:
            return _now(Type.TIMESTAMPTZ, node, block)
        return apply_function(name, map(block.bind, args))
    if type(node) not in _BINDERS:
        raise unsupported(node)
    bound = _BINDERS[type(node)](node, block)
    return negation(bound) if node.args.get("negate") else bound


def operands(node: Node, connective: type[Node]) -> Iterator[Node]:
    """The terms of a chain of AND or OR, which can be too long to recurse into."""
    stack = [node]
    while stack:
        current = unwrap(stack.pop())
        if isinstance(current, connective):
            stack += (current.expression, current.this)
        else:
            yield current


def _sides(node: Node, block: Block) -> tuple[Expr, Expr]:
    return block.bind(node.this), block.bind(node.expression)


def _optional(node: Node, block: Block, name: str) -> Expr | None:
    return block.bind(node.args[name]) if node.args.get(name) else None


def _column(node: exp.Column, block: Block) -> Expr:
    if not isinstance(node.this, exp.Identifier) or node.args.get("join_mark"):
        raise unsupported(node)
    table = table_of(node)
    try:
        return block.scope.resolve(name_of(node.this), table).column
    except QueryRefused as missing:
        if table or not node.this.quoted:
            raise
        raise QueryRefused(missing.cause, f"{missing.way_out} Text takes single quotes.") from None


def _literal(node: Node, _: Block) -> Expr:
    if node.is_number:
        return literals.number(node.name)
    if "\0" in node.name:
        raise QueryRefused("Text cannot hold a NUL character.")
    return Literal(node.name, Type.UNKNOWN)


def _parameter(node: Node, block: Block) -> Expr:
    parameters = block.scope.statement.parameters
    if not node.name.isdigit() or int(node.name[:9]) not in parameters:
        raise QueryRefused(f"The parameter `{shown(node)}` has no value.", "Write the value there.")
    return parameters[int(node.name)]


def _now(kind: Type, _: Node, block: Block) -> Expr:
    statement = block.scope.statement
    statement.reads_clock = True
    return cast(Literal(statement.now, Type.TIMESTAMPTZ), kind)


def _connective(node: Node, block: Block) -> Expr:
    terms = [block.condition(term) for term in operands(node, type(node))]
    return all_of(terms) if isinstance(node, exp.And) else any_of(terms)


def _comparison(node: Node, block: Block) -> Expr:
    operator, right = _COMPARISONS[type(node)], node.expression
    is_any = isinstance(right, exp.Any) or is_call(right, "some")
    if not (is_any or isinstance(right, exp.All) or is_call(right, "all")):
        return compare(operator, *_sides(node, block))
    if operator != ("eq" if is_any else "ne") or len(right.expressions) > 1:
        raise unsupported(node, "Compare with the MIN or MAX of the values.")
    among = unwrap(right.expressions[0] if right.expressions else right.this)
    if isinstance(among, exp.Query):
        found = subqueries.bind_in(node.this, among, block)
    elif isinstance(among, exp.Array):
        found = _is_among(node.this, among.expressions, block)
    else:
        raise unsupported(node, "Write the values as ARRAY[...], or use IN.")
    return found if is_any else negation(found)


def _in(node: Node, block: Block) -> Expr:
    allow_only(node, "this", "expressions", "query")
    if node.args.get("query"):
        return subqueries.bind_in(node.this, node.args["query"], block)
    return _is_among(node.this, node.expressions, block)


def _is_among(sought: Node, items: list[Node], block: Block) -> Expr:
    if not isinstance(sought, exp.Tuple):
        value, *options = comparable([block.bind(each) for each in (sought, *items)])
        return boolean("in", value, *dict.fromkeys(options)) if options else FALSE
    values = [block.bind(each) for each in sought.expressions]
    if any(
        not isinstance(item, exp.Tuple) or len(item.expressions) != len(values) for item in items
    ):
        raise QueryRefused(f"Each row of this IN list must have {len(values)} values.")
    return any_of(
        all_of(map(partial(compare, "eq"), values, map(block.bind, item.expressions)))
        for item in items
    )


def _between(node: Node, block: Block) -> Expr:
    value, low, high = (block.bind(node.args[name]) for name in ("this", "low", "high"))
    orders = [(low, high), (high, low)] if node.args.get("symmetric") else [(low, high)]
    return any_of(
        all_of([compare("le", first, value), compare("le", value, last)]) for first, last in orders
    )


def _is(node: Node, block: Block) -> Expr:
    if isinstance(node.expression, exp.Null):
        return boolean("is_null", holdable(block.bind(node.this)))
    if not isinstance(node.expression, exp.Boolean):
        raise unsupported(node)
    value = block.condition(node.this)
    return boolean("coalesce", value if node.expression.this else negation(value), FALSE)


def _case(node: Node, block: Block) -> Expr:
    subject, arms = _optional(node, block, "this"), node.args["ifs"]
    whens = [
        compare("eq", subject, block.bind(arm.this)) if subject else block.condition(arm.this)
        for arm in arms
    ]
    values = [block.bind(arm.args["true"]) for arm in arms]
    values.append(_optional(node, block, "default") or null(Type.UNKNOWN))
    *thens, otherwise = map(holdable, unify(values, "CASE"))
    return case(list(zip(whens, thens, strict=True)), otherwise)


def _like(node: Node, block: Block, escape: Expr | None = None) -> Expr:
    return texts.like(*_sides(node, block), isinstance(node, exp.ILike), escape)


def _escape(node: Node, block: Block) -> Expr:
    if not isinstance(node.this, exp.Like | exp.ILike):
        raise unsupported(node)
    matched = _like(node.this, block, cast(block.bind(node.expression), Type.TEXT))
    return negation(matched) if node.this.args.get("negate") else matched


def _extract(node: Node, block: Block) -> Expr:
    return times.extract(text(node.this.name), block.bind(node.expression))


def _substring(node: Node, block: Block) -> Expr:
    allow_only(node, "this", "start", "length")
    start, count = _optional(node, block, "start"), _optional(node, block, "length")
    return texts.substring_from(block.bind(node.this), start or integer(1), count)


def _trim(node: Node, block: Block) -> Expr:
    characters = _optional(node, block, "expression")
    return texts.trim(trim_function(node), block.bind(node.this), characters)


def _position(node: Node, block: Block) -> Expr:
    allow_only(node, "this", "substr")
    return texts.strpos(block.bind(node.this), block.bind(node.args["substr"]))


def _negative(node: Node, block: Block) -> Expr:
    value = block.bind(node.this)
    return (
        times.scaled(value, "mul", integer(-1))
        if value.type in times.SPANS
        else numbers.negative(value)
    )


_BINDERS: dict[type[Node], Callable[[Any, Block], Expr]] = {
    exp.Column: _column,
    **dict.fromkeys((exp.Literal, exp.ByteString, exp.RawString), _literal),
    exp.Parameter: _parameter,
    exp.Null: lambda node, block: null(Type.UNKNOWN),
    exp.Boolean: lambda node, block: TRUE if node.this else FALSE,
    exp.Interval: lambda node, block: bind_interval(node),
    exp.CurrentTimestamp: partial(_now, Type.TIMESTAMPTZ),
    exp.Localtimestamp: partial(_now, Type.TIMESTAMP),
    exp.CurrentDate: partial(_now, Type.DATE),
    exp.Paren: lambda node, block: block.bind(unwrap(node)),
    exp.Cast: bind_cast,
    **dict.fromkeys((exp.And, exp.Or), _connective),
    exp.Not: lambda node, block: negation(block.condition(node.this)),
    **dict.fromkeys(_COMPARISONS, _comparison),
    exp.NullSafeNEQ: lambda node, block: negation(compare("same", *_sides(node, block))),
    exp.In: _in,
    exp.Between: _between,
    exp.Is: _is,
    exp.Case: _case,
    **dict.fromkeys(_OPERATORS, lambda node, b: operate(_OPERATORS[type(node)], *_sides(node, b))),
    exp.Neg: _negative,
    exp.Pos: lambda node, block: numbers.number(block.bind(node.this), "+"),
    exp.Pow: lambda node, block: numbers.power(*_sides(node, block)),
    exp.DPipe: lambda node, block: texts.joined(*_sides(node, block)),
    **dict.fromkeys((exp.Like, exp.ILike), _like),
    exp.Escape: _escape,
    exp.RegexpLike: lambda node, block: texts.matches(*_sides(node, block), any_case=False),
    exp.RegexpILike: lambda node, block: texts.matches(*_sides(node, block), any_case=True),
    exp.Substring: _substring,
    exp.Trim: _trim,
    exp.StrPosition: _position,
    exp.Extract: _extract,
    exp.AtTimeZone: lambda node, b: times.at_time_zone(
        b.bind(node.args["zone"]), b.bind(node.this)
    ),
    exp.Window: bind_window,
    exp.Subquery: subqueries.bind_scalar,
    exp.Exists: subqueries.bind_exists,
}
