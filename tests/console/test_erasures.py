"""An erasure from its form to its certificate, in real Chromium."""

from playwright.sync_api import expect

from epsiledger.cli.trials.sites import OFFICER
from tests.console.browsers import FAULTS_OF_A_PAGE, open_page, sign_in
from tests.console.visitors import HOSTILE
from tests.erasure.test_models import SPEC, approve, done, next_try, trained
from tests.support.jobs import trial_of


def test_filing_and_following_a_request(browser, tmp_path):
    complaints = []
    with trial_of(SPEC) as trial:
        model = trained(trial)
        page = sign_in(open_page(browser, trial.url, complaints), trial.tokens[OFFICER])

        def check(name):
            page.screenshot(path=tmp_path / f"{name}.png", full_page=True, caret="initial")
            assert page.evaluate(FAULTS_OF_A_PAGE) == []

        page.get_by_role("link", name="Erasures").click()
        page.get_by_label("Ids", exact=True).fill("person-1\n\n person-4 \n")
        page.get_by_label("Reference").fill(HOSTILE)
        check("form")
        page.get_by_role("button", name="Erase").click()
        expect(page.get_by_text("2 people, wherever they appear")).to_be_visible()
        check("open")
        page.get_by_role("link", name=model).click()
        expect(page.get_by_text("Its model is withdrawn")).to_be_visible()

        (erasure,) = trial.erasures().each()
        report = approve(trial, next_try(trial, erasure, model))
        assert report.result == 63 - 2 - 16
        done(trial, erasure)
        page.goto(f"/console/erasures/{erasure.id}")
        expect(page.get_by_label("Signed certificate")).to_have_value(report.signed_certificate)
        check("done")
        page.get_by_text("Send the ids again").click()
        page.get_by_label("To", exact=True).select_option(index=1)
        for ids, said in (("person-1", "gave 2 ids"), ("person-1\nperson-4", "were sent again")):
            page.get_by_label("The same ids").fill(ids)
            page.get_by_role("button", name="Resend").click()
            expect(page.get_by_text(said)).to_be_visible()
        page.get_by_role("link", name="Events").click()
        page.get_by_role("link", name="Open its erasure").first.click()
        page.get_by_role("link", name="Open the replacement").click()
        expect(page.get_by_text("Check membership: passed.")).to_be_visible()
        page.context.close()
    assert complaints == []
