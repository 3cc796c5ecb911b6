"""The sections that list the ledger's own records, which are read as they are written."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import date
from typing import Any

from sqlalchemy import and_
from sqlmodel import col

from epsiledger.gateway.reports.cells import iso
from epsiledger.gateway.reports.columns import (
    DATASET,
    KIND,
    NUMBER,
    POPULATION,
    QUERY,
    READS,
    SUMMARY,
    TIME,
    TIMES,
    USER,
    VIA,
)
from epsiledger.gateway.reports.model import Column, Row, Section
from epsiledger.gateway.reports.sums import Sums
from epsiledger.ledger.cuts import Cut, read_chain, read_policies
from epsiledger.ledger.database import Ledger
from epsiledger.ledger.events import Kind
from epsiledger.ledger.lineage import Lineage
from epsiledger.ledger.selections import TRAFFIC, Selection
from epsiledger.ledger.tables import Entry, Event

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
_LONG = ("jobs", "free_answers", "refusals", "other_events")  # sections that grow with use

_ENTRY_DETAILS = (  # that a page has no room for
    *("id", "team", "population", "mechanism", "delta", "first_period", "last_period"),
    *("policy_version", "job", "repeats", "hash"),
)
_ENTRY_NAMES = (
    *("sequence", "created_at", "user", "via", "dataset", "query", "reads", "epsilon"),
    *_ENTRY_DETAILS,
)
_EVENT_NAMES = (
    *("sequence", "created_at", "kind", "user", "dataset", "population", "summary", "detail"),
    "hash",
)


def _day(day: date | None) -> str | None:
    return day.isoformat() if day else None


@dataclass(frozen=True)
class Listings:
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
                row["time"] = iso(row["time"])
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
            _ENTRY_DETAILS,
            is_listing=True,
        )

    def policy_changes(self) -> Section:
        """From the versions themselves. Their events say what changed."""
        condition = col(Event.kind) == Kind.POLICY_CHANGE.value
        events = read_chain(self.ledger, Event, _EVENT_NAMES, self.cut.events, condition)
        changes = {event.detail.get("version"): event.detail.get("changes") for event in events}
        rows: list[Row] = [
            {
                "policy_version": stored.version,
                "time": iso(stored.applied_at),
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
        hidden = tuple(name for name in _EVENT_NAMES if name not in {*shown, "created_at"})
        rows = self._event_rows(kinds, shown - {*_EVENT_NAMES, "time"}) if count else ()
        is_listing = key in _LONG
        return Section(key, title, words, columns, rows, count, hidden, is_listing)

    def _event_rows(self, kinds: Collection[str], details: set[str]) -> Iterator[Row]:
        of_kinds = col(Event.kind).in_([str(kind) for kind in kinds])
        chosen = and_(of_kinds, self.selection.of_events(self.lineage))
        for event in read_chain(self.ledger, Event, _EVENT_NAMES, self.cut.events, chosen):
            row: dict[str, Any] = event._asdict()
            row["time"], detail = iso(row.pop("created_at")), row["detail"]
            if "note" in detail:  # which is a decision's reason
                detail.setdefault("reason", detail["note"])
            yield row | {name: detail.pop(name, None) for name in sorted(details)}
