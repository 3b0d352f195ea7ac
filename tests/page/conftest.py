import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium
from tests.support.page import serving
from tests.support.serving import small_reference

PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="session")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def visit(browser):
    """Opens a loop's page. It must raise no script error and fetch from no other place."""
    faults = []
    with browser.new_context(color_scheme="light") as context:
        context.set_default_timeout(PATIENCE_MS)

        def open_page(loop):
            page = context.new_page()
            page.on("pageerror", faults.append)
            page.on("dialog", faults.append)
            page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
            page.on("request", lambda r: r.url.startswith(loop.url) or faults.append(r.url))
            page.goto(loop.url)
            return page

        yield open_page
    assert not faults


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    with serving(small_reference(), tmp_path_factory.mktemp("tagger")) as loop:
        yield loop
