"""A tree over binned features."""

from collections.abc import Callable, Iterable
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from epsiledger.mechanisms.noise import Floats
from epsiledger.policy.columns import Model
from epsiledger.workflows.vertical.binning import MOST_BINS, Binned, Bins
from epsiledger.workflows.vertical.encrypted import Flags

ROOT = 1  # and the children of node n are 2n and 2n + 1


class Split(Model):
    party: str
    feature: Annotated[int, Field(ge=0)]  # its place among the party's
    left: frozenset[Annotated[int, Field(ge=0, le=MOST_BINS)]]  # bins

    def goes_left(self, matrix: Binned) -> Flags:
        is_left = np.zeros(MOST_BINS + 1, np.bool_)
        is_left[list(self.left)] = True
        return is_left.take(matrix[:, self.feature])


Sides = Callable[[Split], Flags]  # who goes left


class Tree(Model):
    splits: dict[int, Split]
    leaves: dict[int, float]

    def values(self, sides: Sides, people: int) -> Floats:
        by_node = np.zeros(max(self.leaves) + 1)
        by_node[list(self.leaves)] = list(self.leaves.values())
        return by_node[leaves_of(self.splits, sides, people)]


def leaves_of(splits: dict[int, Split], sides: Sides, people: int) -> NDArray[np.intp]:
    nodes, reaching = np.empty(people, np.intp), {ROOT: np.arange(people)}
    for node in sorted(splits):
        here = reaching.pop(node)
        goes_left = sides(splits[node]).take(here)
        reaching[2 * node] = here.compress(goes_left)
        reaching[2 * node + 1] = here.compress(~goes_left)
    for leaf, here in reaching.items():
        nodes[here] = leaf
    return nodes


class Part(Model):
    """What one party keeps of a model."""

    bins: dict[str, Bins]
    trees: tuple[Tree, ...] = ()
    splits: tuple[Split, ...] = ()  # of exact trees: a partner's, in order


def in_order(splits: Iterable[Split]) -> tuple[Split, ...]:
    return tuple(sorted(set(splits), key=lambda each: (each.feature, sorted(each.left))))
