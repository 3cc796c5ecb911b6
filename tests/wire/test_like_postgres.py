"""The same messages go to the gateway and to PostgreSQL, and the replies must be the same."""

import struct
from contextlib import closing

import pytest

from tests.wire.clients import (
    BY_REGION,
    SYNC,
    Raw,
    bind,
    describe,
    execute,
    message,
    parse,
    query,
)

OLDER = "SELECT count(*) AS n FROM visits WHERE age > $1"
FETCHES = (
    "3, NEXT, PRIOR, 0, BACKWARD 2, LAST, NEXT, 0, PRIOR, ABSOLUTE 2, ABSOLUTE -2, RELATIVE -3, "
    "-2, BACKWARD ALL, 0, FORWARD 8, ALL, BACKWARD 1, ABSOLUTE 0, ABSOLUTE 99, FIRST, RELATIVE 0"
)

# A string is a simple query. A tuple holds extended messages, and a Sync follows it.
CONVERSATIONS = {
    "empty queries": ["", ";", " -- nothing", (parse(""), bind(), describe("P"), execute())],
    "several statements": [
        f"SET application_name = 'a;b'; {BY_REGION}; SHOW application_name",
        "SET application_name = undone; FETCH missing; SHOW jit",
        "SHOW application_name",
        "SET application_name = never; SAVEPOINT",
        "SELECT 'open",
    ],
    "transactions": [
        *("COMMIT", "BEGIN", "BEGIN", "CLOSE missing", BY_REGION, "SHOW jit", ";", "COMMIT"),
        *(
            "START TRANSACTION ISOLATION LEVEL SERIALIZABLE, READ ONLY",
            "SHOW transaction_read_only",
        ),
        *("SHOW TRANSACTION ISOLATION LEVEL", "END", "SHOW transaction_isolation"),
        *("BEGIN", "COMMIT AND CHAIN", "DISCARD ALL", "ABORT WORK", "DISCARD ALL", "DISCARD TEMP"),
    ],
    "savepoints": [
        *("SAVEPOINT a", "BEGIN", "SET my.x = 1", "SAVEPOINT a", "SET my.x = 2", 'SAVEPOINT "B"'),
        *("RELEASE b", "RELEASE a", "ROLLBACK TO a", "SHOW my.x", 'ROLLBACK TO "B"'),
        *("ROLLBACK TO SAVEPOINT a", "RELEASE SAVEPOINT a", "COMMIT", "SHOW my.x"),
    ],
    "settings": [
        *("SET search_path TO public, other", "SHOW search_path", "RESET ALL", "SHOW search_path"),
        *("BEGIN; SET LOCAL my.x = -1.5; SHOW my.x; COMMIT", "SHOW nothing", "SET nothing = 1"),
        *("SET TIME ZONE 'UTC'", "SHOW TIME ZONE", "SET server_version = 1", "SHOW my.y"),
        *("SET NAMES 'utf-8'", "SET datestyle TO ISO, DMY", "SET datestyle TO DEFAULT"),
        "SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL REPEATABLE READ",
        *("SHOW transaction_isolation", "UNLISTEN *"),
    ],
    "cursors": [
        f"DECLARE c CURSOR FOR {BY_REGION}",
        f"BEGIN; DECLARE c SCROLL CURSOR FOR {BY_REGION}",
        *(f"FETCH {each} FROM c" for each in FETCHES.split(", ")),
        *("MOVE 2 IN c", "FETCH c", "MOVE ALL c", "CLOSE c", "FETCH c", "ROLLBACK"),
        f"BEGIN; DECLARE h BINARY CURSOR WITH HOLD FOR {BY_REGION}; COMMIT",
        *("FETCH 2 h", f"DECLARE h CURSOR WITH HOLD FOR {BY_REGION}"),
        (parse("FETCH 2 h"), describe("S"), bind(), describe("P"), execute()),
        *("CLOSE ALL", f"BEGIN; DECLARE h CURSOR WITH HOLD FOR {BY_REGION}; ROLLBACK", "FETCH h"),
    ],
    "prepared in SQL": [
        *(f"PREPARE p (int) AS {OLDER}", "EXECUTE p (30)", "EXECUTE p (NULL)"),
        *(f"PREPARE p AS {OLDER}", (bind("p", values=[b"40"]), execute())),
        *("DEALLOCATE p", "EXECUTE p (1)", "DEALLOCATE p", "DEALLOCATE ALL"),
    ],
    "a portal resumes across Sync": [
        "BEGIN",
        (parse(BY_REGION, "s"), describe("S", "s"), bind("s", "p", results=[0, 1])),
        *((describe("P", "p"), execute("p", 4)), (execute("p", 4),), (execute("p", 4),)),
        *((execute("p"),), "COMMIT", (execute("p"),)),
    ],
    "an error skips to Sync": [
        (bind("missing"), parse(BY_REGION, "s"), execute()),
        (describe("S", "s"),),
        (parse("BEGIN; COMMIT"),),
        (parse(OLDER, "s", [20]), parse(OLDER, "s")),
        (bind("s"),),
        (bind("s", values=[struct.pack("!q", 30)], formats=[1]), execute()),
        (bind("s", values=[b"30"], results=[1, 1]), describe("P"), execute()),
        (message("C", b"S", "s"), message("C", b"P", "missing"), bind("s")),
    ],
}


def converse(url, steps):
    with closing(Raw.logged_in(url)) as client:
        return [
            (step, client.send(query(step)) if isinstance(step, str) else client.send(*step, SYNC))
            for step in steps
        ]


@pytest.mark.parametrize("name", CONVERSATIONS)
def test_replies_are_those_of_postgres(wire, clinic_url, name):
    ours, theirs = (converse(url, CONVERSATIONS[name]) for url in (wire.url(), clinic_url))
    assert [pair for pair in zip(ours, theirs, strict=True) if pair[0] != pair[1]] == []
