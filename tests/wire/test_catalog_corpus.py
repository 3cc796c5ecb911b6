"""Every statement that real clients were seen to send, as they sent it."""

import json
from contextlib import closing
from itertools import groupby

from epsiledger.gateway.wire import binary_format, oids
from tests.wire.clients import SYNC, Raw, bind, describe, execute, only, parse, query


def replay(client, case, results):
    """Results in text, and then in binary if the protocol has a way to ask for that."""
    if case["protocol"] == "simple":
        return client.send(query(case["sql"]))
    declared, formats = case.get("param_oids", []), case.get("param_binary", [])
    described = client.send(parse(case["sql"], "", declared), describe("S"), SYNC)
    if only("E", described):
        return described
    values = [
        binary_format.writer(oid)(value) if is_binary else str(value).encode()
        for value, oid, is_binary in zip(
            case["params"], *only("t", described), formats, strict=True
        )
    ]
    return client.send(bind("", "", values, formats, results), describe("P"), execute(), SYNC)


def expected_columns(case, if_unrecorded):
    if case["sql"] == "SELECT 1":  # the planner answers it, and has one integer type
        return [["?column?", oids.INT8]]
    return case.get("columns", if_unrecorded)


def test_every_statement_is_answered_with_its_columns(wire, shared):
    cases = map(json.loads, (shared / "bi" / "catalog.jsonl").read_text().splitlines())
    faults, count = [], 0
    for _, of_one_client in groupby(
        cases, lambda case: case["client"].replace("pandas", "sqlalchemy")
    ):
        with closing(Raw.logged_in(wire.url())) as client:
            for case in of_one_client:
                count += 1
                is_read = case["protocol"] == "extended" and "columns" in case
                for results in ([0], [1]) if is_read else ([0],):
                    replies = replay(client, case, results)
                    columns = [[name, oid] for name, oid, _ in (*only("T", replies), [])[0]]
                    if only("E", replies) or columns != expected_columns(case, columns):
                        faults.append((count, case["sql"][:60], only("E", replies), columns))
                    if only("E", replies):
                        client.send(query("ROLLBACK"))
    assert count > 100
    assert faults == []
