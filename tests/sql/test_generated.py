"""At a huge epsilon, generated queries give plain SQL's answers on each engine."""

import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.comparing import assert_same_rows
from tests.support.queries import queries


@pytest.fixture(scope="module")
def plain_clinic(clinic_url):
    with psycopg.connect(clinic_url, autocommit=True, options="-c jit=off") as connection:
        yield connection


@settings(max_examples=120)
@given(sql=queries(), mechanism=st.sampled_from(["laplace", "gaussian"]))
def test_answers_equal_plain_sql(clinic, plain_clinic, sql, mechanism):
    answer = clinic.ask(sql, mechanism=mechanism, fresh=True)
    plain = plain_clinic.execute(sql.encode()).fetchall()
    if any("selected privately" in note for note in answer.notes):
        is_key = [column.name == "left" for column in answer.columns]
        assert any(is_key), "a key that could be listed was selected privately"
        shown = {row[is_key.index(True)] for row in answer.rows}
        plain = [row for row in plain if row[is_key.index(True)] in shown]
    assert_same_rows(answer, plain)
