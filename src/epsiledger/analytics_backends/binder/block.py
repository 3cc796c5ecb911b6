"""One SELECT while it is being bound."""

from collections.abc import Callable
from dataclasses import dataclass, field

from epsiledger.analytics_backends.algebra.expressions import (
    Column,
    Expr,
    Literal,
    Type,
    column_for,
    columns_in,
    substitute,
)
from epsiledger.analytics_backends.algebra.relations import Query, Relation, SortKey, extended
from epsiledger.analytics_backends.binder.parse import Node, allow_only
from epsiledger.analytics_backends.binder.scope import Scope
from epsiledger.analytics_backends.functions.casts import expect, holdable
from epsiledger.errors import QueryRefused


@dataclass
class Block:
    """`relation` grows as clauses, subqueries and windows are bound on top of it."""

    relation: Relation
    scope: Scope
    binder: Callable[[Node, "Block"], Expr]
    windows: dict[str, Node] | None = None  # the named ones; None where windows are not allowed
    aggregates: dict[int, Expr] = field(default_factory=dict)  # by the id of their syntax
    # Keys with a subquery in them, which would be another subquery if it were bound again.
    bound_keys: dict[Node, Expr] = field(default_factory=dict)
    _keys: dict[Expr, Column] = field(default_factory=dict)
    _ungrouped: frozenset[Column] = frozenset()
    _held: dict[Expr, Column] = field(default_factory=dict)

    def bind(self, node: Node) -> Expr:
        if self.bound_keys and node in self.bound_keys:
            return self.bound_keys[node]
        return self.binder(node, self)

    def condition(self, node: Node, where: str = "A condition") -> Expr:
        return expect(self.bind(node), Type.BOOLEAN, where)

    def bind_subquery(self, node: Node) -> Query:
        return self.scope.statement.bind_query(node, self.scope)

    def group(self, grouped: Relation, keys: dict[Expr, Column]) -> None:
        """From here on, the input's columns are reached only through these keys."""
        self._ungrouped = frozenset(self.relation.columns) - set(grouped.columns)
        self.relation, self._held = grouped, {}
        self._keys = {key: column for key, column in keys.items() if not isinstance(key, Literal)}

    def lift(self, expr: Expr) -> Expr:
        """The expression in terms of the relation as it now is."""
        lifted = substitute(holdable(expr), self._keys) if self._keys else holdable(expr)
        if stray := columns_in(lifted) & self._ungrouped:
            raise QueryRefused(
                f"The column `{min(column.label for column in stray)}` is neither in GROUP BY "
                "nor inside an aggregate.",
                "Group by it, or aggregate it.",
            )
        return lifted

    def hold(self, expr: Expr) -> Column:
        """A column of the relation that has this value."""
        lifted = self.lift(expr)
        if isinstance(lifted, Column) and lifted in self.relation.columns:
            return lifted
        if lifted not in self._held:
            self._held[lifted] = column_for(lifted)
            self.relation = extended(self.relation, {self._held[lifted]: lifted})
        return self._held[lifted]

    def sort_key(self, ordered: Node, value: Expr | None = None) -> SortKey:
        allow_only(ordered, "this", "desc", "nulls_first")
        column = self.hold(value or self.bind(ordered.this))
        return SortKey(column, bool(ordered.args.get("desc")), bool(ordered.args["nulls_first"]))
