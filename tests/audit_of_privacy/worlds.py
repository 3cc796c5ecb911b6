"""Answer a case again and again on one table, as the release path does but without its ledger."""

from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pytest

from epsiledger.analytics_backends import running
from epsiledger.analytics_backends.finishing import finish
from epsiledger.analytics_backends.reuse.baskets import fill_basket
from epsiledger.gateway.messages import QueryRequest
from epsiledger.gateway.quotes import quote
from epsiledger.mechanisms.costs import Cost
from tests.audit_of_privacy.cases import COLUMNS, together
from tests.support.gateways import Site, policy_for

EPSILON, DELTA = 2.0, 0.01  # so large a delta can be measured


@dataclass(frozen=True)
class Shown:
    rows: list
    intervals: list
    notes: list[str]
    cost: Cost


def requests_of(case, mechanism):
    return [
        QueryRequest(sql=case.sql, epsilon=EPSILON * share, delta=DELTA, mechanism=mechanism)
        for share in case.steps
    ]


@contextmanager
def site_of(case, mechanism, has_target):
    crowd = case.crowd.format(edge=case.edge.get(mechanism))
    table = {"person": "p", "max_rows": case.max_rows, "columns": COLUMNS}
    table |= {"time": "day"} if case.unit != "person" else {}
    with TemporaryDirectory() as name:
        source = Path(name) / "t.duckdb"
        with duckdb.connect(source) as database:
            database.execute(f"CREATE TABLE t AS {together(crowd, *[case.target] * has_target)}")
        policy = policy_for(source, {"t": table})
        policy["populations"]["people"] |= {"unit": case.unit}
        policy["populations"]["people"]["budget"]["delta"] = 0.5
        policy["datasets"]["data"]["query"]["tolerance"] = 0
        with closing(Site(policy, Path(name) / "state")) as site:
            yield site


@contextmanager
def answering(site, requests):
    """Gives a function that asks the requests in turn, as if for the first time."""
    caller = site.gateway.caller("ana")
    quotes = [quote(site.gateway, caller, "data", request) for request in requests]
    wishes = [each.basket().wish for each in quotes]
    with ExitStack() as stack:
        session = stack.enter_context(quotes[0].edition.source.session())
        fetch = cache(session.execute)
        session = replace(session, execute=lambda statements: fetch(tuple(statements)))
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setattr(running, "read", _once(running.read))

        def ask():
            shelves = {}
            pairs = zip(quotes, wishes, strict=True)
            return [_answer(*pair, session, shelves, site.clock()) for pair in pairs]

        yield ask


def _once(read):
    """The exact sums are the same in every run, unless they depend on an earlier stage's noise."""
    known = {}

    def read_once(purchase, session, earlier):
        if purchase.whole.stages:
            return read(purchase, session, earlier)
        key = purchase.whole, *purchase.strengths()
        if key not in known:
            known[key] = read(purchase, session, earlier)
        return known[key]

    return read_once


def _answer(quoted, wish, session, shelves, now):
    basket = fill_basket(quoted.plan, wish, lambda family, _: shelves.get(family, ()))
    price = quoted.due(basket)
    for stage in running.read_and_noise(basket, session, quoted.noise_of(price), now):
        stored = [(piece.about, lambda piece=piece: piece) for piece in stage.bought]
        shelves[stage.family] = [*stored, *shelves.get(stage.family, ())]
    noised = basket.noised()
    return Shown(*finish(quoted.plan, noised.tables), noised.notes, price.cost)
