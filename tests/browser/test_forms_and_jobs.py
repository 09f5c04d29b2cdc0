"""A request and its job outlive reloads, page changes and tabs."""

import re

from playwright.sync_api import expect

from rooflight.execution.control import Control
from rooflight.execution.lock import exclusive
from rooflight.store import history
from tests.browser.driver import WAIT_MS, button, choose, settle, wait_for_charts
from tests.graphs import const, loop, node, saved, value
from tests.workbench.forms import rows, synthetic_rows


def fill(page, label, text):
    field = page.get_by_label(label, exact=True)
    field.fill(str(text))
    field.press("Enter")
    settle(page)


def give_model(page, path):
    fill(page, "Or give its path on this machine", path)
    expect(page.get_by_role("heading", name=path.name)).to_be_visible()


def test_the_form_survives_a_reload_on_any_page(page, tmp_path):
    (tmp_path / "real.npz").write_bytes(rows(5))
    page.goto("/")
    page.locator("input[type=file]").first.set_input_files(saved(synthetic_rows(), tmp_path, "rows.onnx"))
    expect(page.get_by_role("heading", name="rows.onnx")).to_be_visible()
    page.locator("input[type=file]").last.set_input_files(tmp_path / "real.npz")
    expect(page.get_by_text("Real inputs: real.npz")).to_be_visible()
    page.get_by_text("Advanced settings", exact=True).click()
    fill(page, "Timed runs", 3)
    fill(page, "Seed", 7)
    fill(page, "Seed", "")

    page.goto("/history")
    page.get_by_role("link", name="Profile").click()
    choose(page, "fp32")  # The page is drawn again while the settings are out of sight.
    page.get_by_text("Advanced settings", exact=True).click()
    expect(page.get_by_label("Timed runs")).to_have_value("3")
    button(page, "Profile").click()
    wait_for_charts(page)
    run = history.get(re.search(r"run=([\w-]+)", page.url)[1])
    assert (run.model.name, run.inputs[0].shape) == ("rows.onnx", (5, 8))
    assert (run.spec.dtype, run.spec.runs, run.spec.seed) == ("fp32", 3, 0)

    page.go_back()
    expect(button(page, "Profile")).to_be_visible()  # The finished job does not lead forward again.


def test_profile_waits_for_an_upload(page, tmp_path):
    held = []
    page.route("**/_stcore/upload_file/**", lambda route: held.append(route))
    page.goto("/")
    expect(button(page, "Profile")).to_be_visible()
    with page.expect_request("**/_stcore/upload_file/**"):
        page.locator("input[type=file]").first.set_input_files(saved(synthetic_rows(), tmp_path, "slow.onnx"))
    expect(button(page, "Profile")).to_be_hidden()
    held[0].continue_()
    expect(page.get_by_role("heading", name="slow.onnx")).to_be_visible()
    expect(button(page, "Profile")).to_be_visible()


def test_a_job_is_shown_on_every_page_and_cancelled_from_a_new_tab(page, tmp_path):
    page.goto("/")
    give_model(page, saved(synthetic_rows(), tmp_path, "waiting.onnx"))
    with exclusive(Control()):  # The job waits for its turn.
        button(page, "Profile").click()
        expect(button(page, "Cancel")).to_be_visible()
        for name in ("Results", "Compare", "Providers", "History"):
            page.get_by_role("link", name=name).first.click()
            expect(page.locator(".st-key-job-list")).to_contain_text("Profiling waiting.onnx")
        tab = page.context.new_page()
        tab.set_default_timeout(WAIT_MS)
        tab.goto(page.url)
        button(tab, "Cancel").click()
        expect(tab.get_by_text("Cancelled. Nothing was stored.")).to_be_visible()
    button(tab, "Dismiss").click()
    expect(tab.locator(".st-key-job-list")).to_be_hidden()


def test_a_job_that_ends_on_another_page_offers_its_result(page, tmp_path):
    page.goto("/")
    give_model(page, saved(synthetic_rows(), tmp_path, "left.onnx"))
    with exclusive(Control()):
        button(page, "Profile").click()
        expect(button(page, "Cancel")).to_be_visible()
        page.get_by_role("link", name="History").click()
        expect(page.locator(".st-key-job-list")).to_contain_text("Profiling left.onnx")
    button(page, "Open the result").click()
    expect(page.get_by_role("heading", name="left.onnx")).to_be_visible()
    expect(page).to_have_url(re.compile(r"results\?run="))
    expect(button(page, "Dismiss")).to_be_hidden()


def test_a_cancelled_sweep_shows_its_finished_cells(page, tmp_path):
    """The loop's trip count is a dimension's size to the fourth power, so the second cell would take hours."""
    proto = loop(None)
    counting = [node("Size", "knob", "size"), node("Pow", "size four", "trips")]
    proto.graph.node[0].input[0] = "trips"
    for step in reversed(counting):
        proto.graph.node.insert(0, step)
    proto.graph.initializer.append(const("four", 4))
    proto.graph.input.append(value("knob", ["effort"]))

    page.goto("/compare?mode=Sweep")
    give_model(page, saved(proto, tmp_path, "effort.onnx"))
    choose(page, "int8-dynamic")  # which leaves as-is alone
    page.get_by_role("combobox", name="Dimension").click()
    page.get_by_role("option", name="effort").click()
    fill(page, "Sizes", "1, 1000")
    button(page, "Sweep").click()
    expect(page.get_by_role("status").filter(has_text="Sweeping")).to_contain_text("2 of 2")
    button(page, "Cancel").click()
    expect(page).to_have_url(re.compile("result=sweep"))
    expect(page.get_by_text(re.compile("cancelled", re.IGNORECASE)).first).to_be_visible()
    expect(page.locator("body")).to_contain_text("effort=1")
    expect(page.get_by_text("Nothing was stored")).to_have_count(0)
