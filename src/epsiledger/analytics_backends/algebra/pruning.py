"""Drop what nothing reads, so that no budget is spent on it and equal plans look equal."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TypeVar

from epsiledger.analytics_backends.algebra.expressions import Column, columns_in
from epsiledger.analytics_backends.algebra.relations import (
    Aggregate,
    Branch,
    Extend,
    Relation,
    Scan,
    UnionAll,
    Window,
)

T = TypeVar("T")


def pruned(relation: Relation, wanted: Iterable[Column]) -> Relation:
    needed = set(wanted)

    def kept(by_column: Mapping[Column, T]) -> dict[Column, T]:
        return {column: each for column, each in by_column.items() if column in needed}

    match relation:
        case Scan(_, reads):
            return replace(relation, reads=kept(reads))
        case Extend(below, made) | Window(below, made) if needed.isdisjoint(made):
            return pruned(below, needed)
        case Extend(_, definitions):
            relation = replace(relation, definitions=kept(definitions))
        case Window(_, reductions) | Aggregate(_, _, reductions):
            relation = replace(relation, reductions=kept(reductions))
        case UnionAll(names, branches):
            places = [at for at, name in enumerate(names) if name in needed]
            values = [tuple(branch.values[at] for at in places) for branch in branches]
            return UnionAll(
                tuple(names[at] for at in places),
                tuple(
                    Branch(pruned(branch.relation, columns_in(*own)), own)
                    for branch, own in zip(branches, values, strict=True)
                ),
            )
    passed_on = set() if isinstance(relation, Aggregate) else needed
    read = passed_on | columns_in(*relation.expressions)
    return relation.map_inputs(lambda child: pruned(child, read))
