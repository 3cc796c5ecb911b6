"""`epsiledger policy check`. Its counts are exact, for someone who can read the sources anyway."""

from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from pathlib import Path

from epsiledger.analytics_backends.algebra.catalog import CatalogTable
from epsiledger.analytics_backends.algebra.relations import Scan
from epsiledger.analytics_backends.dialects.writer import Writer
from epsiledger.analytics_backends.planner.labelled import Personal, Planning
from epsiledger.analytics_backends.planner.people import label_scan
from epsiledger.gateway.datasets import Edition
from epsiledger.gateway.erasures.scopes import InForce
from epsiledger.gateway.governance.messages import Findings
from epsiledger.gateway.governance.paths import load_policy
from epsiledger.gateway.governance.sources import Sources
from epsiledger.ledger.database import system_clock
from epsiledger.ledger.lineage import History, Lineage, follow
from epsiledger.policy.datasets import Table
from epsiledger.policy.models import Policy
from epsiledger.policy.redaction import MASK


def check_file(path: Path, is_offline: bool) -> Findings:
    policy = load_policy(path)
    if is_offline:
        return Findings(warnings=policy.warnings(), notes=policy.notes())
    findings = Findings(warnings=policy.warnings(), notes=[])
    people = dict.fromkeys(policy.populations, 0)
    places: dict[str, set[str]] = {name: set() for name in policy.datasets}
    with closing(Sources(system_clock(), in_full=True)) as sources:
        for name, dataset in policy.datasets.items():
            if MASK in dataset.source:
                findings.notes.append(f"The source of `{name}` is masked, so it is not opened.")
                continue
            if dataset.party:
                findings.notes.append(
                    f"`{name}` is at the party {dataset.party}, so it is not opened."
                )
                places[name] = sources.places_of(policy, name)
                continue
            opened = sources.open(_for_counting(policy, name), name)
            places[name], edition = opened.places, opened.edition((None, 0), datetime.min, InForce)
            for table in map(edition.catalog.__getitem__, dataset.private_tables):
                rows, with_person, distinct = _counts(edition, table)
                people[dataset.population] = max(people[dataset.population], distinct)
                fate = _fate(dataset.tables[table.name], rows, with_person)
                said = findings.notes if rows == with_person else findings.warnings
                said.append(f"In `{name}`, table `{table.name}`: {fate}.")
    follow(History(Lineage(), set(), 0), policy, places)  # refuses one table with two budgets
    findings.warnings += _delta_warnings(policy, people)
    return findings


def _for_counting(policy: Policy, name: str) -> Policy:
    """With no snapshot to take, and no row that stands in for a missing person."""
    dataset = policy.datasets[name]
    tables = {
        table: own.model_copy(update={"rows_without_person": "left_out"})
        for table, own in dataset.tables.items()
    }
    plain = dataset.model_copy(update={"snapshot": False, "tables": tables})
    return policy.model_copy(update={"datasets": policy.datasets | {name: plain}})


def _counts(edition: Edition, table: CatalogTable) -> tuple[int, int, int]:
    """Rows, rows that have a person, and people, as a query would find them."""
    scan = Scan(table, {column.fresh(): column for column in table.columns.values()})
    labelled = label_scan(scan, Planning(edition.catalog, "day", system_clock()))
    assert isinstance(labelled, Personal)
    with edition.source.session() as session:
        writer = Writer(session.dialect)
        everything, owned = writer.source(scan), writer.source(labelled.relation)
        counts = f"COUNT(*), COUNT(DISTINCT {writer.name(labelled.person)})"
        (found,) = session.fetch(
            f"SELECT (SELECT COUNT(*) FROM {everything}), {counts} FROM {owned}"
        )
    return found[0], found[1], found[2]


def _fate(table: Table, rows: int, with_person: int) -> str:
    if table.person_per_row:
        return "each row is protected, and not someone who has several"
    if with_person == rows:
        return "every row has a person"
    fate = "are left out of every answer" if table.leaves_rows_out else "each count as a person"
    whose = "no person, or several" if table.person_through else "no person"
    return f"{rows - with_person:,} of {rows:,} rows have {whose}, and {fate}"


def _delta_warnings(policy: Policy, people: dict[str, int]) -> Iterator[str]:
    for name, population in policy.populations.items():
        is_known = population.delta_warning(name, population.size or 0)
        if not is_known and (warning := population.delta_warning(name, people[name])):
            yield warning
