"""Signing in at a provider, and calling with its access tokens."""

import base64
import json

import jwt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from epsiledger.errors import Unauthenticated
from epsiledger.gateway.identity.oidc import begin_sign_in, finish_sign_in, is_configured
from epsiledger.gateway.identity.provider import SECRET_VARIABLE, ProviderUnavailable
from epsiledger.gateway.identity.sessions import close_session, session_caller
from epsiledger.gateway.identity.tokens import issue_own_token, list_tokens
from epsiledger.policy.people import Oidc
from tests.identity.offices import on_both_ledgers
from tests.identity.provider import new_key, signed

CALLBACK = "http://127.0.0.1/console/callback"
ZOE = "zoe@example.com"


@pytest.fixture
def office(office_with_provider):
    return office_with_provider


def sign_in(office, provider, **claims):
    url, cookie = begin_sign_in(office.gateway, CALLBACK)
    return finish_sign_in(office.gateway, CALLBACK, cookie, provider.approve(url, **claims))


def me(office, token):
    response = office.call(token)
    assert response.status_code == 200, response.text
    return response.json()


@on_both_ledgers
def test_a_sign_in_begun_at_one_gateway_ends_at_another(office, open_office, provider):
    other = open_office(oidc=provider.settings())
    assert is_configured(other.gateway)
    url, cookie = begin_sign_in(office.gateway, CALLBACK)
    returned = provider.approve(
        url, groups=["privacy-office", "finance-staff", "growth-staff", "x"]
    )
    secret = finish_sign_in(other.gateway, CALLBACK, cookie, returned)
    caller = session_caller(office.gateway, secret)
    assert (caller.name, caller.user.team) == (ZOE, "growth")
    assert caller.user.roles == ("analyst", "compliance")
    assert ZOE not in office.gateway.stored.policy.users
    [event] = office.events("sign_in")
    assert event.detail["groups"] == ["finance-staff", "growth-staff", "privacy-office"]
    with pytest.raises(Unauthenticated, match="no longer takes"):
        finish_sign_in(office.gateway, CALLBACK, cookie, returned)

    assert [view.is_sign_in for view in list_tokens(office.gateway, caller)] == [True]
    close_session(office.gateway, secret)
    assert list_tokens(office.gateway, caller) == []


def test_signing_out_keeps_a_token_that_was_made_in_the_session(office, provider):
    secret = sign_in(office, provider)
    made = issue_own_token(office.gateway, session_caller(office.gateway, secret))
    close_session(office.gateway, secret)
    assert office.call(made.token).status_code == 200


def test_a_callback_counts_only_in_the_browser_that_began_it(office, provider):
    (url, cookie), (other_url, other_cookie) = (
        begin_sign_in(office.gateway, CALLBACK) for _ in "ab"
    )
    mine, theirs = provider.approve(url), provider.approve(other_url)
    for shown, returned, words in [
        (other_cookie, mine, "not begun in this browser"),
        ("", mine, "not begun in this browser"),
        ("9" + cookie, mine, "not begun in this browser"),
        (cookie, {"code": mine["code"]}, "not begun in this browser"),
        (cookie, mine | {"state": "é"}, "not begun in this browser"),
        (cookie, mine | {"code": theirs["code"]}, "no longer takes"),  # PKCE
        (cookie, mine | {"iss": "https://example.com"}, "another provider"),
        (cookie, {"state": mine["state"], "error": "access_denied"}, "access_denied"),
        (cookie, {"state": mine["state"], "error": "Call this number"}, "no reason given"),
    ]:
        with pytest.raises(Unauthenticated, match=words):
            finish_sign_in(office.gateway, CALLBACK, shown, returned)
    office.wait(minutes=11)
    with pytest.raises(Unauthenticated, match="too long"):
        finish_sign_in(office.gateway, CALLBACK, cookie, mine)


def test_an_id_token_must_be_for_this_sign_in_and_give_a_role(office, provider):
    for claims, words in [
        ({"nonce": "other"}, "another sign-in"),
        ({"nonce": None}, "another sign-in"),
        ({"aud": ["console", "other"], "azp": "other"}, "another sign-in"),
        ({"aud": "other"}, "audience"),
        ({"groups": ["choir"]}, "no group"),
        ({"email_verified": False}, "verified"),
        ({"email": "bi/ana"}, "can be a name"),
        ({"email": "zoe\N{RIGHT-TO-LEFT OVERRIDE}"}, "can be a name"),
    ]:
        with pytest.raises(Unauthenticated, match=words):
            sign_in(office, provider, **claims)
    assert office.events("sign_in") == []


def test_claims_that_the_id_token_lacks_are_asked_for(office, provider):
    provider.metadata = {"token_endpoint_auth_methods_supported": ["client_secret_post"]}
    provider.user_info = {"sub": "other", "email": ZOE, "groups": ["finance-staff"]}
    with pytest.raises(Unauthenticated):
        sign_in(office, provider, email=None, groups=None)
    provider.user_info["sub"] = "1001"
    secret = sign_in(office, provider, email=None, groups=None)
    assert session_caller(office.gateway, secret).user.team == "finance"


def test_a_wrong_client_secret_is_told_to_the_log(office, provider, monkeypatch, caplog):
    monkeypatch.setenv(SECRET_VARIABLE, "wrong-secret")
    with pytest.raises(ProviderUnavailable):
        sign_in(office, provider)
    assert "invalid_client" in caplog.text
    assert "wrong-secret" not in caplog.text


def test_an_unlisted_user_is_charged_under_their_team(office, provider):
    assert office.query(provider.token(groups=["finance-staff"])).json()["charge"]
    assert [(each.user, each.team, each.via) for each in office.entries()] == [
        (ZOE, "finance", None)
    ]


def test_a_replay_shows_the_budget_of_the_team_that_they_are_in_now(office, provider):
    def account(group):
        office.wait(seconds=1)
        answers = [office.query(provider.token(groups=[group])).json() for _ in range(2)]
        return answers[-1]["budget"]["account"]

    assert account("growth-staff") == "population patients"
    assert account("finance-staff") == "team finance on clinic"


def test_only_sound_access_tokens_are_taken(office, provider):
    now, good = int(office.ledger.clock().timestamp()), provider.token()
    payload = jwt.decode(good, options={"verify_signature": False})
    forged = base64.urlsafe_b64encode(json.dumps(payload | {"sub": "2"}).encode()).decode()
    head, _, signature = good.split(".")
    for token, words in [
        (jwt.encode(payload, None, "none"), "algorithm"),
        (signed(payload, "k" * 32, "HS256", "first"), "algorithm"),
        (f"{head}.{forged.rstrip('=')}.{signature}", "signature"),
        (provider.token(key=new_key()), "does not publish"),
        (provider.token(iss="https://example.com"), "issuer"),
        (provider.token(aud="console"), "audience"),
        (provider.token(aud=None), "aud"),
        (provider.token(exp=now), "expired"),
        (provider.token(exp=None), "lacks"),
        (provider.token(exp=1e300), "lacks"),
        (provider.token(nbf=now + 120), "not come"),
        (provider.token(iat=now + 120), "not come"),
        (provider.token(sub=None), "no `sub`"),
        (provider.token(groups=None), "no `groups`"),
        (provider.token(groups=[1, {}, "choir"]), "no group"),
        (provider.token(filler="x" * 32_000), "32,000"),
        ("a.b.c", "not valid"),
    ]:
        assert words in office.refusal(token)
    assert me(office, good)["user"] == ZOE

    caller = office.gateway.authenticate(good)
    assert office.gateway.again(caller).user == caller.user
    office.wait(hours=1)
    with pytest.raises(Unauthenticated, match="expired"):
        office.gateway.again(caller)


def test_no_damage_to_a_token_gets_in_or_breaks_the_gateway(office, provider):
    good = provider.token()
    scalars = st.none() | st.booleans() | st.integers() | st.text(max_size=5)
    values = scalars | st.sampled_from(["RS256", "first"]) | st.lists(scalars, max_size=2)
    headers = st.dictionaries(st.sampled_from(["alg", "kid", "crit", "b64", "jwk"]), values)

    @settings(max_examples=150)
    @given(headers, st.integers(0, len(good) - 3), st.characters())
    def check(header, at, character):
        head = base64.urlsafe_b64encode(json.dumps(header).encode()).decode().rstrip("=")
        for token in (head + good[good.index(".") :], good[:at] + character + good[at + 1 :]):
            if token != good:
                with pytest.raises(Unauthenticated):
                    office.gateway.authenticate(token)

    check()


def test_keys_rotate_and_unknown_ones_do_not_flood_the_provider(office, provider):
    old = provider.token()
    me(office, old)
    provider.keys["second"] = new_key()
    office.wait(seconds=10)
    me(office, provider.token())
    for number in range(5):
        office.refusal(provider.token(f"made-up-{number}", new_key()))
    assert provider.asked["/keys"] == 2

    del provider.keys["first"]
    office.wait(minutes=5)
    assert "does not publish" in office.refusal(old)


def test_known_keys_serve_for_an_hour_while_the_provider_is_down(office, provider):
    me(office, provider.token())
    provider.is_down = True
    office.wait(minutes=59)
    me(office, provider.token())
    office.wait(minutes=1)
    office.refusal(provider.token(), status=503)
    me(office, office.token("ana"))


@pytest.mark.parametrize(
    "metadata", [{"issuer": "https://example.com"}, {"token_endpoint": "ftp://127.0.0.1/token"}]
)
def test_discovery_must_name_this_issuer_and_safe_addresses(office, provider, metadata):
    provider.metadata = metadata
    with pytest.raises(ProviderUnavailable):
        begin_sign_in(office.gateway, CALLBACK)


@pytest.mark.parametrize(
    "fault",
    [
        {"issuer": "http://example.com"},
        {"issuer": "http://localhost.example.com"},
        {"issuer": "http://localhost@example.com"},
        {"issuer": "example.com"},
        {"algorithms": ["HS256"]},
        {"algorithms": ["none"]},
    ],
)
def test_the_policy_refuses_an_unsafe_provider(fault):
    with pytest.raises(ValidationError):
        Oidc(**{"issuer": "https://example.com", "client_id": "console"} | fault)


@on_both_ledgers
def test_a_listed_name_is_taken_only_where_the_policy_says_so(office, provider):
    as_cora = provider.token(email="cora")
    assert "oidc_subject: 1001" in office.refusal(as_cora)
    office.change(lambda policy: policy["users"].pop("cora"))
    assert "belongs to another" in office.refusal(as_cora)
    assert "belongs to another" in office.refusal(provider.token(email="owner"))

    earlier = sign_in(office, provider)
    office.change(lambda policy: policy["users"].update({ZOE: {"roles": ["compliance"]}}))
    assert "belongs to another" in office.refusal(provider.token())
    with pytest.raises(Unauthenticated, match="belongs to another"):
        session_caller(office.gateway, earlier)

    office.change(lambda policy: policy["users"]["otto"].update(oidc_subject="1001"))
    linked = me(office, provider.token(groups=None))
    assert (linked["user"], linked["roles"]) == ("otto", ["auditor"])
    assert session_caller(office.gateway, sign_in(office, provider)).name == "otto"
    with pytest.raises(Unauthenticated):
        session_caller(office.gateway, earlier)


def test_a_name_stays_with_the_account_that_first_used_it(office, provider):
    me(office, provider.token())
    assert "belongs to another" in office.refusal(provider.token(sub="1002"))
    assert (
        session_caller(office.gateway, sign_in(office, provider, email="z@example.com")).name == ZOE
    )


def test_a_token_from_a_sign_in_follows_the_mapping_and_ends_with_it(office, provider):
    caller = session_caller(office.gateway, sign_in(office, provider))
    office.wait(minutes=20)
    token = issue_own_token(office.gateway, caller, days=30).token
    assert me(office, token)["team"] == "growth"

    office.change(lambda policy: policy["sign_in"]["oidc"]["groups"][0].update(team="finance"))
    assert me(office, token)["team"] == "finance"
    office.change(lambda policy: policy["sign_in"]["oidc"]["groups"].pop(0))
    assert "no group" in office.refusal(token)
    office.change(lambda policy: policy["sign_in"].pop("oidc"))
    assert "no longer has" in office.refusal(token)
    assert "sign_in.oidc.audience" in office.refusal(provider.token())

    office.change(lambda policy: None)
    office.wait(hours=11, minutes=39)
    child = office.call(token, "POST", "/v1/tokens").json()["token"]
    office.wait(minutes=1)
    assert all("expired" in office.refusal(each) for each in (token, child))


def test_a_long_lived_access_token_makes_tokens_only_while_it_is_young(office, provider):
    access = provider.token(exp=office.ledger.clock().timestamp() + 86_400)
    office.wait(hours=12)
    me(office, access)
    assert "too old" in office.refusal(access, "POST", "/v1/tokens")


def test_the_policy_can_narrow_the_algorithms(office, provider):
    office.change(lambda policy: policy["sign_in"]["oidc"].update(algorithms=["ES256"]))
    assert "lack 'RS256'" in office.refusal(provider.token())


def test_a_team_may_have_no_listed_user(office, provider):
    office.change(lambda policy: policy["users"].pop("ben"))
    assert office.query(provider.token(groups=["finance-staff"])).json()["charge"]


def test_a_loss_of_groups_at_the_provider_reaches_all_that_came_before(office, provider):
    older = provider.token()
    token = office.call(older, "POST", "/v1/tokens").json()["token"]
    office.wait(seconds=5)
    with pytest.raises(Unauthenticated, match="no group"):
        sign_in(office, provider, groups=[])
    assert all("no group" in office.refusal(each) for each in (older, token))


def test_compliance_can_revoke_access_tokens_too(office, provider):
    access, secret = provider.token(), sign_in(office, provider)
    office.call(office.token("cora"), "DELETE", "/v1/tokens", params={"user": ZOE})
    assert "revoked" in office.refusal(access)
    with pytest.raises(Unauthenticated, match="revoked"):
        session_caller(office.gateway, secret)
    office.refusal(office.token("bi"), acting_for=ZOE, status=403)
    office.wait(seconds=1)
    me(office, provider.token())


def test_a_service_account_acts_for_someone_who_signed_in_lately(office, provider):
    service = office.token("bi", days=90)
    office.refusal(service, acting_for=ZOE, status=403)
    sign_in(office, provider, groups=["growth-staff", "privacy-office"])
    office.wait(days=29)
    assert office.call(service, acting_for=ZOE).json()["roles"] == ["analyst"]
    office.query(service, ZOE)
    assert [(each.user, each.team, each.via) for each in office.entries()] == [
        (ZOE, "growth", "bi")
    ]
    office.wait(days=1)
    office.refusal(service, acting_for=ZOE, status=403)
