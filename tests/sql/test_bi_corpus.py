"""The SQL that BI tools send, from the shared corpus."""

import json
from pathlib import Path

import pytest

from epsiledger.errors import QueryRefused
from tests.support.comparing import assert_same_rows, plain_rows

CORPUS = Path(__file__).parents[3] / "shared" / "bi" / "queries.jsonl"
QUERIES = [json.loads(line) for line in CORPUS.read_text().splitlines()] if CORPUS.exists() else []


def expecting(label, but=()):
    chosen = [query for query in QUERIES if query["expect"] == label and query["id"] not in but]
    return pytest.mark.parametrize("query", chosen, ids=[query["id"] for query in chosen])


@expecting("answer", but=["looker-symmetric-sum"])
def test_answers_equal_postgres(query, clinic, clinic_url):
    answer = clinic.ask(query["sql"], fresh=True)
    assert answer.charge
    assert_same_rows(answer, plain_rows(clinic_url, query["sql"]), may_miss=0.02)


@expecting("free")
def test_free_queries_are_not_charged(query, clinic, clinic_url):
    answer = clinic.ask(query["sql"], fresh=True)
    assert answer.charge is None
    if not any("policy's bound" in note for note in answer.notes):
        assert_same_rows(answer, plain_rows(clinic_url, query["sql"]))


# Both are marked arguable, and are answered in stages.
@expecting("refuse", but=["editor-above-average", "tableau-latest-day"])
def test_unsafe_queries_are_refused(query, clinic):
    with pytest.raises(QueryRefused):
        clinic.ask(query["sql"])
