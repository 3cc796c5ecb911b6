"""Run a plan's releases against a source, in stages, within one price."""

from dataclasses import dataclass, replace

from epsiledger.analytics_backends.algebra.relations import Limit, Row
from epsiledger.analytics_backends.dialects.writer import Writer
from epsiledger.analytics_backends.planner.plan import Plan
from epsiledger.analytics_backends.releases.noising import noisy_table
from epsiledger.analytics_backends.releases.reading import read
from epsiledger.analytics_backends.releases.release import Release
from epsiledger.analytics_backends.sources.source import Session
from epsiledger.errors import QueryRefused, SourceUnavailable
from epsiledger.mechanisms.noise import Noise


@dataclass(frozen=True)
class Noised:
    """All that a charge buys. It is differentially private, and may be stored and shared."""

    tables: list[list[Row]]
    notes: list[str]


def rehearse(plan: Plan, session: Session) -> None:
    """Check that the source can run the plan, without reading a private row."""
    writer = Writer(session.dialect)
    empty = (f"SELECT 1 FROM {writer.source(Limit(scan, (), 0))}" for scan in plan.scans)
    session.fetch(" UNION ALL ".join(empty))
    for trial in plan.trials:
        try:
            session.fetch(f"SELECT {writer.expression(trial)}")
        except SourceUnavailable:
            raise QueryRefused(
                "The source does not accept a pattern or time zone in this query.",
                "Write the pattern more simply, or check the zone's name.",
            ) from None


def noise_for(release: Release, plan: Plan, noise: Noise) -> Noise:
    """A release's part of the query's price."""
    selecting = sum(bool(each.keys.private) for each in plan.releases)
    part = noise.share(release.weight / sum(each.weight for each in plan.releases))
    return replace(part, tail=noise.tail / selecting if release.keys.private else 0.0)


def read_and_noise(plan: Plan, session: Session, noise: Noise) -> Noised:
    noised = Noised([], list(plan.release_notes))
    for release in plan.releases:
        own = noise_for(release, plan, noise)
        table, notes = noisy_table(release, read(release, session, noised.tables, own), own)
        noised.tables.append(table)
        noised.notes.extend(notes)
    return noised


def laplace_penalty(plan: Plan) -> float:
    """Laplace noise grows with the number of parts and of a person's cells, Gaussian noise with
    their square roots. Few people spread evenly over every cell, so cells count for less."""
    weight = sum(release.weight for release in plan.releases)
    cells = max(min(release.cells_a_person, 64) for release in plan.releases)
    return float(weight**0.5 * cells**0.25)
