"""The audit routes and commands, as their users call them."""

import json
import shutil
import stat

import httpx
import pytest
import yaml
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from typer.testing import CliRunner

from epsiledger.cli.main import app
from epsiledger.client.calls import RequestFailed
from epsiledger.errors import LedgerUnavailable, SetupError
from epsiledger.gateway.reports import formats, listings
from tests.support.big_ledger import fill_ledger

SQL = "SELECT region, COUNT(*) FROM visits GROUP BY 1"
ROUTES = ("entries", "search", "events", "accounts", "spending", "report", "export", "cut")


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def through(office):
    return "--url", office.url, "--token", office.token("aud")


def test_analysts_see_only_their_own_history(office):
    office.site.ask(SQL)
    for route in ROUTES:
        statuses = [
            office.get(f"/v1/audit/{route}", user).status_code for user in (None, "ana", "aud")
        ]
        assert statuses == [401, 403, 200], route
    assert office.get("/v1/history", "ben", user="ana").json()["entries"] == []
    assert office.get("/v1/history", "ana").json()["entries"][0]["reads"] == {
        "visits": ["patient_id", "region"]
    }
    for bad in ({"format": "xls"}, {"since": "May"}, {"user": "a\0"}, {"user": "nobody"}):
        assert office.get("/v1/audit/report", **bad).json()["code"] == "query_refused"


def test_the_routes_show_who_saw_what(office):
    office.site.ask(SQL), office.site.ask(SQL, "ben"), office.site.ask(SQL, "ben")
    found = office.get("/v1/audit/report").json()
    assert [
        (row["user"], row["columns"], row["charged"], row["free"]) for row in found["lineage"]
    ] == [
        ("ana", ["patient_id", "region"], 1, 0),
        ("ben", ["patient_id", "region"], 0, 2),
    ]
    assert office.get("/v1/audit/events", kind="reuse").json()["events"][0]["user"] == "ben"
    assert office.get("/v1/audit/search", text="group BY").json()["entries"][0]["query"] == SQL
    (spender,) = office.get("/v1/audit/spending", dataset="clinic").json()["users"]
    population = office.get("/v1/audit/accounts").json()["accounts"][0]
    assert spender["share"] == pytest.approx(population["share"]) and population["runs_out_on"]
    page = office.get("/v1/audit/report", format="html")
    assert page.headers["Content-Security-Policy"].startswith("default-src 'none'")


def test_a_report_is_the_same_through_a_gateway_and_on_its_ledger(office, tmp_path):
    fill_ledger(office.site.ledger, 20)
    chosen = "--user", "ben", "--since", "2025-06-01"
    remote = json.loads(command("audit", "report", *chosen, *through(office)).stdout)
    local = json.loads(command("audit", "report", *chosen, "--state", tmp_path / "state").stdout)
    assert 0 < len(remote["entries"]) < 20 and remote["entries"] == local["entries"]
    command("audit", "report", "-o", tmp_path / "filed.pdf", *through(office))
    assert (tmp_path / "filed.pdf").read_bytes().startswith(b"%PDF")
    with pytest.raises(RequestFailed, match="forbidden"):
        command("audit", "export", "--url", office.url, "--token", office.token("ana"))


def test_a_report_that_fails_midway_does_not_look_complete(office, tmp_path, monkeypatch):
    fill_ledger(office.site.ledger, 20)
    read_chain = listings.read_chain

    def failing(*arguments):
        for number, row in enumerate(read_chain(*arguments)):
            if number == 10:
                raise LedgerUnavailable("It went away.")
            yield row

    monkeypatch.setattr(listings, "read_chain", failing)
    monkeypatch.setattr(formats, "_CHUNK_CHARACTERS", 100)
    for format_name in ("json", "csv", "html"):
        with pytest.raises(httpx.RemoteProtocolError):
            office.get("/v1/audit/report", format=format_name)
    assert office.get("/v1/audit/report", format="pdf").status_code == 503
    (tmp_path / "out").mkdir()
    with pytest.raises(RequestFailed, match="before the end"):
        command("audit", "report", "-o", tmp_path / "out" / "report.csv", *through(office))
    assert list((tmp_path / "out").iterdir()) == []


def test_an_auditor_signs_and_verifies_with_no_access_to_the_ledger(office, tmp_path):
    key, signed, export = (tmp_path / name for name in ("key.pem", "signed.json", "all.jsonl"))
    public_key = command("audit", "keygen", key).stdout.strip()
    assert stat.S_IMODE(key.stat().st_mode) == 0o600
    for place in (key, tmp_path / "state" / "key.pem"):
        with pytest.raises(SetupError):
            command("audit", "keygen", place)
    for _ in range(2):
        office.site.ask(SQL, fresh=True)
        command("audit", "checkpoint", "--key", key, "-o", signed, *through(office))
    command("audit", "export", "-o", export, *through(office))
    check = "audit", "verify", export, "--checkpoint", signed, "--public-key"
    assert "2 entries" in command(*check, public_key).stdout

    document = json.loads(signed.read_text())
    lines = document["format"], document["signed_at"], *document["cut"].values()
    Ed25519PublicKey.from_public_bytes(bytes.fromhex(public_key)).verify(
        bytes.fromhex(document["signature"]), "".join(f"{each}\n" for each in lines).encode()
    )
    with pytest.raises(SetupError, match="not by the one given"):
        command(*check, "0" * 64)
    with pytest.raises(SetupError, match="needs --public-key"):
        command(*check[:-1])
    export.write_bytes(export.read_bytes().replace(b'"user":"ana"', b'"user":"ben"'))
    assert command(*check, public_key).exit_code == 1
    signed.write_text(signed.read_text().replace('"entries": 2', '"entries": 1'))
    with pytest.raises(SetupError, match="altered after"):
        command(*check, public_key)


@pytest.mark.parametrize(("grown_by", "words"), [(0, "only 1"), (3, "not the same")])
def test_a_restored_backup_is_caught(open_site, policy, tmp_path, grown_by, words):
    def serve_and_charge(count):
        site = open_site(policy)
        for _ in range(count):
            site.ask(SQL, fresh=True)
        site.close()

    state, key, signed = tmp_path / "state", tmp_path / "key.pem", tmp_path / "signed.json"
    serve_and_charge(1)
    shutil.copytree(state, tmp_path / "backup")
    serve_and_charge(1)
    pinned = "--checkpoint", signed, "--public-key", command("audit", "keygen", key).stdout
    sign = "audit", "checkpoint", "--state", state, "--key", key, "-o", signed
    command(*sign)
    assert command("audit", "verify", "--state", state, *pinned).exit_code == 0

    shutil.rmtree(state)
    shutil.copytree(tmp_path / "backup", state)
    serve_and_charge(grown_by)
    assert command("audit", "verify", "--state", state).exit_code == 0
    verified = command("audit", "verify", "--state", state, *pinned)
    assert verified.exit_code == 1 and words in verified.stdout
    (tmp_path / "policy.yaml").write_text(yaml.safe_dump(policy))
    for refused in (
        sign,
        ("serve", tmp_path / "policy.yaml", "--state", state, "--port", 0, *pinned),
    ):
        with pytest.raises(SetupError, match=words):
            command(*refused)
