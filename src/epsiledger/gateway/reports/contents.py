"""A report's sections in order, and those that are added up."""

from sqlalchemy import select

from epsiledger.errors import QueryRefused
from epsiledger.gateway.promises import chance_of_guessing, percent
from epsiledger.gateway.reports.cells import iso
from epsiledger.gateway.reports.columns import CHARGES, DATASET, POPULATION, TIMES, USER, VIA
from epsiledger.gateway.reports.listings import Listings
from epsiledger.gateway.reports.model import Column, Figure, Finding, Report, Row, Section
from epsiledger.gateway.reports.populations import (
    Reported,
    compositions_of,
    guarantee_of,
    policy_at,
    populations_in,
    spenders_of,
)
from epsiledger.gateway.reports.sums import Sums, add_up
from epsiledger.gateway.reports.terms import TERMS
from epsiledger.ledger.cuts import Cut, current_cut, read_policies
from epsiledger.ledger.database import Ledger
from epsiledger.ledger.events import Kind
from epsiledger.ledger.selections import Selection
from epsiledger.ledger.tables import DailyTotal, Event


def make_report(ledger: Ledger, selection: Selection, made_for: str | None = None) -> Report:
    """All is added up here. The listings are read as they are written."""
    cut, made_at = current_cut(ledger), ledger.now()
    stored = policy_at(ledger, cut.policy_version)
    _refuse_empty_selection(ledger, cut, selection)
    sums = add_up(ledger, cut, selection, stored.lineage)
    populations = populations_in(ledger, stored, sums, selection)
    guarantees = [guarantee_of(ledger, cut, each, sums) for each in populations]
    listings = Listings(ledger, cut, selection, stored.lineage, sums)
    changes = listings.policy_changes()
    figures = [
        Figure("charges", "Charged answers", sums.charges),
        Figure("free_answers", "Free answers", sums.requests[Kind.REUSE]),
        Figure("refusals", "Refusals", sums.requests[Kind.REFUSAL]),
        Figure("policy_changes", "Policy changes", changes.count),
        Figure("approvals", "Policy approvals", sums.events[Kind.APPROVAL]),
        Figure("disclosures", "Exact disclosures", len(sums.disclosures)),
    ]
    sections = [
        _guarantees(guarantees),
        _compositions(populations, sums, selection),
        _terms(),
        listings.disclosures(),
        changes,
        listings.approvals(),
        listings.jobs(),
        listings.erasures(),
        listings.certificates(),
        _spenders(populations, sums),
        _refusal_counts(sums),
        _lineage(sums),
        listings.charges(),
        listings.free_answers(),
        listings.refusals(),
        listings.other_events(),
    ]
    findings = [_finding(each) for each in guarantees]
    return Report(made_at, made_for, selection, cut, figures, findings, sections)


def _refuse_empty_selection(ledger: Ledger, cut: Cut, selection: Selection) -> None:
    """A mistyped name must not pass for a clean record."""
    if selection.since and selection.until and selection.since > selection.until:
        raise QueryRefused("The period ends before it begins.", "Swap `since` and `until`.")
    for what in ("user", "dataset", "population"):
        name = getattr(selection, what)
        columns = (getattr(table, what) for table in (DailyTotal, Event))
        policies = read_policies(ledger, cut.policy_version)
        if name and not (
            any(ledger.fetch(select(each).where(each == name).limit(1)) for each in columns)
            or any(name in each.document[f"{what}s"] for each in policies)
        ):
            raise QueryRefused(
                f"The ledger has never had a {what} `{name}`.", "Check its spelling."
            )


def _finding(guarantee: Row) -> Finding:
    now, at_limit = (guarantee[f"whole_person_gain{when}"] for when in ("", "_at_limit"))
    each = "" if guarantee["unit"] == "person" else f" for each {guarantee['unit']}"
    words = (
        f"{percent(guarantee['share'])} of the budget "
        f"(ε = {guarantee['epsilon_limit']:g}, δ = {guarantee['delta_limit']:g}{each}) is spent. "
        "From the noisy answers, a guess at whether someone is in the data, right 50% of the time "
        f"by chance, is now right at most {chance_of_guessing(now)} of the time, and at the "
        f"limit, {chance_of_guessing(at_limit)}. {guarantee['cautions'] or ''}"
    )
    return Finding(guarantee["population"], guarantee["share"], words.strip())


def _table(
    key: str, title: str, words: str, columns: tuple[Column, ...], rows: list[Row]
) -> Section:
    return Section(key, title, words, columns, rows, len(rows))


def _guarantees(rows: list[Row]) -> Section:
    columns = (
        POPULATION,
        Column("promise", "Promise"),
        Column("unit_of_privacy", "Unit of privacy"),
        Column("parameters", "Privacy parameters"),
        Column("trust_model", "Trust model"),
        Column("datasets", "Datasets"),
        Column("former_names", "Also counts"),
        Column("spending", "Spent so far"),
        Column("plain_words", "In plain words"),
        Column("cautions", "Cautions"),
    )
    shown = {column.key for column in columns}
    return Section(
        "guarantees",
        "The guarantee",
        "In the terms of NIST SP 800-226, and for each population's whole life up to this report, "
        "whatever period or user is selected. The limit is the guarantee. Figures for the spending "
        "so far describe this history as if its prices had been fixed beforehand.",
        columns,
        rows,
        len(rows),
        tuple(key for row in rows[:1] for key in row if key not in shown),
        has_cards=True,
    )


def _compositions(populations: list[Reported], sums: Sums, selection: Selection) -> Section:
    return _table(
        "compositions",
        "Spending under each composition",
        "The same charges, added up three ways. Only the enforced mode is a guarantee. The gain is "
        "the most by which an attacker's rate of true alarms can exceed their rate of false ones. "
        "Where the unit is a period, the figures are of the fullest one.",
        (
            POPULATION,
            Column("charges", "Of", "label", 0.7),
            Column("composition", "Composition", "label", 1.1),
            Column("standing", "Standing", "label", 1.1),
            CHARGES,
            Column("epsilon", "ε", "number", 0.7),
            Column("delta", "δ", "number", 0.8),
            Column("gain", "Attacker's gain", "percent", 1.1),
        ),
        [row for each in populations for row in compositions_of(each, sums, selection)],
    )


def _terms() -> Section:
    return _table(
        "assumptions",
        "What the guarantee rests on",
        "Privacy parameters protect no better than the layers beneath them.",
        (Column("topic", "Layer"), Column("statement", "In this system", width=3.3)),
        [{"topic": topic, "statement": statement} for topic, statement in TERMS.items()],
    )


def _spenders(populations: list[Reported], sums: Sums) -> Section:
    rows = [row for each in populations for row in spenders_of(each, sums)]
    return _table(
        "spending_by_user",
        "Spending by user",
        "Each ε is of that user's selected charges alone, in the population's own mode. Shares of "
        "a budget add up; under advanced and Gaussian composition, epsilons do not.",
        (
            POPULATION,
            Column("user", "User", width=1.6),
            CHARGES,
            Column("epsilon", "ε", "number", 0.7),
            Column("share", "Share of the budget", "percent"),
        ),
        sorted(rows, key=lambda row: (row["population"], -row["share"], row["user"])),
    )


def _refusal_counts(sums: Sums) -> Section:
    return _table(
        "refusals_by_user",
        "Refusals by user",
        "Queries of signed-in users that got no answer.",
        (USER, Column("code", "Cause", "label"), Column("time", "Last (UTC)", "time"), TIMES),
        [
            {"user": key[0], "code": key[1], "count": count, "time": iso(sums.last_refusals[key])}
            for key, count in sums.refusals.most_common()
        ],
    )


def _lineage(sums: Sums) -> Section:
    flows = sorted(sums.flows.items(), key=lambda each: [part or "" for part in each[0]])
    return _table(
        "lineage",
        "Lineage",
        "Which tables and columns fed noisy answers, and for whom. The listings that follow give "
        "each answer. A dashboard's slice names all that its dashboard reads, and a job all the "
        "columns of its datasets. What fed an exact result is under Exact disclosures.",
        (
            DATASET,
            Column("table", "Table", width=0.8),
            USER,
            VIA,
            Column("columns", "Columns", width=2.6),
            Column("charged", "Charged", "count", 0.7),
            Column("free", "Free", "count", 0.6),
        ),
        [
            flow._asdict()
            | {"columns": sorted(use.columns), "charged": use.charged, "free": use.free}
            for flow, use in flows
        ],
    )
