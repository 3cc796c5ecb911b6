"""What is charged, at what price, and what never is."""

import threading
import time

import psycopg
import pytest
from psycopg import errors

from epsiledger.gateway.wire.prices import price_in_comments
from tests.wire.clients import BY_REGION, SYNC, bind, describe, execute, only, parse, query

FRESH = f"/* fresh = on */ {BY_REGION}"
COUNT = "SELECT count(*) FROM visits"


def test_describing_is_free_and_a_portal_is_charged_once(wire, raw):
    raw.send(query("BEGIN"))
    with wire.charging() as entries:
        replies = raw.send(parse(FRESH), describe("S"), bind("", "p"), describe("P", "p"), SYNC)
    assert len(only("T", replies)) == 2
    assert entries == []
    with wire.charging() as entries:
        pages = [only("D", raw.send(execute("p", 3), SYNC)) for _ in range(4)]
    assert list(map(len, pages)) == [3, 3, 2, 0]
    assert len(entries) == 1


def test_a_cursor_is_charged_once_and_rollback_refunds_nothing(wire):
    with wire.charging() as entries, wire.connect(autocommit=False) as connection:
        with connection.cursor("unread") as unread, connection.cursor("read") as cursor:
            unread.execute(FRESH)
            cursor.execute(FRESH)
            assert (len(cursor.fetchmany(3)), len(cursor.fetchall())) == (3, 5)
        connection.rollback()
    assert [entry.user for entry in entries] == ["ana"]


def test_a_bind_that_cannot_be_answered_costs_nothing(wire, raw):
    with wire.charging() as entries:
        replies = raw.send(parse(FRESH), bind(results=[0, 1, 0]), execute(), SYNC)
    assert (only("E", replies), entries) == (["08P01"], [])


def test_a_repeat_is_free_through_either_door(wire, connection):
    sql = f"{COUNT} WHERE age = %s"
    notices = []
    connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    with wire.charging() as entries:
        counts = {connection.execute(sql, [17]).fetchone()[0] for _ in range(8)}
        headers = {"Authorization": f"Bearer {wire.tokens['ana']}"}
        reply = wire.served.call("POST", "/v1/query", None, json={"sql": sql % 17}, headers=headers)
    assert counts == {reply.json()["rows"][0][0]}
    assert len(entries) == sum(each.startswith("Charged epsilon") for each in notices) == 1


@pytest.mark.parametrize(
    ("sql", "price"),
    [
        (COUNT, (0.25, "gaussian")),
        (f"SET epsilon = 0.5; {COUNT}", (0.5, "gaussian")),
        (f"SET epsiledger.epsilon TO '2'; SET mechanism = laplace; {COUNT}", (2, "laplace")),
        (f"SET epsilon = 3; RESET epsilon; {COUNT}", (0.25, "gaussian")),
        (f"BEGIN; SET LOCAL epsilon = 3; COMMIT; {COUNT}", (0.25, "gaussian")),
        (f"SET epsilon = 3; /* epsilon = 0.5 */ {COUNT}", (0.5, "gaussian")),
        (f"{COUNT}; -- epsilon=1e-2, mechanism='laplace'", (0.01, "laplace")),
        (
            f"{COUNT} WHERE diagnosis <> '/* epsilon = 9 */' -- no epsilon 9",
            (0.25, "gaussian"),
        ),
        (f"PREPARE p AS {COUNT}; EXECUTE p /* epsilon = 4 */", (4, "gaussian")),
    ],
)
def test_the_price_is_set(wire, sql, price):
    options = "-c epsilon=0.25 --fresh=on"
    with wire.charging() as entries, wire.connect(options=options) as connection:
        connection.execute(sql)
    assert [(entry.epsilon, entry.mechanism) for entry in entries] == [price]


@pytest.mark.parametrize(
    "sql",
    [
        "SET epsilon = 0",
        "SET epsilon = 'nan'",
        "SET delta = 1",
        "SET mechanism = exact",
        "SET epsiledger.epsilom = 1",
        "/* epsilon = O.5 */ SELECT 1",
        "/* epsilon = 0.5, mechansim = laplace */ SELECT 1",
        "/* epsilon = 0.5 */ SELECT 1 /* epsilon = 5 */",
        "SELECT set_config('epsilon', '0.01', false)",
    ],
)
def test_a_price_that_would_not_hold_is_refused(wire, connection, sql):
    with wire.charging() as entries, pytest.raises(psycopg.DatabaseError) as refusal:
        connection.execute(f"{sql}; {FRESH}")
    assert refusal.value.diag.message_hint
    assert entries == []


def test_a_spent_budget_says_the_way_out(wire):
    with wire.connect("ben") as connection, pytest.raises(errors.ConfigurationLimitExceeded) as no:
        connection.execute(f"/* epsilon = 50, fresh = on */ {COUNT}")
    assert no.value.diag.message_hint
    assert no.value.diag.message_detail == no.value.diag.message_hint


def test_limit_one_of_rows_gives_typed_columns_and_no_rows(wire, connection):
    rows = "SELECT * FROM (SELECT region, cost, visited_at FROM visits) AS virtual_table"
    with wire.charging() as entries:
        for prepare in (False, True):
            cursor = connection.execute(f"{rows}\n LIMIT 1;", prepare=prepare)
            assert [column.type_code for column in cursor.description] == [25, 701, 1114]
            assert cursor.fetchall() == []
    assert entries == []
    with pytest.raises(psycopg.ProgrammingError, match="one person") as refusal:
        connection.execute(f"{rows} LIMIT 2")
    assert "Aggregate" in refusal.value.diag.message_hint


@pytest.mark.parametrize(
    "sql",
    [
        'SELECT 1 AS "a" FROM visits WHERE cost > 100 LIMIT 1',
        "SELECT cost FROM visits ORDER BY cost DESC LIMIT 1",
        "SELECT cost FROM visits OFFSET 100 LIMIT 1",
    ],
)
def test_a_question_is_refused_where_no_rows_would_be_a_wrong_answer(connection, sql):
    with pytest.raises(psycopg.ProgrammingError, match="one person"):
        connection.execute(sql)


@pytest.mark.parametrize(
    "comment",
    [
        "epsilon: 0.01",
        "Epsilon 0.01",
        "+ epsilon = .01",
        "cheap, epsilon='0.01'",
        "set epsilon = 0.01",
        '{"epsilon": 0.01}',
        "error: 2%",
    ],
)
def test_a_price_that_is_written_wrongly_does_not_cost_the_default(wire, connection, comment):
    with wire.charging() as entries, pytest.raises(psycopg.errors.SyntaxError, match="epsilon"):
        connection.execute(f"/* {comment} */ {COUNT} WHERE age = 19")
    assert entries == []


@pytest.mark.parametrize(
    "comment",
    [
        " SET epsilon = 0.5;",
        " delta = this month - last month",
        " error = (actual - forecast)",
        " error: 404 is the commonest",
        " the margin of error: 2%",
        " Metabase:: userID: 1 queryType: native queryHash: 0e5",
        ' {"app": "dbt", "node_id": "model.shop.epsilon_2024"} ',
    ],
)
def test_an_ordinary_comment_is_neither_a_price_nor_refused(comment):
    assert price_in_comments([comment]) == {}


def test_a_cancel_returns_at_once_and_its_answer_is_kept(wire, connection):
    sql = f"{COUNT} WHERE age = 18"
    with wire.charging() as entries:
        with wire.stalled(), pytest.raises(errors.QueryCanceled, match="user request"):
            threading.Timer(0.5, connection.cancel).start()
            connection.execute(sql)
        notices = []
        connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
        assert connection.execute(sql).fetchone()[0] > 0
    assert len(entries) == 1
    assert not any(each.startswith("Charged") for each in notices)


def test_a_statement_timeout_ends_the_wait(wire, connection):
    connection.execute("SET statement_timeout = '200ms'")
    began = time.monotonic()
    with wire.stalled(), pytest.raises(errors.QueryCanceled, match="statement timeout"):
        connection.execute(FRESH)
    assert 0.2 <= time.monotonic() - began < 5
    connection.execute(f"RESET statement_timeout; {COUNT}")  # waits for the abandoned query
