"""The one road that every query takes, whichever door it came through.

parse → plan → reuse? → price → charge → read → add noise → record → finish → answer
"""

import json
from datetime import UTC

from epsiledger.analytics_backends.finishing import finish
from epsiledger.analytics_backends.running import Noised, read_and_noise, rehearse
from epsiledger.errors import Conflict
from epsiledger.gateway.budgets import standings_of, tightest
from epsiledger.gateway.gateway import Caller, Gateway
from epsiledger.gateway.messages import Answer, Charge, QueryRequest
from epsiledger.gateway.quotes import Quote, quote, reusable
from epsiledger.ledger.answers import (
    Attempt,
    RequestKey,
    earlier_attempt,
    record_answer,
    record_release,
)
from epsiledger.ledger.chain import digest
from epsiledger.ledger.charges import Order, PolicyChanged, charge
from epsiledger.ledger.tables import Entry, Release


def answer_query(
    gateway: Gateway, caller: Caller, request: QueryRequest, idempotency_key: str | None = None
) -> Answer:
    key = None
    if idempotency_key is not None:
        key = RequestKey(caller.name, idempotency_key, digest(request.model_dump()))
    while True:
        try:
            return _answer(gateway, caller, request, key)
        except PolicyChanged:  # nothing was charged; start again under the new version
            caller = gateway.caller(caller.name)


def _answer(
    gateway: Gateway, caller: Caller, request: QueryRequest, key: RequestKey | None
) -> Answer:
    dataset = caller.dataset_for(request.sql, request.dataset)
    earlier = earlier_attempt(gateway.ledger, key) if key else Attempt()
    if earlier.answer:
        return Answer.model_validate_json(earlier.answer)

    quoted = quote(gateway, caller, dataset, request)
    entry, release = earlier.entry, earlier.release
    if entry:
        _check_same_purchase(entry, quoted)
    else:
        release = reusable(gateway, quoted, request)
    if quoted.price and not release:
        order = Order(
            caller.stored, caller.name, dataset, request.sql, quoted.plan.digest, quoted.price, key
        )
        entry, release = _buy(gateway, quoted, order)

    answer = _finish(gateway, caller, quoted, entry, release)
    if key is None:
        return answer
    return Answer.model_validate_json(record_answer(gateway.ledger, key, answer.model_dump_json()))


def _buy(gateway: Gateway, quoted: Quote, order: Order) -> tuple[Entry, Release]:
    with quoted.edition.source.session() as source:
        rehearse(quoted.plan, source)  # a source that cannot be reached costs nothing
        entry = charge(gateway.ledger, order)  # durable from here on, and never refunded
        _check_same_purchase(entry, quoted)
        noised = read_and_noise(quoted.plan, source, entry.price.noise)
    # If a retry got there first, its noise is the answer, and this draw is never seen.
    content = json.dumps(vars(noised), default=str)
    return entry, record_release(gateway.ledger, entry, quoted.reuse_key, content)


def _check_same_purchase(entry: Entry, quoted: Quote) -> None:
    """A retry may run under the charge that a crash left behind only for what that was for."""
    bought = entry.dataset, entry.population, entry.plan_digest, entry.selects_keys
    plan, population = quoted.plan, quoted.edition.dataset.population
    if bought != (quoted.dataset, population, plan.digest, plan.selects_keys):
        raise Conflict(
            "This Idempotency-Key was charged when its query meant something else: the policy, or "
            "the time that it reads, has changed since.",
            "Use a new key.",
        )


def _finish(
    gateway: Gateway, caller: Caller, quoted: Quote, entry: Entry | None, release: Release | None
) -> Answer:
    noised = Noised(**json.loads(release.content)) if release else Noised([], [])
    rows, intervals = finish(quoted.plan, noised.tables)
    standings = standings_of(gateway, caller, quoted.dataset)
    return Answer(
        columns=quoted.columns,
        rows=rows,
        intervals=intervals,
        charge=Charge.model_validate(entry, from_attributes=True) if entry else None,
        notes=list(dict.fromkeys([*noised.notes, *quoted.plan.notes])),
        as_of=(release.as_of if release else gateway.ledger.now()).replace(tzinfo=UTC),
        budget=tightest(standings, quoted.price or caller.default_price(quoted.dataset))[1],
    )
