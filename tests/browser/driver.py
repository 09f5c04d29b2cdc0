"""Starts the real workbench and a real Chromium. The benchmark and the README's screenshot use it too."""

import os
import re
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.cli.command import COMMAND

WAIT_MS = 240_000  # generous: the machine may be loaded, and a measurement may have to wait its turn
CHART = ".js-plotly-plot"


class Server(NamedTuple):
    url: str
    process: subprocess.Popen


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def workbench(home, *arguments):
    environment = {**os.environ, "ROOFLIGHT_HOME": str(home)}
    command = [*COMMAND, "--no-browser", *(arguments or ("--port", str(free_port())))]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            greeting = process.stdout.readline()
            assert "http://" in greeting, "The workbench did not start."
            yield Server(re.search(r"http://\S+", greeting)[0], process)
        finally:
            process.terminate()
            try:
                process.wait(20)
            finally:
                process.kill()


def find_chromium(playwright):
    """The system's, or else Playwright's own, or else None. The headless shell is the quickest to open a page."""
    names = "chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"
    found = [*map(shutil.which, names), playwright.chromium.executable_path]
    return next((path for path in found if path and Path(path).exists()), None)


def start_chromium(playwright):
    options = [
        "--disable-gpu",  # Without a GPU, Chromium would emulate one, on the cores that are being measured.
        "--font-render-hinting=none",  # The headless shell would space letters unlike any other browser.
    ]
    return playwright.chromium.launch(executable_path=find_chromium(playwright), args=options)


def new_page(browser, theme="light", height=900, **options):
    page = browser.new_context(viewport={"width": 1280, "height": height}, color_scheme=theme, **options).new_page()
    page.set_default_timeout(WAIT_MS)
    return page


def clear(page, server):
    """Leaves the tab blank and online, as the only one, and with nothing that the workbench stored in it."""
    for other in page.context.pages:
        if other != page:
            other.close()
    page.goto("about:blank")
    page.unroute_all()
    page.context.set_offline(False)
    devtools = page.context.new_cdp_session(page)
    devtools.send("Storage.clearDataForOrigin", {"origin": server.url, "storageTypes": "cookies,local_storage"})
    devtools.send("Page.resetNavigationHistory")
    devtools.detach()


def settle(page):
    """Waits until the page's script has run to its end."""
    page.wait_for_selector(".rl")
    page.wait_for_timeout(400)
    page.wait_for_selector('[data-test-script-state="notRunning"]')


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def choose(page, text):
    """Clicks a pill or a segment."""
    page.get_by_test_id("stButtonGroup").get_by_text(text, exact=True).click()
    settle(page)


def tick(page, row):
    """Ticks or unticks a row of the page's last table."""
    table, box = page.get_by_test_id("stDataFrame").last, {"x": 17, "y": 50 + 33 * row}
    table.hover(position=box)
    page.wait_for_timeout(200)  # The table is a canvas, which finds the row under the pointer a moment later.
    table.click(position=box, delay=50)
    settle(page)


def close_drawer(page):
    page.get_by_role("dialog").get_by_role("button", name="Close").click()
    page.get_by_role("dialog").wait_for(state="detached")
    settle(page)


def wait_for_charts(page):
    """Fails at once if the page shows a failure in their place."""
    found = page.wait_for_selector(f"{CHART} .bars, .rl-message.failure")
    assert found.get_attribute("role") != "alert", found.inner_text()
