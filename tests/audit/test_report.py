"""What a report says, and that each format keeps text as text."""

import csv
import io
import json
import math
import re
from datetime import date, timedelta
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pypdf import PdfReader

from epsiledger.errors import QueryRefused
from epsiledger.gateway.reports import pdf
from epsiledger.gateway.reports.contents import make_report
from epsiledger.gateway.reports.formats import write_report
from epsiledger.gateway.reports.plain import csv_cell
from epsiledger.ledger import cuts
from epsiledger.ledger.audit import list_entries
from epsiledger.ledger.events import Kind
from epsiledger.ledger.selections import Selection
from epsiledger.policy.models import Policy
from tests.audit.histories import apply_monthly, buy, live_a_while, note
from tests.support.big_ledger import fill_ledger
from tests.support.policies import apply_policy

on_sqlite = pytest.mark.parametrize("where", ["sqlite"], indirect=True)
HOSTILE = "=1+1 <script>alert(1)</script> <font size=99>&amp; Дмитрий 山田 של \u202e\x07 \"';=2"


def written(books, format_name, **chosen):
    return b"".join(write_report(make_report(books.ledger, Selection(**chosen)), format_name))


def report(books, **chosen):
    return json.loads(written(books, "json", **chosen))


def pdf_text(content):
    return re.sub(
        r"\s", "", "".join(page.extract_text() for page in PdfReader(io.BytesIO(content)).pages)
    )


def test_a_selection_narrows_the_listing_but_not_the_guarantee(books):
    buy(books, 0.1)
    books.clock.now += timedelta(days=1)
    buy(books, 0.2), buy(books, 0.4, "ben")
    note(books, Kind.DISCLOSURE, "ben", population="patients")
    found = report(books, since=date(2026, 1, 15), until=date(2026, 1, 15), user="ana")
    assert [entry["epsilon"] for entry in found["entries"]] == [0.2]
    assert found["policy_changes"] == found["disclosures"] == []
    (guarantee,) = found["guarantees"]
    assert (guarantee["epsilon_spent"], guarantee["disclosures"]) == (0.7, 1)
    assert guarantee["gain"] == pytest.approx(math.tanh(0.35))
    assert "66.9% of the time, and at the limit, 73.2%" in guarantee["plain_words"]
    assert "exact disclosure is outside" in found["findings"][0]["words"]
    modes = {(row["charges"], row["composition"]): row for row in found["compositions"]}
    assert [key for key, row in modes.items() if row["standing"] == "enforced"] == [
        ("lifetime", "basic"),
        ("selected", "basic"),
    ]
    assert modes["selected", "basic"]["epsilon"] == 0.2
    assert len(report(books)["disclosures"]) == 1


def test_renamed_and_retired_populations_keep_their_spending(books, monkeypatch):
    monkeypatch.setattr(cuts, "_STRETCH", 11)
    monkeypatch.setattr(cuts, "_PAGE_ROWS", 4)
    monkeypatch.setattr(cuts, "_PAGE_CHARACTERS", 13)
    dataset, population = live_a_while(books, seed=3)
    books.apply({dataset: (population, "file")}, budget=0.01)
    entries = list_entries(books.ledger, 0, 999)
    own = [entry for entry in entries if entry.dataset != "hr"]
    whole = report(books)
    assert [entry["hash"] for entry in whole["entries"]] == [entry.hash for entry in entries]
    lowered, retired = whole["guarantees"]
    assert lowered["epsilon_spent"] == pytest.approx(sum(entry.epsilon for entry in own))
    assert "More was spent" in lowered["cautions"] and lowered["gain_at_limit"] == lowered["gain"]
    assert "under a limit of ε = 50" in lowered["cautions"]
    assert retired["population"] == "staff" and "left the policy" in retired["cautions"]
    assert sum(row["charged"] for row in whole["lineage"]) == len(entries)
    assert whole["summary"]["refusals"] == len(whole["refusals"]) > 0
    for chosen in ({"dataset": dataset}, {"population": population}):
        found = report(books, **chosen)
        assert [entry["id"] for entry in found["entries"]] == [entry.id for entry in own]
        assert [each["population"] for each in found["guarantees"]] == [population]


@on_sqlite
def test_each_population_is_told_who_sees_its_own_rows(books):
    enclave = {"platform": "nitro", "measurements": ["0" * 96], "test_root": "0" * 64}
    loose = {"person": "p", "rows_without_person": "own_person"}
    held = {"here": ("file", loose), "there": ("party://north", {"person": "p"})}
    policy = Policy(
        populations={name: {"budget": {"epsilon": 1, "delta": 1e-6}} for name in held},
        datasets={
            name: {"population": name, "source": source, "tables": {"t": table}}
            for name, (source, table) in held.items()
        },
        users={"ana": {}},
        parties={"north": {"owners": ["ana"]}, "vault": {"owners": ["ana"], "enclave": enclave}},
    )
    apply_policy(books.ledger, policy, {name: {source} for name, (source, _) in held.items()})
    note(books, Kind.JOB)
    found = report(books)
    here, there = found["guarantees"]
    assert re.fullmatch(r"Central: [^(]+", here["trust_model"])
    assert re.fullmatch(r"Distributed: .*\(north\).*enclave \(vault\).*", there["trust_model"])
    assert ["TEST ROOT" in each["cautions"] for each in (here, there)] == [False, True]
    assert ["without a person" in each["cautions"] for each in (here, there)] == [True, False]
    assert (len(found["jobs"]), found["other_events"]) == (1, [])


@on_sqlite
def test_a_population_of_periods_is_told_what_they_add_up_to(books):
    apply_monthly(books)
    found = report(books)
    (guarantee,) = found["guarantees"]
    assert guarantee["epsilon_spent"] == 0.9  # in November
    assert guarantee["whole_person_gain"] == pytest.approx(math.tanh((0.9 + 0.7 + 0.4) / 2))
    assert guarantee["whole_person_gain_at_limit"] == pytest.approx(math.tanh(3 / 2), rel=1e-5)
    assert "all 3 months so far is protected at epsilon 3" in guarantee["promise"]
    assert found["entries"][0]["last_period"] == "2025-12-01"


@on_sqlite
@pytest.mark.parametrize(
    "chosen", [{"user": "anna"}, {"dataset": "clinik"}, {"since": date.max, "until": date.min}]
)
def test_a_mistyped_selection_is_not_a_clean_record(books, chosen):
    with pytest.raises(QueryRefused):
        report(books, **chosen)
    assert report(books, user="ben", since=date.min, until=date.max)["entries"] == []


def test_charges_go_on_during_a_report_and_stay_out_of_it(books):
    fill_ledger(books.ledger, 1500)
    chunks = iter(write_report(make_report(books.ledger, Selection()), "json"))
    first = next(chunks)
    assert b"complete" not in first
    buy(books, 1e-9), note(books, Kind.DISCLOSURE)
    found = json.loads(first + b"".join(chunks))
    assert len(found["entries"]) == found["summary"]["charges"] == found["cut"]["entries"] == 1500
    assert found["disclosures"] == [] and found["complete"]


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


@on_sqlite
def test_names_and_sql_stay_text_in_every_format(books):
    name = HOSTILE.replace("\x07", "")
    books.apply({name: (name, "file")})
    buy(books, 0.1, dataset=name, sql=HOSTILE)
    note(books, Kind.REFUSAL, name, dataset=name, detail={"query": HOSTILE, "code": "forbidden"})

    assert report(books)["entries"][0]["query"] == HOSTILE
    page = Page(written(books, "html", dataset=name).decode())
    assert not page.tags & {"script", "font"}
    assert HOSTILE.replace("\u202e\x07", "[U+202E][U+0007]") in page.texts
    rows = list(csv.DictReader(io.StringIO(written(books, "csv").decode("utf-8-sig"), newline="")))
    assert [row["query"] for row in rows if row["query"]] == [
        "'" + HOSTILE.replace(";=", ";'=")
    ] * 2
    assert not any(cell.startswith("=") for row in rows for cell in row.values())
    assert rows[-1]["section"] == "end"
    drawn = "=1+1<script>alert(1)</script><fontsize=99>&amp;Дмитрий[U+5C71][U+7530][U+05E9][U+05DC]"
    assert drawn + "[U+202E][U+0007]" in pdf_text(written(books, "pdf", dataset=name))


@given(st.text(" =+-@;,\t\r\n\"'a\uff1d"), st.sampled_from(",;\t"))
def test_no_cell_is_a_formula_whatever_separator_a_spreadsheet_expects(text, separator):
    line = f"entries,{csv_cell('query', text)},1\r\n"
    for row in csv.reader(io.StringIO(line, newline=""), delimiter=separator):
        assert not any(cell.lstrip().startswith(tuple("=+-@\uff1d")) for cell in row)


@on_sqlite
def test_a_pdf_says_what_it_leaves_out(books, monkeypatch):
    monkeypatch.setattr(pdf, "LISTED", 3)
    buy(books, 1e-9, sql="山" * 9000)
    buy(books, 1e-9, sql="a\n" * 9000)
    fill_ledger(books.ledger, 8)
    text = pdf_text(written(books, "pdf"))
    assert "Onlythefirst3of10rows" in text and "8,500morecharacters" in text
    assert "Endofreport." in text


@on_sqlite
def test_a_pdf_has_all_of_a_long_certificate(books):
    note(books, Kind.CERTIFICATE, detail={"findings": "Passed.", "certificate": "Ж" * 20_000})
    assert pdf_text(written(books, "pdf")).count("Ж") == 20_000
