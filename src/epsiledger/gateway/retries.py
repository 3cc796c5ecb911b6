"""What a retry may do under the charge that its first try left behind."""

from dataclasses import replace

from epsiledger.analytics_backends.reuse.baskets import Basket
from epsiledger.errors import Conflict
from epsiledger.gateway.quotes import Quote
from epsiledger.ledger.tables import Entry
from epsiledger.mechanisms.costs import Price

# How many times the noise that was asked for a retry may have: without a note, and at all.
_UNNOTICED, _USELESS = 1.05, 32


def check_same_purchase(entry: Entry, quoted: Quote, due: Price | None = None) -> None:
    """A retry may run under the charge that a crash left behind only for what that was for."""
    plan, population = quoted.plan, quoted.edition.dataset.population
    periods = (entry.first_period, entry.last_period) if entry.first_period else None
    bought = entry.dataset, entry.population, entry.plan_digest, periods
    is_covered = not due or (
        due.mechanism == entry.mechanism and entry.selects_keys >= due.selects_keys
    )
    if bought != (quoted.dataset, population, plan.digest, plan.periods) or not is_covered:
        raise Conflict(
            "This Idempotency-Key was charged when its query meant something else: the policy, or "
            "the time that it reads, has changed since.",
            "Use a new key.",
        )


def within_the_charge(entry: Entry, quoted: Quote, basket: Basket) -> Quote:
    """The first try may have paid for less than is needed now, as when the pieces that it counted
    on have expired since."""
    left = quoted.noise_of(entry.price).less(
        basket.wish.noise.total(stage.strength for stage in basket.settled), 0.0
    )
    if basket.strength_due > left.strength * _USELESS:
        raise Conflict(
            "What this Idempotency-Key was charged no longer buys a useful answer: it counted on "
            "earlier answers, which have expired since.",
            "Use a new key.",
        )
    if basket.strength_due <= left.strength * _UNNOTICED:
        return quoted
    note = (
        "This retry ran under the charge of its first try, so what it read has about "
        f"{basket.strength_due / left.strength:.2g} times the noise that was asked for."
    )
    return replace(quoted, notes=(*quoted.notes, note))
