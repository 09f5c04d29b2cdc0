"""Trying fixes within budgets."""

from playwright.sync_api import expect

import rooflight
from tests.browser.driver import button, choose, settle
from tests.graphs import model, node, saved, value, weight


def test_all_fixes_are_tried_within_the_budgets(page, tmp_path):
    nodes = [node("MatMul", "x w", "h", "first"), node("MatMul", "h v", "y", "second")]
    layers = model(nodes, [value("x", [8, 512])], [value("y", [8, 512])], [weight(name, 512, 512) for name in "wv"])
    run = rooflight.profile(saved(layers, tmp_path), runs=6, dram_gbps=20, gflops=100, progress=False)
    page.goto(f"/results?run={run.to_dict()['id']}")
    page.get_by_role("button", name="Budgets").click()
    page.get_by_label("Error budget", exact=True).fill("0.1")
    page.get_by_label("Keep the precision of", exact=True).fill("second")
    page.keyboard.press("Control+Enter")
    settle(page)
    page.keyboard.press("Escape")
    button(page, "Try all fixes").click()

    choose(page, "Layers")
    table = page.get_by_test_id("stDataFrame").first
    expect(table).to_contain_text("first")
    expect(table).not_to_contain_text("second")

    choose(page, "Speed against error")
    expect(page.get_by_role("figure", name="Speed against error")).to_contain_text("budget 0.1")
    page.get_by_role("tab", name="Graph").click()
    expect(page.locator(".rg-modes")).to_contain_text("Quantization error")
