"""Makes the README's picture from a real run: `python -m benchmarks.screenshot`, on an idle machine."""

import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.browser import driver

PICTURE = Path(__file__).parents[1] / "docs" / "workbench.png"

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, driver.workbench(home) as server, sync_playwright() as playwright:
        browser = driver.start_chromium(playwright)
        page = driver.new_page(browser, height=2000, device_scale_factor=1.5)
        page.goto(server.url)
        driver.choose(page, "llama-decoder")
        driver.button(page, "Profile").click()
        driver.wait_for_charts(page)
        driver.settle(page)
        page.mouse.move(0, 0)
        bars = page.get_by_role("figure", name="Time per op").bounding_box()
        page.screenshot(path=PICTURE, clip={"x": 0, "y": 0, "width": 1280, "height": bars["y"] + bars["height"] + 8})
