"""The advisor's pages: in real Chromium, and with bad input over plain HTTP."""

import threading

import pytest
from playwright.sync_api import expect

from epsiledger.gateway.advice import showing
from epsiledger.gateway.console.pages import advisor
from epsiledger.ledger.tokens import issue_token
from tests.console.browsers import FAULTS_OF_A_PAGE, LAPTOP, PHONE, open_page, sign_in
from tests.console.visitors import HOSTILE

expect.set_options(timeout=30_000)


@pytest.fixture(autouse=True)
def not_yet_shown(monkeypatch):
    monkeypatch.setattr(advisor, "_showing", showing.Showing())


def test_a_route_its_costs_and_the_attack(browser, office, tmp_path, monkeypatch):
    monkeypatch.setattr(showing, "USUAL_GAMES", 200)
    complaints = []
    page = sign_in(open_page(browser, office.url, complaints), issue_token(office.ledger, "ana"))

    def check(name):
        for size in (PHONE, LAPTOP):
            page.set_viewport_size(size)
            path = tmp_path / f"{name}-{size['width']}.png"
            page.screenshot(path=path, full_page=True, caret="initial")
            assert page.evaluate(FAULTS_OF_A_PAGE) == []

    page.get_by_role("link", name="Advisor").click()
    page.get_by_label("What is computed?").select_option("training")
    page.get_by_label("how many people").fill("50000")
    for question in ("see individuals", "one organisation", "rows leave"):
        page.get_by_label(question).select_option("no")
    page.get_by_role("button", name="Advise").click()
    expect(page.get_by_role("alert")).to_contain_text("Is a small random error acceptable?")
    page.get_by_label("random error").select_option("yes")
    page.get_by_role("button", name="Advise").click()
    expect(page.get_by_role("heading", name="Federated learning")).to_be_visible()
    assert "\nkind: train\n" in page.locator("pre").last.inner_text()
    check("route")

    page.get_by_role("link", name="Traffic").click()
    for label, value in (("Model size", "100"), ("Rounds", "1000"), ("Clients", "100")):
        page.get_by_label(label).fill(value)
    page.get_by_role("button", name="Estimate").click()
    expect(page.get_by_role("status")).to_contain_text("20.0 TB")
    check("traffic")

    page.get_by_role("link", name="What a budget buys").click()
    page.get_by_label("Budget ε").fill("1")
    page.get_by_label("Composition").select_option("basic")
    page.get_by_role("button", name="Estimate").click()
    expect(page.get_by_role("row", name="10 ±30 0.1 Laplace")).to_be_visible()
    check("budget")

    page.get_by_role("link", name="Why a ledger?").click()
    page.get_by_role("button", name="Run the attack").click()
    expect(page.get_by_role("progressbar")).to_be_visible()
    expect(page.get_by_role("img", name="How often")).to_be_visible(timeout=120_000)
    expect(page.get_by_text("charged for 3 and refused 997")).to_be_visible()
    check("attack")
    page.context.close()
    assert (complaints, office.entries()) == ([], [])


def test_the_attack_runs_once_whoever_asks_and_even_if_it_fails(office, monkeypatch):
    runs, may_end = [], threading.Event()

    def failing(*_):
        runs.append(threading.current_thread())
        may_end.wait(60)
        raise OSError("no space")

    monkeypatch.setattr(showing, "run_attack", failing)
    assert office.visitor().open("advisor/attack").path == "/console/sign-in"
    visitors = [office.visitor(user) for user in ("ana", "ida")]
    pages = [visitor.open("advisor/attack") for visitor in visitors]
    assert not runs
    for visitor, page in [*zip(visitors, pages, strict=True)] * 3:
        assert "refresh" in visitor.press(page, "Run the attack").response.headers
    may_end.set()
    runs[0].join()
    failed = visitors[0].press(pages[0], "Run the attack")
    assert "could not be run here" in failed.text
    assert (len(runs), "refresh" in failed.response.headers) == (1, False)


def test_bad_input_is_named_and_stays_text(office):
    visitor = office.visitor("ida")
    for page, fields, words in [
        ("advisor", {"task": HOSTILE}, "no task"),
        ("advisor", {"task": "training", "people": HOSTILE}, "whole number"),
        ("advisor/traffic", {"model_mb": HOSTILE}, "Model size in MB: it must be"),
        ("advisor/traffic", {"rounds": "5"}, "Clients in a round: training needs it"),
        ("advisor/traffic", {"work": "sum", "values": "300000"}, "at most 250,000"),
        ("advisor/budget", {"epsilon": "nan"}, "Budget ε: it must be"),
        ("advisor/budget", {"epsilon": "1", "delta": "0"}, "composition: basic"),
    ]:
        shown = visitor.open(page, **fields)
        assert (shown.status in (413, 422), words in shown.text) == (True, True), shown.text
        assert "<img src=x" not in shown.response.text
