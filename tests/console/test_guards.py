"""Sessions, forged forms, roles, headers and bad input, over plain HTTP."""

import re
from contextlib import closing
from datetime import timedelta

import pytest

from epsiledger.gateway.console import mounting
from epsiledger.gateway.console.guards import own_page
from epsiledger.ledger.tokens import issue_token
from tests.console.visitors import HOSTILE, Page, office_policy
from tests.identity.provider import CLIENT_SECRET, Provider

COUNT = "SELECT COUNT(*) FROM visits"
SAMPLES = {"key": "0" * 32, "noun": "user", "name": "budgets"}
ANALYSTS = ("query", "price", "answers", "schema", "history", "budget")
EVERYONES = ("advisor", "jobs", "tokens", "sign-", "callback", "entries/1")
OFFICERS = ("policy/edit", "policy/refresh", "freeze")
JUNK = ("", "-1", "0", "nan", "1e999", "9" * 30, "9999-99-99", "\0", "²", HOSTILE, "x" * 3000)


def routes(method):
    """Every page, so that a new one is checked too."""
    paths = (
        re.sub(r"\{(\w+)\}", lambda name: SAMPLES.get(name[1], "1"), route.path)
        for subject in mounting.SUBJECTS
        for route in subject.router.routes
        if method in route.methods and route.path.startswith("/console/")
    )
    return [path.removeprefix("/console/") for path in paths]


def post(visitor, page, **fields):
    csrf = visitor.open("tokens").form("Sign out")[1]["csrf"]
    return Page(visitor.http.post(f"/console/{page}", data={"csrf": csrf} | fields))


def test_every_page_needs_a_session_and_comes_back_after_it(office):
    stranger = office.visitor()
    for method in ("GET", "POST"):
        for page in routes(method):
            reply = stranger.http.request(method, f"/console/{page}")
            assert reply.url.path == "/console/sign-in" or page.startswith(("sign-in", "callback"))
    form = stranger.open("history", text="a&b")
    back = stranger.press(form, "Sign in", token=issue_token(office.ledger, "ana"))
    assert back.response.url.raw_path == b"/console/history?text=a%26b"
    assert stranger.open("/").path == "/console/query"
    assert office.visitor("ida").open("/").path == "/console/overview"


@pytest.mark.parametrize(
    "address",
    [
        *("//example.com", "https://example.com/console", "/\\example.com", "/console/../v1"),
        *("/console//example.com", "/consoles", "/console/a\r\nX: y", "/console?\n", "javascript:"),
    ],
)
def test_a_sign_in_leads_only_to_the_console(address):
    assert own_page(address) == "/console"


def test_a_forged_form_changes_nothing(office):
    ana, cora = office.visitor("ana"), office.visitor("cora")
    for page in routes("POST"):
        assert cora.http.post(f"/console/{page}", data={"reason": "x"}).status_code == 403, page
    editor, others = ana.open("query"), cora.open("freeze").form("Freeze")[1]["csrf"]
    for csrf in ("", "é", others):
        assert ana.press(editor, "Run", sql=COUNT, csrf=csrf).status == 403
    for headers in (
        {"Origin": "http://example.com"},
        {"Origin": "null"},
        {"Origin": f"{office.url}0"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Origin": office.url},
    ):
        assert ana.press(editor, "Run", headers=headers, sql=COUNT).status == 403
    assert not office.entries()
    assert ana.press(editor, "Run", headers={"Origin": office.url}, sql=COUNT).status == 200
    assert len(office.entries()) == 1

    stranger, form = office.visitor(), office.visitor().open("sign-in")
    form = stranger.press(form, "Sign in", token=issue_token(office.ledger, "ana"))
    assert (form.status, stranger.open("query").path) == (403, "/console/sign-in")


def test_each_role_gets_only_its_pages(office):
    office.ask(COUNT)
    ana, ida = office.visitor("ana"), office.visitor("ida")
    for page in routes("GET"):
        if not page.startswith(EVERYONES):
            assert (ana.open(page).status == 403) != page.startswith(ANALYSTS), page
            assert (ida.open(page).status == 403) == page.startswith((*ANALYSTS, *OFFICERS)), page
    for page in filter(lambda page: page.startswith(OFFICERS), routes("POST")):
        assert post(ana, page).status == post(ida, page).status == 403
    assert ana.open("tokens", everyone="on").status == 403
    assert post(ana, "tokens/revoke-all", user="ben").status == 403
    for tab in ("budgets", "grants", "users", "datasets", "parties", "rules", "yaml"):
        page = ida.open(f"policy/{tab}")
        assert len(page.forms) == 1 and not any("/edit/" in link for link in page.links)


def test_an_analyst_sees_nothing_of_another(office):
    ana, ben = office.visitor("ana"), office.visitor("ben")
    answer = ana.run(f"{COUNT} -- a secret plan")
    ana.press(ana.open("budget"), "Send", epsilon="2.5", reason="a secret reason")
    assert "secret" in ana.open("history").text and "secret" in ana.open("budget").text
    for page in ("history", "history?user=ana", "budget"):
        assert "secret" not in ben.open(page).text
    for page in (answer.path, f"{answer.path}/csv", "entries/1", "query?entry=1"):
        assert (ana.open(page).status, ben.open(page).status) == (200, 404)
    assert post(ben, "approvals/1", verdict="withdraw").status == 404


def test_cookies_and_headers(office):
    visitor = office.visitor()
    page = visitor.sign_in(issue_token(office.ledger, "ana"))
    cookie = page.response.history[0].headers.get_list("set-cookie")[0]
    assert re.fullmatch(r"epsiledger_session=[\w-]{40,}; HttpOnly; Path=/; SameSite=lax", cookie)
    for each in ("sign-in", "query", "overview", "no/such/page", "/docs"):
        page = visitor.open(each)
        headers = page.response.headers
        assert headers["cache-control"] == "no-store"
        assert headers["content-security-policy"].startswith("default-src 'none';")
        assert "unsafe" not in headers["content-security-policy"]
        assert "frame-ancestors 'none'" in headers["content-security-policy"]
        assert all(own.get("src", own.get("href", "/"))[0] in "/#" for _, own in page.tags)
    assert "/v1/query" in page.text and "The price of the whole answer" in page.text

    behind_tls = office.visitor().http.get(
        "/console/sign-in", headers={"X-Forwarded-Proto": "https"}
    )
    assert re.match(r"__Host-.*; Secure$", behind_tls.headers["set-cookie"])


def test_a_session_ends(office):
    ana, copy = office.visitor("ana"), office.visitor()
    copy.http.cookies = ana.http.cookies
    assert copy.open("query").path == "/console/query"
    ana.press(ana.open("query"), "Sign out")
    assert copy.open("query").path == "/console/sign-in"

    idle, revoked, cora = (office.visitor(user) for user in ("ana", "ben", "cora"))
    cora.press(cora.open("tokens", everyone="on", user="ben"), "Revoke all")
    assert revoked.open("query").path == "/console/sign-in"
    assert idle.open("query").path == "/console/query"
    office.clock.now += timedelta(minutes=35)
    assert idle.open("query").path == "/console/sign-in"
    assert idle.sign_in("eps_wrong").status == 401


def test_signing_in_at_a_provider(open_office, clinic_file, monkeypatch):
    monkeypatch.setenv("EPSILEDGER_OIDC_CLIENT_SECRET", CLIENT_SECRET)
    with closing(Provider(lambda: office.clock())) as provider:
        office = open_office(
            office_policy(clinic_file) | {"sign_in": {"oidc": provider.settings()}}
        )
        zoe, cora = office.visitor(), office.visitor("cora")
        (link,) = (each for each in zoe.open("schema").links if "provider" in each)
        brought = provider.approve(zoe.http.get(link, follow_redirects=False).headers["location"])
        assert office.visitor().open("callback", **brought).status == 401
        page = zoe.open("callback", **brought)
        assert page.path == "/console/schema" and "zoe@example.com" in page.text

        preview = cora.press(cora.open("policy/edit/group", key="0"), "Remove")
        proposal = cora.press(preview, "Send for approval", reason="The team has gone.")
        gus = office.visitor("gus")
        gus.press(gus.open(proposal.path), "Approve")
        assert zoe.open("schema").path == "/console/sign-in"


def test_bad_input_is_refused_and_never_fails(office, caplog):
    ana, cora = office.visitor("ana"), office.visitor("cora")
    answer = ana.run("SELECT region, COUNT(*) FROM visits GROUP BY 1").path
    before, entries = office.policy, len(office.entries())
    asked = (
        (ana, answer, "chart start"),
        (ana, "query", "entry epsilon error dataset"),
        (cora, "entries", "before since text"),
        (cora, "events", "kind"),
        (cora, "approvals", "before"),
        (cora, "policy/edit/grant", "key base"),
    )
    for visitor, page, names in asked:
        for name in names.split():
            for junk in JUNK:
                assert visitor.open(page, sql=COUNT, **{name: junk}).status < 500, (
                    page,
                    name,
                    junk,
                )
    sent = (
        (ana, "tokens", "Make", "days"),
        (ana, "budget", "Send", "account"),
        (cora, "policy/edit/table?key=visits&within=clinic", "Preview", "whose column.low"),
        (cora, "policy/edit/yaml", "Preview", "yaml base"),
    )
    for visitor, page, button, names in sent:
        form = visitor.open(page)
        for name in names.split():
            for junk in JUNK:
                assert visitor.press(form, button, {name: junk}).status < 500, (page, name, junk)
    assert (office.policy, len(office.entries())) == (before, entries)
    assert "failed" not in caplog.text
