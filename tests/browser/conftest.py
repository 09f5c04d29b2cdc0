import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser import driver
from tests.needs import missing


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        if not driver.find_chromium(playwright):
            missing("Chromium is not installed.")
        expect.set_options(timeout=driver.WAIT_MS)
        with driver.start_chromium(playwright) as browser:
            yield browser


@pytest.fixture(scope="package")
def server(browser, rooflight_home):
    with driver.workbench(rooflight_home) as server:
        yield server


@pytest.fixture(scope="package")
def shared_tab(browser, server):
    """A new tab takes seconds to compile Streamlit's and Plotly's scripts, so the tests take turns with one."""
    return driver.new_page(browser, base_url=server.url, reduced_motion="reduce")


@pytest.fixture
def page(shared_tab, server):
    """Every test also checks that the page asks no other host for anything, and that no text runs as a script."""
    page, strays = shared_tab, []
    ours = (f"{server.url}/", f"{server.url.replace('http', 'ws')}/", "data:", "blob:", "file:")

    def note(request):
        if not request.url.startswith(ours) or request.url.endswith(("/fetched.png", "/x")):
            strays.append(request.url)

    def dismiss(dialog):
        strays.append(dialog.message)
        dialog.dismiss()

    listeners = {"request": note, "websocket": note, "dialog": dismiss}
    for event, listener in listeners.items():
        page.on(event, listener)
    yield page
    failures = page.get_by_test_id("stException").count() + page.get_by_text("failed unexpectedly").count()
    driver.clear(page, server)
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    assert (strays, failures) == ([], 0)
