"""Work in pieces, which keeps memory flat."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def spans(total: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, total)) for start in range(0, total, size))


def batches(items: Sequence[Item], size: int) -> Iterator[Sequence[Item]]:
    return (items[span] for span in spans(len(items), size))
