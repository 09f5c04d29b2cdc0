"""From a source line to its kernels, in the workbench."""

from playwright.sync_api import expect

from tests.browser.driver import choose, settle, wait_for_charts
from tests.source_lines.test_exported_model import SLOW, profile


def test_a_line_is_found_in_the_source_view_and_opened(page):
    page.goto(f"/results?run={profile().to_dict()['id']}")
    wait_for_charts(page)
    settle(page)
    location = f"{SLOW['file']}:{SLOW['line']}"
    choose(page, "Line")
    expect(page.get_by_role("figure", name="Time per op")).to_contain_text(location)
    page.get_by_role("tab", name="Source").click()
    expect(page.get_by_role("row").filter(has_text=SLOW["code"])).to_contain_text("MB")
    settle(page)
    page.get_by_role("combobox", name="Line").click()
    page.get_by_role("option").first.click()
    drawer = page.get_by_role("dialog")
    expect(drawer).to_contain_text(f"{location} takes")
    expect(drawer).to_contain_text("Confirm and Save act on one kernel: blocks.")
    expect(drawer).to_contain_text("x = block(x)")
