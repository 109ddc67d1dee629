import os
import shutil
from itertools import product

import pytest
from playwright.sync_api import sync_playwright

_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
LAPTOP, PHONE = 1280, 375
# Under WCAG's contrast of 4.5 against the page.
_FAINT_TEXT = r"""() => {
    const light = (element, side) => {
        const [r, g, b] = getComputedStyle(element)[side].match(/[\d.]+/g)
            .map(c => ((c / 255 + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const paper = light(document.body, "backgroundColor");
    return [...document.querySelectorAll("main :not(svg, svg *)")]
        .filter(each => each.textContent.trim())
        .filter(each => Math.abs(Math.log(light(each, "color") / paper)) < Math.log(4.5))
        .map(each => each.outerHTML);
}"""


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
    """Opens a URL, and holds the page to what every one of ours must do, on each screen."""

    def visit(url, status=200, color_scheme="light", **options):
        page = browser.new_page(**options)
        trouble, requests = [], []
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("request", lambda request: requests.append(request.url))
        assert page.goto(url).status == status
        trouble = [each for each in trouble if f"status of {status}" not in str(each)]
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert (trouble, set(requests) - {url, page.url}) == ([], set())
        assert page.locator("script, img").count() == 0
        for width, scheme in product((LAPTOP, PHONE), ("dark", "light")):
            page.set_viewport_size({"width": width, "height": 800})
            page.emulate_media(color_scheme=scheme)
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.evaluate(_FAINT_TEXT) == [], (width, scheme)
        page.emulate_media(color_scheme=color_scheme)
        return page

    return visit
