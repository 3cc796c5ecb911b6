"""The ids that the gateway must keep are in one table, and come out nowhere."""

import re
import sqlite3
from contextlib import closing

import duckdb
import httpx

from epsiledger.ledger.tokens import issue_token
from tests.console.visitors import Office
from tests.erasure.test_queries import TABLES, erase, total
from tests.support.gateways import policy_for

ID = "forget-me-4711"


def test_no_route_page_log_or_other_table_has_an_erased_id(tmp_path, closed_after, caplog):
    with duckdb.connect(path := tmp_path / "data.duckdb") as database:
        database.execute(f"CREATE TABLE t AS FROM (VALUES ('{ID}', 1), ('b', 2)) v(id, x)")
    office = closed_after(Office(policy_for(path, {"t": TABLES["t"]}), tmp_path / "state"))
    request = erase(office, ID, at_once=True)
    assert total(office) == 2
    known = {"erasure": request.id, "entry_id": office.entries()[0].id, "dataset": "data"}
    token = {"Authorization": f"Bearer {issue_token(office.ledger, 'cora')}"}

    with httpx.Client(base_url=office.url, headers=token, timeout=60) as http:
        paths = [
            p for p, ways in http.get("/openapi.json").json()["paths"].items() if "get" in ways
        ]
        filled = (re.sub(r"{(\w+)}", lambda name: known.get(name[1], "1"), each) for each in paths)
        shown = [http.get(each).text for each in filled]
    officer = office.visitor("cora")
    pages = {link for link in officer.open("erasures").links if link.startswith("/console/")}
    shown += [officer.open(page).response.text for page in pages]
    assert sum(request.id in each for each in shown) > 4
    assert not any(ID in each for each in [*shown, caplog.text])

    with closing(sqlite3.connect(tmp_path / "state" / "ledger.sqlite")) as ledger:
        assert [row.split()[2] for row in ledger.iterdump() if ID in row] == ['"erased_ids"']
