"""The types of a statement's parameters and columns, without planning or running it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from sqlglot import exp

from epsiledger.analytics_backends.algebra.catalog import Catalog
from epsiledger.analytics_backends.algebra.expressions import Expr, Placeholder, Type
from epsiledger.analytics_backends.binder.parse import parse, too_deep
from epsiledger.analytics_backends.binder.queries import bind
from epsiledger.analytics_backends.functions.literals import SAMPLES, read_as


@dataclass(frozen=True)
class Description:
    parameters: dict[int, Type]  # by number, from 1
    columns: list[tuple[str, Type]]


def describe(sql: str, catalog: Catalog, now: datetime, given: Mapping[int, Type]) -> Description:
    """A parameter whose type is not given takes the first one that it meets, or else text."""
    syntax = parse(sql)
    numbers = {int(n.name[:9]) for n in syntax.find_all(exp.Parameter) if n.name.isdigit()}
    untyped = {n: Placeholder(SAMPLES[Type.TEXT], Type.UNKNOWN) for n in numbers - given.keys()}
    typed: dict[int, Expr] = {n: read_as(SAMPLES[kind], kind) for n, kind in given.items()}
    try:
        query, _ = bind(syntax, catalog, now, {**typed, **untyped})
    except RecursionError:
        raise too_deep() from None
    met = {number: (*each.met, Type.TEXT)[0] for number, each in untyped.items()}
    inferred = {n: Type.INTERVAL if kind is Type.CALENDAR else kind for n, kind in met.items()}
    return Description({**given, **inferred}, [(name, each.type) for name, each in query.outputs])
