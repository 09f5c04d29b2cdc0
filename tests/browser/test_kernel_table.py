"""The kernel table, as the browser draws and operates it."""

from playwright.sync_api import expect

from tests.browser.driver import close_drawer, settle, tick
from tests.browser.test_exploring import show
from tests.reporting.synthetic import add, matmul, run_of

# The table is a canvas, and its text for screen readers holds unformatted numbers.
NOTE_DRAWN_TEXT = """
window.drawn = new Set();
const fillText = CanvasRenderingContext2D.prototype.fillText;
CanvasRenderingContext2D.prototype.fillText = function (text, ...rest) {
  drawn.add(text);
  return fillText.call(this, text, ...rest);
};
"""


def test_percentages_are_rounded_the_sort_outlives_a_detail_and_tabbing_selects_nothing(page):
    page.add_init_script(NOTE_DRAWN_TEXT)
    show(page, run_of([add("sum", 7.96), matmul("product", 92.04)]))
    table, drawer = page.get_by_test_id("stDataFrame"), page.get_by_role("dialog")
    rows = table.locator("tbody tr")
    table.scroll_into_view_if_needed()
    page.wait_for_function("drawn.has('92.0%')")
    # The Add takes 7.96% of the time, and its 1.2 ms at the peak is 15.08% of its own.
    assert {"8.0%", "15.1%"} <= set(page.evaluate("[...drawn]"))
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
