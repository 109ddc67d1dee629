import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@pytest.fixture
def browser():
    """For one test, since it keeps an event loop running in this thread."""
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if chromium is None and not os.getenv("NEEDS_BROWSER"):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_QUIET)


@pytest.fixture
def visit(browser):
    """Opens a URL at phone width, and holds the page to what every one of ours must do."""

    def visit(url, **options):
        page = browser.new_page(viewport={"width": 375, "height": 800}, **options)
        trouble, requests = [], []
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert (trouble, set(requests) - {url, page.url}) == ([], set())
        assert page.locator("script, img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        return page

    return visit
