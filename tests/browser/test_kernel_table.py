"""The kernel table, as the browser draws and operates it."""

from playwright.sync_api import expect

from tests.browser.driver import close_drawer, settle, tick
from tests.browser.test_exploring import show
from tests.reporting.synthetic import add, matmul, run_of


def test_percentages_are_rounded_the_sort_outlives_a_detail_and_tabbing_selects_nothing(page):
    show(page, run_of([add("sum", 7.96), matmul("product", 92.04)]))
    table, drawer = page.get_by_test_id("stDataFrame"), page.get_by_role("dialog")
    rows = table.locator("tbody tr")
    expect(rows.last).to_contain_text("15.1%")  # The Add's 1.2 ms at the peak is 15.08% of its time.
    page.get_by_role("switch", name="Highlight bandwidth-bound").focus()
    for _ in range(60):
        page.keyboard.press("Tab")
        if table.locator("canvas:focus-within").count():
            break
    expect(table.locator("canvas:focus-within")).to_have_count(1)
    settle(page)
    assert drawer.count() == 0 and "op=" not in page.url

    table.click(position={"x": 120, "y": 16}, delay=50)
    expect(rows).to_contain_text(["Add", "MatMul"])
    tick(page, 0)
    expect(drawer).to_contain_text("Add takes 7.96 ms, 8.0% of kernel time")
    close_drawer(page)
    expect(rows).to_contain_text(["Add", "MatMul"])
    page.get_by_role("button", name="Show detail").click()
    expect(drawer).to_contain_text("Add takes")
