"""Load a dashboard in headless Chromium, and print as JSON what it fetched and showed.

It runs in Superset's environment, which has Playwright, and reads its orders from standard input.
"""

import json
import os
import shutil
import sys

from playwright.sync_api import sync_playwright

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
DRAWN = ".chart-container :is(canvas, table, .header-line)"
ERRORS = "[role=alert], .ant-alert-error"
SETTLED = f"""count => !document.querySelector('.loading')
    && [...document.querySelectorAll('.dashboard-component-chart-holder')]
        .filter(chart => chart.querySelector({json.dumps(f"{DRAWN}, {ERRORS}")})).length == count"""


def settle(page, charts):
    page.wait_for_timeout(1000)  # for the requests to begin
    page.wait_for_function(SETTLED, arg=charts)
    page.wait_for_timeout(1500)  # for the animations to end


def choose_region(page, region):
    page.locator(".ant-select").first.click()
    page.locator(".ant-select-item-option", has_text=region).click()
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Apply filters").click()


def visit(page, url, user, password, dashboard, charts, region=None, screenshot=None):
    page.set_default_timeout(120_000)
    # Superset's pages embed a tracking pixel; nothing here may leave the machine.
    page.route(lambda address: not address.startswith(f"{url}/"), lambda route: route.abort())
    page.request.post(f"{url}/login/", form={"username": user, "password": password})
    replies = []
    page.on("response", lambda reply: "/chart/data" in reply.url and replies.append(reply))
    page.goto(f"{url}/superset/dashboard/{dashboard}/?standalone=1&force=true")
    try:
        settle(page, charts)
        if region:
            choose_region(page, region)
            settle(page, charts)
    finally:
        if screenshot:
            page.screenshot(path=screenshot)
    return {
        "errors": page.locator(ERRORS).all_inner_texts(),
        "replies": [
            {"status": reply.status, "request": reply.request.post_data_json, "body": reply.json()}
            for reply in replies
        ],
    }


if __name__ == "__main__":
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if not chromium:
        sys.exit("Install Chromium, or give its path in CHROMIUM.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        page = browser.new_page(viewport={"width": 1600, "height": 1010})
        json.dump(visit(page, **json.load(sys.stdin)), sys.stdout)
