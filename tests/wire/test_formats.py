"""Each type's bytes, against those that PostgreSQL sends for the same value."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from epsiledger.gateway.catalogs.builtin.intervals import Interval
from epsiledger.gateway.wire import binary_format, oids, text_format

NUMERICS = ("0", "0.00", "1", "-10000", "12345.678", "0.00001", "-0.5", "100000000.0001")
VALUES = {
    "true": True,
    "(-7)::int2": -7,
    "70000": 70000,
    "(2 ^ 62)::int8": 2**62,
    "4000000000::oid": 4_000_000_000,
    "1.5::float4": 1.5,
    "5::float8": 5.0,
    "-1.25e-7::float8": -1.25e-7,
    "'-inf'::float8": float("-inf"),
    **{f"({each})::numeric": Decimal(each) for each in NUMERICS},
    "1e22::numeric": 1e22,
    "-2::numeric": -2.0,
    "'é'::text": "é",
    "'n'::name": "n",
    "'r'::\"char\"": "r",
    "''::\"char\"": "",
    "'{}'::json": "{}",
    "date '1999-12-31'": date(1999, 12, 31),
    "timestamp '2024-02-29 01:02:00'": datetime(2024, 2, 29, 1, 2),
    "timestamptz '1969-01-01 01:00:00.25+01'": datetime(1969, 1, 1, 0, 0, 0, 250_000, UTC),
    "interval '0'": Interval(0, 0, 0),
    "interval '2 mons 1 day 00:01:01.5'": Interval(61_500_000, 1, 2),
    "interval '-1 day -02:00'": Interval(-7_200_000_000, -1, 0),
    "ARRAY['a b', NULL, '', 'null', 'q\"\\', 'x']": ["a b", None, "", "null", 'q"\\', "x"],
    "ARRAY[true, false]": [True, False],
    "ARRAY[]::int8[]": [],
    "ARRAY[1, 2]::oid[]": [1, 2],
}


def sent(truth, sql, binary):
    result = truth.pgconn.exec_params(f"SELECT {sql}".encode(), [], result_format=binary)
    return result.ftype(0), result.get_value(0, 0)


@pytest.mark.parametrize(("sql", "value"), VALUES.items())
def test_a_value_is_written_and_read_as_postgres_does(truth, sql, value):
    (oid, as_text), (_, as_binary) = sent(truth, sql, False), sent(truth, sql, True)
    assert text_format.writer(oid)(value).encode() == as_text
    assert binary_format.writer(oid)(value) == as_binary
    assert binary_format.read(as_binary, oid) == value
    if oid != oids.INTERVAL:  # whose text only the planner reads
        assert text_format.read(as_text.decode(), oid) == value


def test_a_vector_is_written_as_postgres_does(truth):
    sql = "'1 3'::int2vector"
    assert text_format.writer(oids.INT2VECTOR)([1, 3]).encode() == sent(truth, sql, False)[1]
    assert binary_format.writer(oids.INT2VECTOR)([1, 3]) == sent(truth, sql, True)[1]


def test_oids_and_sizes_are_those_of_postgres(truth):
    types = {row[0]: row for row in truth.execute("SELECT oid, typarray, typlen FROM pg_type")}
    assert {oid: types[oid][1] for oid in oids.ARRAY_OF} == oids.ARRAY_OF
    assert {oid: types[oid][2] for oid in oids.SIZES} == oids.SIZES


@given(st.decimals(-(10**30), 10**30, places=9))
def test_a_numeric_survives_the_binary_format(value):
    assert binary_format.read(binary_format.writer(oids.NUMERIC)(value), oids.NUMERIC) == value


@given(st.lists(st.none() | st.text('{},"\\ \nNULa')))
def test_an_array_survives_the_text_format(values):
    oid = oids.ARRAY_OF[oids.TEXT]
    assert text_format.read(text_format.writer(oid)(values), oid) == values


def test_the_catalogs_values_are_sent_as_postgres_sends_them(connection, truth):
    for value in ("ARRAY[11::oid::regnamespace]", "interval '-1 day -1 hour'"):
        sql = f"{value} FROM pg_am LIMIT 1"
        for binary in (False, True):
            assert sent(connection, sql, binary) == sent(truth, sql, binary)
