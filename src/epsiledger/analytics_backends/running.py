"""Buy what a basket lacks from a source, in stages, within one charge."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from epsiledger.analytics_backends.dialects.writer import Writer
from epsiledger.analytics_backends.planner.own_rows import RowsPlan
from epsiledger.analytics_backends.planner.plan import Plan
from epsiledger.analytics_backends.releases.noising import Noiser, Terms
from epsiledger.analytics_backends.releases.pieces import Piece
from epsiledger.analytics_backends.releases.reading import check_runnable, read, writer_for
from epsiledger.analytics_backends.reuse.baskets import Basket, Settled
from epsiledger.analytics_backends.sources.source import Session, check_readable
from epsiledger.analytics_backends.sources.statement_sizes import check_room_for_erased
from epsiledger.errors import QueryRefused, SourceUnavailable
from epsiledger.mechanisms.noise import Noise

_ROUNDED_DOWN = 1 - 1e-12


@dataclass(frozen=True)
class Stage:
    number: int
    settled: Settled
    bought: list[Piece]  # the new ones among its pieces
    family: str


def rehearse(plan: Plan | RowsPlan, session: Session) -> None:
    """Check that the source can run the plan, without reading a private row."""
    check_readable(plan.scans, session)
    if isinstance(plan, Plan):
        check_runnable(plan.releases, session)
    else:
        writer_for(session.dialect, None).relation(plan.relation)
        check_room_for_erased(plan.relation, session)
    writer = Writer(session.dialect)
    for trial in plan.trials:
        try:
            session.fetch(f"SELECT {writer.expression(trial)}")
        except SourceUnavailable:
            raise QueryRefused(
                "The source does not accept a pattern or time zone in this query.",
                "Write the pattern more simply, or check the zone's name.",
            ) from None


def read_and_noise(basket: Basket, session: Session, paid: Noise, now: datetime) -> Iterator[Stage]:
    """Complete the basket, one release at a time. However its draws were planned, together they
    use just what is left of the price.

    Each stage must be recorded before the next is asked for. Whether a later one fails can depend
    on its noisy values, and a retry that drew those again would show them again for nothing.
    """
    before = basket.settled
    left = paid.less(
        paid.total(each.strength for each in before), sum(each.tail for each in before)
    )
    due = basket.strength_due
    stretch = left.strength / due * _ROUNDED_DOWN if due else 0.0
    terms = Terms(stretch, left.tail / max(basket.selections, 1), basket.wish.epsilon, now)
    for number in range(len(before), len(basket.needs)):
        bought, strength, tail = [], 0.0, 0.0
        if purchase := basket.needs[number].purchase:
            bought = Noiser(purchase, read(purchase, session, basket.tables), terms).pieces()
            strength = paid.total(purchase.strengths()) * stretch
            tail = terms.tail if purchase.key_strength else 0.0
            basket.complete(number, bought)
        settled = Settled(pieces=basket.needs[number].found, strength=strength, tail=tail)
        yield Stage(number, settled, bought, basket.family(basket.plan.releases[number]))


def laplace_penalty(plan: Plan) -> float:
    """Laplace noise grows with the number of parts and of a person's cells, Gaussian noise with
    their square roots. Few people spread evenly over every cell, so cells count for less."""
    weight = sum(release.weight for release in plan.releases)
    cells = max(min(release.cells_a_person, 256) for release in plan.releases)
    return float(weight**0.5 * cells**0.15)
