"""`make screenshots`: the manual's pictures of the console, after seven weeks of simulated use."""

import random
import shutil
import tempfile
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import yaml

from epsiledger.cli.sample.clinic import write_clinic
from tests.console.browsers import chromium, open_page, sign_in
from tests.support.gateways import Clock, Served, Site, clinic_policy

IMAGES = Path(__file__).parents[2] / "docs" / "images"
DAYS = 49
SQL = """SELECT region, COUNT(DISTINCT patient_id) AS patients
FROM visits
WHERE age >= 65
GROUP BY region
ORDER BY patients DESC"""


def spend(policy, state):
    chance, clock = random.Random(1), Clock(datetime.now(UTC) - timedelta(days=DAYS + 1))
    with closing(Site(policy, state, clock)) as site:
        for _ in range(DAYS):
            clock.now += timedelta(days=1)
            for _ in range(chance.randint(2, 7) if clock.now.weekday() < 5 else 0):
                site.ask("SELECT COUNT(*) FROM visits", epsilon=0.2, fresh=True)


def main():
    with tempfile.TemporaryDirectory() as name, chromium(shutil.which("chromium")) as browser:
        folder = Path(name)
        policy = clinic_policy(write_clinic(folder).with_name("clinic.duckdb"))
        policy["grants"] = [{"team": "growth", "dataset": "clinic"}]
        spend(policy, folder / "state")
        (folder / "policy.yaml").write_text(yaml.safe_dump(policy))
        served = Served(folder / "policy.yaml", ("--state", folder / "state"))
        try:
            page = sign_in(open_page(browser, served.url, []), served.token("ana"))
            page.get_by_label("SQL").fill(SQL)
            with page.expect_navigation():
                page.get_by_role("button", name="Run").click()
            page.evaluate("scrollTo(0, 0)")
            page.get_by_label("Epsilon").fill("0.2")
            page.get_by_text("Expected error").wait_for()
            page.screenshot(path=IMAGES / "console-query.png")
            page = sign_in(open_page(browser, served.url, []), served.token("cora"))
            page.screenshot(path=IMAGES / "console-overview.png")
        finally:
            served.kill()


if __name__ == "__main__":
    main()
