"""The ids that the gateway must keep are encrypted, and come out nowhere."""

import re
import sqlite3
from contextlib import closing

import duckdb
import httpx
import pytest

from epsiledger.errors import SourceUnavailable
from epsiledger.gateway.erasures.filing import resend
from epsiledger.gateway.erasures.kept_ids import KEY_FILE, KEY_VARIABLE
from epsiledger.ledger.tokens import issue_token
from epsiledger.workflows.erasure_views import Resending
from tests.console.visitors import Office
from tests.erasure.test_queries import TABLES, erase, total
from tests.support.gateways import policy_for

ID = "forget-me-4711"


@pytest.fixture
def policy(tmp_path):
    with duckdb.connect(path := tmp_path / "data.duckdb") as database:
        database.execute(f"CREATE TABLE t AS FROM (VALUES ('{ID}', 1), ('b', 2)) v(id, x)")
    return policy_for(path, {"t": TABLES["t"]})


def test_no_route_page_log_or_table_has_an_erased_id(policy, tmp_path, closed_after, caplog):
    office = closed_after(Office(policy, tmp_path / "state"))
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
        dump = "".join(ledger.iterdump())
    key = (tmp_path / "state" / KEY_FILE).read_text().strip()
    for secret in (ID, key):
        assert secret not in dump and secret.encode().hex().upper() not in dump


def test_without_its_key_a_gateway_answers_nothing_until_the_ids_are_resent(
    policy, tmp_path, open_site
):
    key_file = tmp_path / "state" / KEY_FILE
    request = erase(open_site(policy), ID, at_once=True)
    assert key_file.stat().st_mode & 0o777 == 0o600 and total(open_site(policy)) == 2

    key_file.unlink()
    restored = open_site(policy)
    with pytest.raises(SourceUnavailable, match="lacks the key"):
        total(restored)
    resend(restored.gateway, restored.gateway.caller("cora"), request.id, Resending(people=[ID]))
    assert total(restored) == 2


def test_ids_resent_under_another_key_never_replace_the_first(policy, open_site, monkeypatch):
    first, second = "1" * 32, "2" * 32
    monkeypatch.setenv(KEY_VARIABLE, first)
    request = erase(open_site(policy), ID, at_once=True)

    monkeypatch.setenv(KEY_VARIABLE, second)
    gateway = open_site(policy).gateway
    resend(gateway, gateway.caller("cora"), request.id, Resending(people=["mistyped"]))
    for keys in (first, f"{second} {first}"):
        monkeypatch.setenv(KEY_VARIABLE, keys)
        assert total(open_site(policy)) == 2
