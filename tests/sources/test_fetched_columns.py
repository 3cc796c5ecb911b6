"""Columns hold just the cells that rows do, with the same Python types."""

from dataclasses import replace

import numpy as np
import pytest

from epsiledger.analytics_backends.sources.fetched_columns import picked
from epsiledger.analytics_backends.sources.private_duckdb import PrivateDuckDB
from epsiledger.errors import SourceUnavailable

NUMBERS = ["i = 1", "i::INT", "9007199254740993 + i", "i / 3", "'nan'::DOUBLE"]
OTHERS = ["'é' || i", "DATE '2024-01-31'", "0.1::DECIMAL(9, 2)", "i::HUGEINT + 9007199254740993"]


@pytest.fixture(scope="module")
def session():
    with PrivateDuckDB().session() as opened:
        yield opened


@pytest.mark.parametrize("value", NUMBERS + OTHERS)
@pytest.mark.parametrize("count", [0, 3])
def test_columns_read_as_rows_do(session, value, count):
    sql = f"SELECT {value} AS x, CASE WHEN i > 0 THEN {value} END AS x FROM range({count}) t(i)"
    rows, order = session.fetch(sql), np.arange(count)[::-1]
    for way in (session, replace(session, execute_columns=None)):
        columns = way.fetch_columns(sql, 2)
        assert len(columns) == 2
        for at, column in enumerate(columns):
            cells = [row[at] for row in rows]
            assert repr(list(column)) == repr([column[i] for i in range(count)]) == repr(cells)
            assert repr(list(column[1:])) == repr(cells[1:])
            assert repr(list(picked(column, order))) == repr(cells[::-1])
            if value in NUMBERS:
                np.testing.assert_array_equal(np.array(column, float), np.array(cells, float))


def test_a_failure_quotes_no_row(session):
    with pytest.raises(SourceUnavailable) as failure:
        session.fetch_columns("SELECT ('secret' || i)::INT FROM range(1) t(i)", 1)
    assert "secret" not in str(failure.value)
