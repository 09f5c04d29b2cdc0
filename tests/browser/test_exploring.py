"""What a user does with a result."""

import json
import re
import zipfile

import onnx
import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

import rooflight
from rooflight.records.spec import RunSpec
from rooflight.reporting.report import Report
from rooflight.store import history, runs
from tests.browser.driver import CHART, button, choose, close_drawer, settle, tick, wait_for_charts
from tests.graphs import dense, saved
from tests.reporting.synthetic import HOSTILE, add, hostile_run, matmul, run_of


@pytest.fixture(scope="module")
def rope():
    return rooflight.profile(
        "sample:rope-decomposed", dims={"sequence_length": 512}, runs=10, progress=False
    ).to_dict()["id"]


def show(page, run, **query):
    history.keep(run)
    page.goto(f"/results?run={run.id}" + "".join(f"&{name}={text}" for name, text in query.items()))
    page.wait_for_selector(f"{CHART} .trace")
    settle(page)


def click_mark(page, title, selector):
    mark = page.get_by_role("figure", name=title).locator(selector).first
    mark.scroll_into_view_if_needed()
    mark.hover(force=True)
    page.wait_for_selector(".hovertext")
    mark.click(force=True)


def test_an_op_is_selected_in_any_chart_or_in_the_table(page):
    show(page, run_of([add("/enc/sum"), matmul("/dec/product")]))
    drawer = page.get_by_role("dialog")
    for title, mark in (("Time per op", ".bars .point"), ("Roofline", ".points .point")):
        click_mark(page, title, f"{mark} >> nth={2 if title == 'Time per op' else 1}")
        expect(drawer).to_contain_text("/dec/product")
        expect(drawer).to_contain_text("250 MFLOP")
        expect(drawer).to_contain_text("500×500")
        expect(drawer.get_by_role("figure", name="In the graph")).to_contain_text("Add")
        close_drawer(page)
    tick(page, 1)
    expect(drawer).to_contain_text("/enc/sum")
    close_drawer(page)
    for tab, mark in (("Modules", ".slice:has-text('MatMul')"), ("Timeline", ".bars >> nth=1 >> .point")):
        page.get_by_role("tab", name=tab).click()
        click_mark(page, tab, mark)
        expect(drawer).to_contain_text("/dec/product")
        close_drawer(page)


def test_grouping_search_and_every_view(page):
    show(page, run_of([add("/enc/sum"), matmul("/dec/product")]))
    choose(page, "Kernel")
    bars = page.get_by_role("figure", name="Time per op")
    expect(bars).to_contain_text("enc · Add")
    page.get_by_placeholder("Search names and ops").fill("product")
    expect(bars).not_to_contain_text("enc · Add")
    for tab, text in (("Latency", "median 7.40 ms"), ("Memory", "Peak:"), ("Run details", "Start-up")):
        page.get_by_role("tab", name=tab).click()
        expect(page.get_by_text(text).first).to_be_visible()


def test_a_fix_is_tried_and_downloaded(page, rope):
    page.goto(f"/results?run={rope}")
    button(page, "Try the fix").first.click()
    expect(page.get_by_role("columnheader", name="Measured gain")).to_be_visible()
    with page.expect_download() as download:
        button(page, "Download the fixed model").click()
    assert "RotaryEmbedding" in {node.op_type for node in onnx.load(download.value.path(), "protobuf").graph.node}
    button(page, "Profile it and compare").click()
    expect(page.get_by_role("figure", name="Where the difference comes from")).to_contain_text("Rotary embedding")
    expect(page.get_by_text("query 1×32×512×128")).to_have_count(2)


def test_an_op_is_confirmed_and_saved(page, rope):
    page.goto(f"/results?run={rope}")
    wait_for_charts(page)
    settle(page)
    click_mark(page, "Time per op", ".bars .point")
    button(page, "Confirm by experiment").click()
    expect(page.get_by_text(re.compile("Replaying it|Open the stored experiment"))).to_be_visible()
    page.reload()
    expect(page.get_by_role("dialog")).to_contain_text("Copy, out of cache")
    button(page, "Save as a small model").click()
    with page.expect_download() as download:
        button(page, "Download it, with its inputs").click()
    assert [name.rpartition(".")[2] for name in zipfile.ZipFile(download.value.path()).namelist()] == ["onnx", "npz"]


def test_two_dtypes_are_compared_and_swept(page, tmp_path):
    page.goto("/compare?mode=Measure+now")
    page.get_by_label("Or give its path").fill(str(saved(dense(), tmp_path, "dense.onnx")))
    page.keyboard.press("Enter")
    expect(page.get_by_text("Remove your own model")).to_be_visible()
    settle(page)
    button(page, "Compare").click()
    wait_for_charts(page)
    expect(
        page.get_by_text(re.compile(r"B \(fp16\) against A \(as-is\): (.*× (faster|slower)|no clear)"))
    ).to_be_visible()
    expect(page.get_by_text("The sides took turns on the same machine")).to_be_visible()
    page.get_by_role("link", name="Compare others").click()
    page.get_by_role("tab", name="Sweep").click()
    expect(button(page, "Sweep")).to_be_visible()
    settle(page)
    button(page, "Sweep").click()
    expect(page.get_by_text("2 of 2 cells measured")).to_be_visible()
    expect(page.get_by_role("figure", name="Matrix")).to_contain_text("int8-dynamic")


def test_providers_are_listed_with_reasons(page):
    page.goto("/providers")
    expect(page.get_by_role("heading", name="ONNX Runtime CPU")).to_be_visible()
    expect(page.get_by_text(re.compile("CANN (is not installed|runs only)"))).to_be_visible()
    expect(button(page, "Start the race")).to_be_visible()


def test_a_run_is_renamed_reopened_exported_and_deleted(page):
    run = replace(run_of([add()]), created="2999-01-01T00:00:00+00:00")  # the newest, so the first row
    history.keep(run)
    page.goto("/history")
    tick(page, 0)
    button(page, "Rename").click()
    page.get_by_role("dialog").get_by_label("Name").fill("*my* <run>")
    button(page, "Save").click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    button(page, "Open").click()
    expect(page).to_have_url(f"/results?run={run.id}")
    page.reload()
    expect(page.get_by_role("heading", name="*my* <run>")).to_be_visible()
    button(page, "Export").click()
    with page.expect_download() as download:
        button(page, "Run file").click()
    assert runs.load(download.value.path()) == replace(run, label="*my* <run>")
    page.goto("/history")
    tick(page, 0)
    button(page, "Delete").click()
    button(page, "Delete 1 run").click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    page.goto(f"/results?run={run.id}")
    expect(page.get_by_role("alert")).to_contain_text("no stored run")


def test_a_run_file_opens_but_cannot_run_anything_or_replace_a_run(page, tmp_path):
    mine = run_of([add()], name="mine")
    history.keep(mine)
    theirs = run_of(
        [matmul()], name="theirs", id=mine.id, spec=RunSpec("sample:rope-fused", python=str(tmp_path / "python"))
    )
    page.goto("/history")
    page.locator("input[type=file]").first.set_input_files({"name": "x", "mimeType": "text/plain", "buffer": b"junk"})
    expect(page.get_by_role("alert")).to_contain_text("not a Rooflight run")
    runs.save(theirs, tmp_path / "theirs.rooflight")
    page.locator("input[type=file]").first.set_input_files(tmp_path / "theirs.rooflight")
    expect(page.get_by_role("heading", name="theirs")).to_be_visible()
    wait_for_charts(page)
    settle(page)
    click_mark(page, "Time per op", ".bars .point")
    expect(page.get_by_role("dialog")).to_contain_text("recorded elsewhere")
    expect(button(page, "Confirm by experiment")).to_have_count(0)
    assert history.get(mine.id) == mine


def test_a_trace_is_imported(page, tmp_path):
    shapes = [{"float": [1000]}]
    arguments = {
        "op_name": "Neg",
        "provider": "CPUExecutionProvider",
        "input_type_shape": shapes,
        "output_type_shape": shapes,
    }
    events = [
        {"cat": "Node", "name": "flip_kernel_time", "ph": "X", "ts": 10, "dur": 500, "args": arguments},
        {"cat": "Session", "name": "model_run", "ph": "X", "ts": 0, "dur": 600, "args": {}},
    ]
    (tmp_path / "synthetic.json").write_text(json.dumps(events))
    page.goto("/history")
    expect(page.locator("input[type=file]")).to_have_count(2)
    page.locator("input[type=file]").last.set_input_files(tmp_path / "synthetic.json")
    button(page, "Import").click()
    expect(page.get_by_text("imported from synthetic.json")).to_be_visible()
    expect(page.get_by_role("figure", name="Time per op")).to_contain_text("Neg")


def test_names_appear_as_typed_in_the_page_and_in_its_export(page, tmp_path):
    run = hostile_run(" ".join(HOSTILE))
    run = replace(run, kernels=(*run.kernels[1:], *(add(text, 9.0) for text in HOSTILE)))
    show(page, run)
    expect(page.get_by_role("heading", level=1)).to_have_text(" ".join(HOSTILE))
    choose(page, "Kernel")
    ticks = page.get_by_role("figure", name="Time per op").locator(".ytick")
    # A slash parts a node's name into modules, of which a label shows only some.
    expect(ticks).to_contain_text([HOSTILE[0], "<b>bold<", "![a](", *HOSTILE[3:]])
    click_mark(page, "Time per op", ".bars >> nth=-1 >> .point")
    expect(page.get_by_role("dialog")).to_contain_text(HOSTILE[0])
    for view in ("Modules", "Timeline", "Run details"):
        page.goto(f"/results?run={run.id}&view={view}")
        settle(page)
    Report(run).export(tmp_path / "report.html")
    page.context.set_offline(True)
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(f"{CHART} .main-svg >> nth=0")).to_be_visible()
    expect(page.locator(CHART)).to_have_count(7)
    expect(page.get_by_role("heading", level=1)).to_have_text(" ".join(HOSTILE))
