"""The one road that every query takes, whichever door it came through.

parse → plan → reuse? → price → charge → read → add noise → record → finish → answer
"""

import time
from dataclasses import replace
from datetime import UTC
from functools import partial

from epsiledger.analytics_backends.finishing import finish
from epsiledger.analytics_backends.reuse.baskets import Basket
from epsiledger.analytics_backends.running import Stage, read_and_noise, rehearse
from epsiledger.gateway.budgets import tightest
from epsiledger.gateway.callers import Caller
from epsiledger.gateway.gateway import Gateway
from epsiledger.gateway.messages import Answer, Charge, QueryRequest
from epsiledger.gateway.outcomes import Outcome
from epsiledger.gateway.precision import at_the_precision_asked, is_within
from epsiledger.gateway.quotes import Quote, TooDear, quote
from epsiledger.gateway.retries import check_same_purchase, within_the_charge
from epsiledger.gateway.steps import Step
from epsiledger.ledger import tables
from epsiledger.ledger.answers import (
    Attempt,
    RequestKey,
    earlier_attempt,
    record_answer,
    record_stage,
)
from epsiledger.ledger.chain import digest
from epsiledger.ledger.charges import Order, Outdated, charge
from epsiledger.ledger.tables import Entry


def answer_query(
    gateway: Gateway,
    caller: Caller,
    request: QueryRequest,
    idempotency_key: str | None = None,
    door: str = "http",
) -> Answer:
    key, outcome, start = None, Outcome(caller, request, door), time.perf_counter()
    if idempotency_key is not None:
        key = RequestKey(caller.name, idempotency_key, digest(request.model_dump()))
    try:
        with gateway.admission.of_user(caller.name, caller.via) as has_waited:
            if has_waited:
                outcome.caller = gateway.again(caller)
            while outcome.answer is None:
                try:
                    outcome.answer = _answer(gateway, outcome, key)
                except Outdated:  # start again, from what the ledger now holds
                    outcome.caller = gateway.again(outcome.caller)
        return outcome.answer
    except Exception as error:
        outcome.error = error
        raise
    finally:
        outcome.seconds = time.perf_counter() - start
        for watcher in gateway.watchers:
            watcher.observe(outcome)


def _answer(gateway: Gateway, outcome: Outcome, key: RequestKey | None) -> Answer:
    """Parse, plan and price. It notes the dataset and the plan in `outcome` as it learns them."""
    caller, request, ledger = outcome.caller, outcome.request, gateway.ledger
    outcome.dataset = dataset = caller.dataset_for(request.sql, request.dataset)
    if key and (earlier := earlier_attempt(ledger, key)).answer:
        if earlier.dataset in caller.stored.policy.datasets:  # the SQL may now fit another
            caller.dataset_for(request.sql, earlier.dataset)
        return Answer.model_validate_json(earlier.answer)

    quoted = quote(gateway, caller, dataset, request)
    outcome.plan = quoted.plan
    # A key may have a charge to go on from, which a replay would not show.
    answer = None if key else gateway.replays.recall(caller, quoted.plan, request)
    if answer is None:
        # This calls `_release` once, or again at other prices for an `error` or a short budget.
        answer = at_the_precision_asked(quoted, key, partial(_release, gateway, caller))
        gateway.replays.keep(caller, quoted.plan, request, answer)
    if key is None:
        return answer
    stored = record_answer(ledger, key, answer.model_dump_json(), not answer.charge, dataset)
    if stored is None:
        raise Outdated
    return Answer.model_validate_json(stored)


def _release(gateway: Gateway, caller: Caller, quoted: Quote, key: RequestKey | None) -> Step:
    """At one price: reuse the stored pieces that serve, buy the rest, and finish."""
    earlier = earlier_attempt(gateway.ledger, key) if key else Attempt()
    if earlier.entry:
        check_same_purchase(earlier.entry, quoted)
    basket = quoted.basket(earlier.stages)

    if not basket.purchases:
        step = _finish(gateway, caller, quoted, basket, earlier.entry)
        rests_on_tolerance = quoted.tolerance and basket.is_less_than_wished and not earlier.entry
        if rests_on_tolerance and not is_within(step.answer, quoted.tolerance):
            return _release(gateway, caller, replace(quoted, tolerance=0), key)
        return step

    if earlier.entry:
        quoted = within_the_charge(earlier.entry, quoted, basket)
    if earlier.entry or quoted.only_from is not None:  # nobody else's purchase could serve it
        entry = _buy(gateway, caller, quoted, basket, key)
    else:
        # Whoever is buying the same gets to finish, and the shelf is then looked at again.
        with gateway.flights.turn(quoted.plan.digest) as unbought_at:
            basket = quoted.basket()
            entry = _buy(gateway, caller, quoted, basket, key, unbought_at)
    return _finish(gateway, caller, quoted, basket, entry)


def _buy(
    gateway: Gateway,
    caller: Caller,
    quoted: Quote,
    basket: Basket,
    key: RequestKey | None,
    unbought_at: int | None = None,
) -> Entry | None:
    """Charge, read, add noise and record. It fills the basket, and gives None if that was full."""
    ledger, plan, price = gateway.ledger, quoted.plan, quoted.due(basket)
    if price is None:
        return None
    if not quoted.allows(price):
        raise TooDear
    order = Order(
        stored=caller.stored,
        user=caller.name,
        via=caller.via,
        dataset=quoted.dataset,
        query=quoted.request.sql,
        plan_digest=plan.digest,
        periods=plan.periods,
        reads=plan.reads,
        price=price,
        key=key,
        unbought_at=unbought_at,
    )
    with (
        gateway.admission.to_source(quoted.dataset, caller.name),
        quoted.edition.source.session() as source,
    ):
        rehearse(plan, source)  # a source that cannot be reached costs nothing
        entry = charge(ledger, order)  # durable from here on, and never refunded
        check_same_purchase(entry, quoted, price)
        as_of = quoted.edition.as_of(ledger.now())
        for stage in read_and_noise(basket, source, quoted.noise_of(entry.price), as_of):
            if not record_stage(ledger, *_ledger_rows(stage, entry, quoted, has_key=bool(key))):
                raise Outdated  # a retry got there first, and this draw is never seen
    return entry


def _finish(
    gateway: Gateway, caller: Caller, quoted: Quote, basket: Basket, entry: Entry | None
) -> Step:
    """Run the rest of the SQL on the noisy values."""
    noised = basket.noised()
    if entry and entry.sequence > caller.last_entry:
        caller = replace(caller, last_entry=entry.sequence)
    rows, intervals = finish(quoted.plan, noised.tables)
    as_of = noised.as_of or gateway.ledger.now()
    answer = Answer.model_construct(
        columns=quoted.columns,
        rows=rows,
        intervals=intervals,
        charge=Charge.model_validate(entry, from_attributes=True) if entry else None,
        notes=list(dict.fromkeys([*quoted.notes, *noised.notes, *quoted.plan.notes])),
        as_of=as_of.replace(tzinfo=UTC),
        budget=tightest(gateway, caller, quoted, quoted.price)[1],
    )
    return Step(answer, entry, basket.surplus)


def _ledger_rows(
    stage: Stage, entry: Entry, quoted: Quote, has_key: bool
) -> tuple[tables.Stage, list[tables.StoredPiece]]:
    settled = tables.Stage(
        entry_id=entry.id,
        number=stage.number,
        is_last=stage.number == len(quoted.plan.releases) - 1,
        content=stage.settled.model_dump_json() if has_key else "",  # only a retry reads it
    )
    return settled, [
        tables.StoredPiece(
            id=piece.id,
            entry_id=entry.id,
            sequence=entry.sequence,
            family=quoted.family(stage.family),
            outline=quoted.plan.releases[stage.number].outline,
            erasures=len(quoted.edition.erased.erasures),
            expires_at=quoted.edition.ends_at,
            strength=piece.about.strength,
            about=piece.about.model_dump_json(),
            content=piece.model_dump_json(),
        )
        for piece in stage.bought
    ]
