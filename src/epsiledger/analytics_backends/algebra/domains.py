"""What is known, without reading a row, of the values that an expression can have."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date
from typing import Any


@dataclass(frozen=True)
class Domain:
    low: Any = None
    high: Any = None
    values: frozenset[Any] | None = None
    nullable: bool = True

    @classmethod
    def of(cls, values: Iterable[Any], nullable: bool = False) -> "Domain":
        listed = frozenset(values)
        present = listed - {None}
        low, high = min(present, default=None), max(present, default=None)
        return cls(low, high, present, nullable or None in listed)

    @property
    def is_bounded(self) -> bool:
        return self.low is not None and self.high is not None

    @property
    def is_empty(self) -> bool:
        """Nothing but NULL is possible."""
        return self.values == frozenset()

    def or_null(self, nullable: bool = True) -> "Domain":
        return replace(self, nullable=self.nullable or nullable)

    def admits(self, value: Any) -> bool:
        if self.values is not None:
            return value in self.values
        return (self.low is None or self.low <= value) and (self.high is None or value <= self.high)

    def is_within(self, other: "Domain") -> bool:
        if self.values is not None:
            return all(map(other.admits, self.values))
        ends_fit = self.is_bounded and other.admits(self.low) and other.admits(self.high)
        return ends_fit and other.values is None

    def intersect(self, other: "Domain") -> "Domain":
        nullable = self.nullable and other.nullable
        for listed, rest in ((self, other), (other, self)):
            if listed.values is not None:
                return Domain.of(filter(rest.admits, listed.values), nullable)
        low = max((end for end in (self.low, other.low) if end is not None), default=None)
        high = min((end for end in (self.high, other.high) if end is not None), default=None)
        if low is not None and high is not None and low > high:
            if isinstance(low, date):
                return Domain.of((), nullable)
            # Only rows that break the policy pass this filter. They count as its nearer bound.
            low = high = self.low if low == self.low else self.high
        return Domain(low, high, None, nullable)


ANYTHING = Domain()


def union(domains: Iterable[Domain]) -> Domain:
    parts = list(domains)
    nullable = any(part.nullable for part in parts)
    if all(part.values is not None for part in parts):
        return Domain.of((value for part in parts for value in part.values or ()), nullable)
    lows = [part.low for part in parts if not part.is_empty]
    highs = [part.high for part in parts if not part.is_empty]
    return Domain(
        None if None in lows else min(lows), None if None in highs else max(highs), None, nullable
    )
