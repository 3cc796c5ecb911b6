"""Tokens expire, are listed, and are revoked."""

import json

import pytest
from sqlalchemy import event
from typer.testing import CliRunner

from epsiledger.cli.main import app
from epsiledger.errors import Unauthenticated
from epsiledger.gateway.identity import tokens
from epsiledger.gateway.identity.sessions import open_session, session_caller
from epsiledger.ledger.database import Ledger
from epsiledger.ledger.tokens import issue_token, revoke_all
from tests.identity.offices import on_both_ledgers
from tests.support.gateways import Clock, run


def listed(office, token, **parameters):
    return office.call(token, path="/v1/tokens", params=parameters).json()["tokens"]


def test_a_token_lasts_thirty_days_unless_told_otherwise(office):
    usual, long = office.token("ana"), office.token("ana", days=365)
    office.wait(days=30, seconds=-1)
    assert office.call(usual).status_code == 200
    office.wait(seconds=1)
    assert "expired at 2026-02-13 12:30" in office.refusal(usual)
    assert [each["state"] for each in listed(office, long)] == ["active"]
    assert {each["state"] for each in listed(office, long, ended=True)} == {"active", "expired"}

    office.change(lambda policy: policy["sign_in"].update(token_days=7, max_token_days=20))
    assert "expired at 2026-02-03" in office.refusal(long)
    assert listed(office, office.token("ana"))[0]["expires_at"].startswith("2026-02-20")


@on_both_ledgers
def test_users_manage_their_own_and_compliance_anyones(open_office):
    office, other = open_office(), open_office()
    ana, ben, cora, otto = map(office.token, ("ana", "ben", "cora", "otto"))
    made = office.call(ana, "POST", "/v1/tokens", json={"label": "laptop", "days": 2}).json()
    path = f"/v1/tokens/{made['id']}"
    assert (made["user"], made["expires_at"]) == ("ana", "2026-01-16T12:30:15Z")
    assert other.call(made["token"]).json()["token_id"] == made["id"]
    assert made["token"] not in repr([listed(office, ana), office.events("token_issued")])
    assert (len(listed(office, ben)), len(listed(office, otto, everyone=True))) == (1, 5)
    assert {each["label"] for each in listed(office, cora, user="ana")} == {"", "laptop"}
    assert listed(office, cora, user="a\0") == []

    for parameters in ({"user": "ana"}, {"everyone": True}):
        office.refusal(ben, "GET", "/v1/tokens", params=parameters, status=403)
    for token in (ben, otto):
        office.refusal(token, "DELETE", path, status=404)
        office.refusal(token, "DELETE", "/v1/tokens", params={"user": "ana"}, status=403)
    office.refusal(cora, "DELETE", "/v1/tokens/a%00", status=404)

    for token in (cora, ana):
        assert office.call(token, "DELETE", path).json()["state"] == "revoked"
    assert "revoked" in other.refusal(made["token"])
    assert [(each.user, each.detail["of"]) for each in office.events("token_revoked")] == [
        ("cora", "ana")
    ]
    assert office.call(ana).status_code == 200


@on_both_ledgers
def test_revoking_a_stolen_token_ends_those_that_were_made_with_it(open_office):
    office = open_office()
    made = [office.token("ana")]
    for _ in range(3):
        made.append(office.call(made[-1], "POST", "/v1/tokens", json={}).json()["token"])
    stolen = office.call(made[1]).json()["token_id"]
    assert office.call(made[0], "DELETE", f"/v1/tokens/{stolen}").is_success
    assert [office.call(token).status_code for token in made] == [200, 401, 401, 401]
    assert len(office.events("token_revoked")) == 3


def test_bad_requests_issue_nothing(office):
    cora = office.token("cora")
    for body, words in [
        ({"user": "ana"}, "`user`"),
        ({"days": 366}, "at most 365"),
        ({"days": 0}, "more than 0"),
        ({"days": 1e300}, "at most 365"),
        ({"label": "a\nb"}, "one line"),
        ({"label": "x" * 101}, "100 characters"),
    ]:
        assert words in office.refusal(cora, "POST", "/v1/tokens", json=body, status=422)
    assert len(listed(office, cora, everyone=True)) == 1


def test_a_token_cannot_renew_itself_or_multiply_without_end(office, monkeypatch):
    monkeypatch.setattr(tokens, "MOST_ACTIVE", 2)
    first = office.token("ana", days=1)
    made = office.call(first, "POST", "/v1/tokens", json={"days": 300}).json()
    assert made["expires_at"] == "2026-01-15T12:30:15Z"
    assert "Revoke some" in office.refusal(first, "POST", "/v1/tokens", status=409)


def test_a_request_under_way_does_not_outrun_a_revocation(office):
    caller = office.gateway.authenticate(office.token("ana"))
    revoke_all(office.ledger, "ana", "cora")
    with pytest.raises(Unauthenticated):
        tokens.issue_own_token(office.gateway, caller)
    assert listed(office, office.token("cora"), user="ana") == []


@on_both_ledgers
def test_a_user_who_comes_back_does_not_get_old_tokens_back(open_office):
    office = open_office()
    old, kept = office.token("una"), office.token("ana")
    office.change(lambda policy: policy["users"].pop("una"))
    office.change(lambda policy: None)  # no gateway saw the version in between
    for each in (office, open_office()):
        assert "last added" in each.refusal(old)
        assert each.call(kept).status_code == 200
    new = office.token("una")
    assert {each["state"] for each in listed(office, new, ended=True)} == {"active", "user_removed"}


def test_a_token_from_before_any_policy_works_under_the_first(open_office, tmp_path):
    ledger = Ledger.in_folder(tmp_path / "state", Clock())
    token = issue_token(ledger, "ana")
    ledger.close()
    assert open_office().call(token).status_code == 200


def test_authenticating_takes_one_statement(office):
    token, statements = office.token("bi"), []
    secret = open_session(office.gateway, token)
    event.listen(office.ledger.engine, "before_cursor_execute", lambda *a: statements.append(a[2]))
    office.gateway.authenticate(token)
    office.gateway.authenticate(token, "ana")
    session_caller(office.gateway, secret)
    assert len(statements) == 3


def test_the_owner_issues_lists_and_revokes_on_the_command_line(office, tmp_path):
    state = "--state", tmp_path / "state"
    issued = run("token", "ana", "--label", "[red]cron", "--days", "2", *state, check=True)
    assert (len(issued.stdout.split()), issued.stderr) == (1, "")

    def tokens(*arguments):
        result = CliRunner().invoke(app, ["tokens", *arguments, *map(str, state)])
        assert result.exit_code == 0, result.output
        return result.stdout

    [shown] = json.loads(tokens("list", "--json"))["tokens"]
    tokens("revoke", shown["id"])
    assert "revoked" in office.refusal(issued.stdout.strip())
    row = tokens("list", "ana", "--ended").splitlines()[-1]
    assert row.split()[:4] == [shown["id"], "ana", "[red]cron", "revoked"]
    assert "never had" in run("tokens", "revoke", "--user", "anna", *state).stderr
