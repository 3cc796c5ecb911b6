"""The sections of a report, and their rows."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from sqlalchemy import and_, select
from sqlmodel import col

from epsiledger.errors import QueryRefused
from epsiledger.gateway.promises import chance_of_guessing, percent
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
from epsiledger.ledger.cuts import Cut, current_cut, read_chain, read_policies
from epsiledger.ledger.database import Ledger
from epsiledger.ledger.events import Kind
from epsiledger.ledger.lineage import Lineage
from epsiledger.ledger.selections import TRAFFIC, Selection
from epsiledger.ledger.tables import DailyTotal, Entry, Event

_DECISIONS = (Kind.PROPOSAL, Kind.BUDGET_REQUEST, Kind.APPROVAL, Kind.DECLINE, Kind.WITHDRAWAL)
_IN_OWN_SECTIONS = (
    *_DECISIONS,
    *TRAFFIC,
    Kind.DISCLOSURE,
    Kind.POLICY_CHANGE,
    Kind.JOB,
    Kind.ERASURE,
    Kind.CERTIFICATE,
)

NUMBER, TIME = Column("sequence", "No.", width=0.62), Column("time", "Time (UTC)", "time", 0.88)
USER, VIA = Column("user", "User"), Column("via", "Through", width=0.8)
DATASET, POPULATION = Column("dataset", "Dataset", width=0.8), Column("population", "Population")
QUERY, READS = Column("query", "Query", "code", 2.7), Column("reads", "Columns read", width=1.5)
TIMES, CHARGES = Column("count", "Times", "count", 0.55), Column("count", "Charges", "count", 0.7)
SUMMARY, KIND = Column("summary", "What happened", width=3), Column("kind", "Kind", "label", 1.1)

_ENTRY_NAMES = (
    *("sequence", "created_at", "user", "via", "dataset", "query", "reads", "epsilon"),
    *("id", "team", "population", "mechanism", "delta", "first_period", "last_period"),
    *("policy_version", "job", "repeats", "hash"),
)
_EVENT_NAMES = (
    *("sequence", "created_at", "kind", "user", "dataset", "population", "summary", "detail"),
    "hash",
)


def make_report(ledger: Ledger, selection: Selection, made_for: str | None = None) -> Report:
    """All is added up here. The listings are read as they are written."""
    cut, made_at = current_cut(ledger), ledger.now()
    stored = policy_at(ledger, cut.policy_version)
    _refuse_empty_selection(ledger, cut, selection)
    sums = add_up(ledger, cut, selection, stored.lineage)
    populations = populations_in(ledger, stored, sums, selection)
    guarantees = [guarantee_of(ledger, cut, each, sums) for each in populations]
    listings = _Listings(ledger, cut, selection, stored.lineage, sums)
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
            {"user": key[0], "code": key[1], "count": count, "time": _iso(sums.last_refusals[key])}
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


def _iso(moment: datetime) -> str:
    return f"{moment.isoformat(timespec='microseconds')}Z"


def _day(day: date | None) -> str | None:
    return day.isoformat() if day else None


@dataclass(frozen=True)
class _Listings:
    ledger: Ledger
    cut: Cut
    selection: Selection
    lineage: Lineage
    sums: Sums

    def charges(self) -> Section:
        def rows() -> Iterator[Row]:
            chosen = self.selection.of_entries(self.lineage)
            names = ["time" if name == "created_at" else name for name in _ENTRY_NAMES]
            for entry in read_chain(self.ledger, Entry, _ENTRY_NAMES, self.cut.entries, chosen):
                row = dict(zip(names, entry, strict=True))
                row["time"] = _iso(row["time"])
                if row["first_period"]:
                    row |= {name: _day(row[name]) for name in ("first_period", "last_period")}
                yield row

        columns = (
            NUMBER,
            TIME,
            USER,
            VIA,
            DATASET,
            QUERY,
            READS,
            Column("epsilon", "ε", "number", 0.6),
        )
        words = (
            "Each entry of the ledger, with its price. A job has one for each of its datasets, "
            "with its spec for a query. Its population pays for the first, and counts one charge."
        )
        return Section(
            "entries",
            "Charged answers",
            words,
            columns,
            rows(),
            self.sums.entries,
            _ENTRY_NAMES[8:],
            True,
        )

    def policy_changes(self) -> Section:
        """From the versions themselves. Their events say what changed."""
        condition = col(Event.kind) == Kind.POLICY_CHANGE.value
        events = read_chain(self.ledger, Event, _EVENT_NAMES, self.cut.events, condition)
        changes = {event.detail.get("version"): event.detail.get("changes") for event in events}
        rows: list[Row] = [
            {
                "policy_version": stored.version,
                "time": _iso(stored.applied_at),
                "user": stored.author,
                "approver": stored.approver,
                "reason": stored.reason,
                "changes": changes.get(stored.version),
                "hash": stored.digest,
            }
            for stored in read_policies(self.ledger, self.cut.policy_version)
            if self.selection.has_day(stored.applied_at.date())
        ]
        columns = (
            Column("policy_version", "Version", width=0.65),
            TIME,
            Column("user", "Author"),
            Column("approver", "Approver"),
            Column("reason", "Reason", width=1.8),
            Column("changes", "Changes", width=3),
        )
        words = "Every version applied in the period, whoever and whatever else is selected."
        return Section(
            "policy_changes", "Policy changes", words, columns, rows, len(rows), ("hash",)
        )

    def disclosures(self) -> Section:
        words = "Exact values that were disclosed with approval. They are outside the guarantee."
        columns = USER, POPULATION, DATASET, SUMMARY
        return self._events("disclosures", "Exact disclosures", words, [Kind.DISCLOSURE], columns)

    def approvals(self) -> Section:
        words = "Proposed changes and requests for budget, and what became of them."
        columns = KIND, USER, SUMMARY, Column("reason", "Reason", width=1.8)
        return self._events("approvals", "Approvals", words, _DECISIONS, columns)

    def jobs(self) -> Section:
        words = "Each job's submission, its owners' decisions, and how it ended."
        return self._events("jobs", "Jobs", words, [Kind.JOB], (USER, SUMMARY))

    def erasures(self) -> Section:
        words = "Requests to forget, and what was done for each. None names a person."
        columns = USER, POPULATION, SUMMARY, Column("reference", "Reference")
        return self._events("erasures", "Erasures", words, [Kind.ERASURE], columns)

    def certificates(self) -> Section:
        words = (
            "How each withdrawn model was made to forget. Each is signed with the ledger's key, "
            "and “epsiledger erasure verify” checks it without the ledger."
        )
        columns = (
            Column("summary", "What happened", width=1.6),
            Column("findings", "Findings", width=2.2, is_whole=True),
            Column("certificate", "Signed certificate", "code", 3, is_whole=True),
        )
        return self._events("certificates", "Certificates", words, [Kind.CERTIFICATE], columns)

    def free_answers(self) -> Section:
        words = "Answers made from noisy values that were already paid for. Repeats share a row."
        columns = USER, VIA, DATASET, QUERY, READS, TIMES
        return self._events("free_answers", "Free answers", words, [Kind.REUSE], columns)

    def refusals(self) -> Section:
        words = "Repeats share a row. A row without a query counts a flood of requests."
        columns = USER, VIA, QUERY, Column("reason", "Reason", width=2.3), TIMES
        return self._events("refusals", "Refused queries", words, [Kind.REFUSAL], columns)

    def other_events(self) -> Section:
        kinds = self.sums.events.keys() - set(_IN_OWN_SECTIONS)
        words = "Sign-ins, tokens and refreshes."
        return self._events("other_events", "Other events", words, kinds, (KIND, USER, SUMMARY))

    def _events(
        self, key: str, title: str, words: str, kinds: Collection[str], columns: tuple[Column, ...]
    ) -> Section:
        count, columns = sum(self.sums.events[kind] for kind in kinds), (NUMBER, TIME, *columns)
        shown = {column.key for column in columns}
        hidden = tuple(name for name in _EVENT_NAMES[2:] if name not in shown)
        rows = self._event_rows(kinds, shown - {*_EVENT_NAMES, "time"}) if count else ()
        is_listing = key not in ("disclosures", "approvals", "erasures", "certificates")
        return Section(key, title, words, columns, rows, count, hidden, is_listing)

    def _event_rows(self, kinds: Collection[str], details: set[str]) -> Iterator[Row]:
        of_kinds = col(Event.kind).in_([str(kind) for kind in kinds])
        chosen = and_(of_kinds, self.selection.of_events(self.lineage))
        for event in read_chain(self.ledger, Event, _EVENT_NAMES, self.cut.events, chosen):
            row: dict[str, Any] = event._asdict()
            row["time"], detail = _iso(row.pop("created_at")), row["detail"]
            if "note" in detail:  # which is a decision's reason
                detail.setdefault("reason", detail["note"])
            yield row | {name: detail.pop(name, None) for name in sorted(details)}
