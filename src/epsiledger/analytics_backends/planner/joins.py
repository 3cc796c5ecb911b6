"""Label a join, or refuse it: no row may come to depend on two people."""

from collections.abc import Sequence
from dataclasses import replace

from epsiledger.analytics_backends import limits, local
from epsiledger.analytics_backends.algebra.expressions import (
    TRUE,
    Column,
    Expr,
    Type,
    args_of,
    columns_in,
    conjuncts,
)
from epsiledger.analytics_backends.algebra.pruning import pruned
from epsiledger.analytics_backends.algebra.relations import (
    Aggregate,
    Extend,
    Filter,
    Join,
    JoinKind,
    Reduction,
    Relation,
    Scan,
    Shipped,
    filtered,
)
from epsiledger.analytics_backends.functions.primitives import all_of, boolean, choice, is_known
from epsiledger.analytics_backends.inference.facts import Facts, Origin
from epsiledger.analytics_backends.planner.intervals import resolved
from epsiledger.analytics_backends.planner.labelled import Labelled, Personal, Planning, Shared
from epsiledger.errors import QueryRefused

_ONLY_FILTERS = (JoinKind.SEMI, JoinKind.ANTI)


def label_join(join: Join, left: Labelled, right: Labelled, planning: Planning) -> Labelled:
    if isinstance(left, Shared) and isinstance(right, Personal):
        if join.kind is not JoinKind.INNER:
            raise _reveals_matches()
        join, left, right = replace(join, left=join.right, right=join.left), right, left
    if join.is_scalar and isinstance(right, Personal) and right.rows == 1:
        right = planning.capped(right)
    if join.is_scalar and _matches(join, right) > 1:
        raise QueryRefused(
            "A subquery that stands for one value could give several rows.",
            "Make it an aggregate, or end it with LIMIT 1.",
        )
    if isinstance(left, Personal) and isinstance(right, Personal):
        return _join_people(join, left, right, planning)
    assert isinstance(right, Shared)
    if isinstance(left, Personal):
        return _join_shared_rows(join, left, right, planning)
    assert isinstance(left, Shared)
    spans = {**left.spans, **right.spans}
    joined = Join(join.kind, left.relation, right.relation, resolved(join.condition, spans))
    is_lookup = join.kind in _ONLY_FILTERS or right.is_unique_on(_equated(join, right))
    return Shared(
        relation=joined,
        facts=_facts(join, left, right),
        rows=left.rows * (1 if is_lookup else max(right.rows, 1))
        + right.rows * (join.kind is JoinKind.FULL),
        unique=left.unique if is_lookup and join.kind is not JoinKind.FULL else frozenset(),
        is_released=left.is_released or right.is_released,
        spans=spans,
    )


def _reveals_matches() -> QueryRefused:
    return QueryRefused(
        "Public or noisy rows cannot be kept or dropped by whether private rows match them: "
        "that would show whether one person is there.",
        "Start from the private table, or aggregate it first and join the result. "
        "Public keys get a row even where nobody matches.",
    )


def _equalities(join: Join, side: Labelled, *functions: str) -> list[tuple[Column, Expr]]:
    """Each column of this side that the join equates with something from the other."""
    own = set(side.relation.columns)
    return [
        (mine, theirs)
        for sides in (args_of(each, *functions) for each in conjuncts(join.condition))
        for mine, theirs in zip(map(_bare, sides), map(_bare, reversed(sides)), strict=True)
        if isinstance(mine, Column) and mine in own and own.isdisjoint(columns_in(theirs))
    ]


def _bare(expr: Expr) -> Expr:
    return (args_of(expr, "as") or (expr,))[0]


def _equated(join: Join, side: Labelled) -> list[Column]:
    return [mine for mine, _ in _equalities(join, side, "eq", "same")]


def _matches(join: Join, side: Labelled) -> int:
    """The most rows of this side that one row of the other can match."""
    keys = tuple(dict.fromkeys(_equated(join, side)))
    if side.is_unique_on(keys):
        return 1
    if not isinstance(side, Shared) or side.is_released:
        return max(side.rows, 2)
    count, most = Column("count", Type.INTEGER), Column("count", Type.INTEGER)
    present = filtered(side.relation, all_of(is_known(k) for k, _ in _equalities(join, side, "eq")))
    counts = Aggregate(present, keys, {count: Reduction("count", (TRUE,))})
    largest = Aggregate(counts, (), {most: Reduction("max", (count,))})
    return local.run(pruned(largest, [most]), [most])[0][0] or 1


def _facts(join: Join, left: Labelled, right: Labelled) -> Facts:
    if join.kind in (JoinKind.INNER, JoinKind.SEMI):
        return left.facts.beside(right.facts).given(join.condition)
    optional = right.facts.of_columns(right.relation.columns, nullable=True)
    if join.kind is JoinKind.FULL:
        return left.facts.of_columns(left.relation.columns, nullable=True).beside(optional)
    return left.facts.beside(optional)


def _limit_rows(rows: int) -> int:
    if rows > limits.JOINED_ROWS_A_PERSON:
        raise QueryRefused(
            f"This join could make {rows:,} rows of one person, and the limit is "
            f"{limits.JOINED_ROWS_A_PERSON:,}.",
            "Aggregate one side by person first, or join on a unique key. "
            "A lower max_rows in the policy also helps.",
        )
    return rows


def _join_shared_rows(join: Join, left: Personal, right: Shared, planning: Planning) -> Personal:
    if join.kind is JoinKind.FULL:
        raise _reveals_matches()
    matches = _matches(join, right)
    if matches > 1:
        _limit_rows(left.rows * matches)
        left = planning.capped(left)

    columns = join.right.columns
    origin = Origin(right.relation, right.rows, right.is_released)
    known = replace(right.facts.of_columns(columns), origins=dict.fromkeys(columns, origin))
    facts = _facts(join, left, replace(right, facts=known))
    if join.kind is JoinKind.INNER:
        pairs = _equalities(join, right, "eq", "same")
        equals = {facts.in_full(theirs): mine for mine, theirs in pairs if columns_in(theirs)}
        facts = replace(facts, equals={**equals, **facts.equals})

    joined = Join(join.kind, left.relation, _for_source(right, columns), join.condition)
    if matches == 1 or join.kind in _ONLY_FILTERS:
        return replace(left, relation=joined, facts=facts)
    return replace(left, relation=joined, facts=facts, rows=left.rows * matches, unique=frozenset())


def _for_source(shared: Shared, columns: Sequence[Column]) -> Relation:
    """The source reads a public table itself. Anything more is worked out here, since the source
    could break ties, or round, in ways that depend on its plan and so on private rows."""
    if all(isinstance(part, Scan | Filter | Extend) for part in shared.relation.walk()):
        return shared.relation
    shipped = Shipped(pruned(shared.relation, columns), tuple(columns))
    if not shared.is_released:  # one that is too large is refused now, before the charge
        local.run(shipped.local, columns, most_rows=limits.ROWS_SENT_TO_SOURCE)
    return shipped


def _join_people(join: Join, left: Personal, right: Personal, planning: Planning) -> Personal:
    condition = _on_one_person(join, left, right)
    left_keys, right_keys = _equated(join, left), _equated(join, right)
    if not (left.is_unique_on(left_keys) or right.is_unique_on(right_keys)):
        if right.rows > 1:
            left = planning.capped(left)
        if not left.is_unique_on(left_keys):
            right = planning.capped(right)

    facts = _facts(join, left, right)
    relation: Relation = Join(join.kind, left.relation, right.relation, condition)
    joined = replace(left, relation=relation, facts=facts)
    if join.kind is JoinKind.FULL:
        return _from_either_side(joined, left, right)
    if join.kind in _ONLY_FILTERS or right.is_unique_on(right_keys):
        return joined  # a row for each of the left's, at most
    if left.is_unique_on(left_keys) and join.kind is JoinKind.INNER:
        return replace(joined, rows=right.rows, unique=right.unique, is_capped=right.is_capped)
    is_lookup = left.is_unique_on(left_keys)
    return replace(
        joined,
        rows=left.rows + right.rows - 1 if is_lookup else _limit_rows(left.rows * right.rows),
        unique=frozenset(),
        is_capped=left.is_capped and right.is_capped,
    )


def _from_either_side(joined: Personal, left: Personal, right: Personal) -> Personal:
    person = Column("person", left.person.type)
    return Personal(
        relation=Extend(joined.relation, {person: choice("coalesce", left.person, right.person)}),
        facts=joined.facts,
        rows=_limit_rows(max(left.rows * right.rows, left.rows + right.rows)),
        person=person,
        numbered=numbered_once([left, right]),
    )


def _on_one_person(join: Join, left: Personal, right: Personal) -> Expr:
    """The join's condition, which must already say that both rows are one person's. The equality
    of the traced persons is added all the same, so that privacy does not rest on that check."""
    is_numbered = bool(left.numbered or right.numbered)
    pairs = [
        (mine, theirs)
        for mine, theirs in _equalities(join, left, *("eq",) if is_numbered else ("eq", "same"))
        if isinstance(theirs, Column) and mine.identifies and mine.identifies == theirs.identifies
    ]
    if not pairs or left.person.type is not right.person.type:
        raise QueryRefused(
            "Private tables can be joined only person to person: otherwise one person's rows "
            "would change what others contribute.",
            "Put a plain equality of two person columns of the same type, such as "
            "a.person_id = b.person_id, at the top level of ON or WHERE.",
        )
    if (left.person, right.person) in _equalities(join, left, "eq"):
        return join.condition
    return all_of([boolean("eq", left.person, right.person), join.condition])


def numbered_once(sides: Sequence[Personal]) -> frozenset[str]:
    """Row numbers differ from one reading to the next, so a row read twice would be two people."""
    tables = [table for side in sides for table in side.numbered]
    if len(set(tables)) < len(tables):
        raise QueryRefused(
            f"Rows of `{max(tables, key=tables.count)}` that have no person column cannot be "
            "read twice into one aggregate.",
            "Aggregate each part by itself, or use CASE or FILTER on one reading.",
        )
    return frozenset(tables)
