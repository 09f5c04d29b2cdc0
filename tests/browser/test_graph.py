"""The graph view, in the workbench and in the offline report."""

from playwright.sync_api import expect

from rooflight.reporting.report import Report
from rooflight.store import history
from tests.analysis.machine import CEILINGS
from tests.analysis.test_module_graph import synthetic_decoder
from tests.browser.driver import CHART, close_drawer, settle
from tests.browser.test_exploring import click_mark
from tests.reporting.synthetic import HOSTILE, hostile_run
from tests.runs import synthetic_run


def box(page, name):
    return page.locator(".rg-canvas").get_by_role("button", name=name, exact=True)


def open_offline(page, run, folder):
    Report(run).export(folder / "report.html")
    page.goto((folder / "report.html").as_uri())


def test_the_workbench_opens_modules_and_shares_its_selection(page):
    run = synthetic_run(synthetic_decoder(3), ceilings=CEILINGS)
    history.keep(run)
    page.goto(f"/results?run={run.id}&view=Graph")
    for name in ("layers.0–2 ×3", "mlp", "up"):
        box(page, name).click()
    expect(page.get_by_role("dialog")).to_contain_text("6.00 ms")
    close_drawer(page)
    expect(box(page, "Relu")).to_be_visible()
    page.get_by_role("tab", name="Ops").click()
    chart = page.get_by_role("figure", name="Time per op")
    expect(chart.locator(".ytick")).to_have_text(["MatMul", "Relu", "Add", "Gather"])
    outlined_rows = "chart => chart.data.flatMap(({ y, marker }) => y.filter((_, i) => marker?.line?.width?.[i]))"
    assert set(page.locator(CHART).first.evaluate(outlined_rows)) == {0}
    settle(page)
    click_mark(page, "Time per op", ".bars >> nth=-1 >> .point >> nth=1")
    expect(page.get_by_role("dialog")).to_contain_text("Relu takes")
    close_drawer(page)
    page.get_by_role("tab", name="Graph").click()
    expect(page.locator(".rg-node.selected")).to_have_attribute("aria-label", "Relu")
    expect(page.get_by_role("dialog")).to_have_count(0)
    page.goto(f"/results?run={run.id}&view=Graph&op=5")
    expect(page.locator(".rg-node.holds-selection")).to_have_attribute("aria-label", "Relu")


def test_the_offline_report_shares_its_selection_with_the_charts(page, tmp_path):
    open_offline(page, synthetic_run(synthetic_decoder(3), ceilings=CEILINGS), tmp_path)
    box(page, "embed").click()
    chart = page.locator(CHART).first
    marked = "chart => chart.data.flatMap(trace => (trace.selectedpoints ?? []).map(i => trace.customdata[i]))"
    assert set(chart.evaluate(marked)) == {0}
    bar = chart.locator(".bars .point").first
    bar.scroll_into_view_if_needed()
    bar.hover(force=True)
    page.wait_for_selector(".hovertext")
    bar.click(force=True)  # This is MatMul, which is all of the head and a part of the layers.
    expect(page.locator(".rg-node.selected")).to_have_attribute("aria-label", "head")
    expect(page.locator(".rg-node.holds-selection")).to_have_attribute("aria-label", "layers.0–2 ×3")


def test_text_from_the_model_stays_text(page, tmp_path):
    open_offline(page, hostile_run(HOSTILE[0]), tmp_path)
    page.locator(".rg-modes").get_by_text("Provider").click()
    expect(page.locator(".rg-legend")).to_contain_text(HOSTILE[0])
    expect(page.locator(".rg-ranking")).to_contain_text(HOSTILE[0])
    assert page.locator(".rg img").count() == 0
