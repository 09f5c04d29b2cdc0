"""From a model to its result, and what happens when that goes wrong."""

import re
import shutil
import zipfile
from pathlib import Path

import onnx
import psutil
import pytest
from onnx import TensorProto
from playwright.sync_api import expect

from rooflight.execution.control import Control
from rooflight.execution.lock import exclusive
from rooflight.store import history
from tests.browser.driver import CHART, button, choose, settle, wait_for_charts
from tests.graphs import dense, loop, model, node, saved, value


def upload(page, *paths):
    page.locator("input[type=file]").first.set_input_files(paths)


def give_path(page, path):
    field = page.get_by_label("Or give its path")
    field.fill(str(path))
    field.press("Enter")


def profile(page, name):
    """Presses the button once the model's summary is there, and gives the run."""
    expect(page.get_by_role("heading", name=name)).to_be_visible()
    settle(page)
    button(page, "Profile").click()
    wait_for_charts(page)
    return shown_run(page)


def shown_run(page):
    expect(page).to_have_url(re.compile(r"results\?run="))
    return history.get(re.search(r"run=([\w-]+)", page.url)[1])


def workers(server):
    """Lists the workers that have a task. The spare one waits in the folder of its own code."""
    return [each for each in psutil.Process(server.process.pid).children(True) if Path(each.cwd()).name != "worker"]


def with_weights_apart(folder):
    folder.mkdir()
    onnx.save(dense(), folder / "apart.onnx", save_as_external_data=True, location="weights.data", size_threshold=0)
    return folder / "apart.onnx", folder / "weights.data"


def test_one_click_leads_from_a_fresh_page_to_a_sample_result(page):
    page.goto("/")
    button(page, "Profile").click()
    wait_for_charts(page)
    expect(page.locator(CHART)).to_have_count(3)
    expect(page.locator(CHART).first).to_contain_text("Rotary embedding")
    expect(page.get_by_text("rooflight profile sample:")).to_be_visible()


def test_a_decoder_shows_both_phases(page):
    page.goto("/")
    choose(page, "llama-gqa")
    assert profile(page, "llama-gqa").decoding.phase == "decode"
    expect(page.get_by_text("Tokens a second")).to_have_count(2)
    page.get_by_text("Open", exact=True).click()
    expect(page.locator(".rl-chip", has_text="prefill of 128 tokens")).to_be_visible()
    assert shown_run(page).decoding.new_tokens == 128


def test_minilm_uploads_and_shows_its_charts(page, minilm, tmp_path):
    page.goto("/")
    upload(page, shutil.copyfile(minilm, tmp_path / "minilm.onnx"))  # the download is a link to a nameless file
    run = profile(page, "minilm.onnx")
    assert run.inputs[0].name == "input_ids"
    for title in ("Time per op", "Bandwidth per op", "Roofline"):
        expect(page.get_by_role("figure", name=title)).to_contain_text("MatMul")


def test_missing_weights_are_named_and_can_be_added(page, tmp_path):
    graph, weights = with_weights_apart(tmp_path / "model")
    page.goto("/")
    upload(page, graph)
    expect(page.get_by_role("alert")).to_contain_text("weights.data")
    upload(page, weights)
    assert profile(page, "apart.onnx").model.weight_bytes == 64 * 64 * 4


def test_a_zip_and_a_dtype_give_a_converted_model(page, tmp_path):
    with zipfile.ZipFile(tmp_path / "both.zip", "w") as archive:
        for path in with_weights_apart(tmp_path / "model"):
            archive.write(path, f"folder/{path.name}")
    page.goto("/")
    upload(page, tmp_path / "both.zip")
    choose(page, "fp16")
    assert profile(page, re.compile("apart|both")).spec.dtype == "fp16"
    expect(page.get_by_text("Output error")).to_be_visible()
    button(page, "Export").click()
    with page.expect_download() as download:
        button(page, "Converted model").click()
    assert download.value.suggested_filename.endswith((".onnx", ".zip"))
    assert download.value.path().stat().st_size > 64 * 64 * 2


def test_an_awkward_model_profiles_at_the_size_that_was_typed(page, tmp_path):
    """A folder with a non-ASCII name, nameless nodes, a local function, control flow, strings and an old opset."""
    opset = [onnx.helper.make_opsetid("", 13)]
    twice = onnx.helper.make_function("local", "Twice", ["a"], ["b"], [node("Add", "a a", "b")], opset)
    proto = loop(3)
    proto.graph.node.extend(
        [node("Twice", "open", "doubled", "", domain="local"), node("Identity", "text", "echo", "")]
    )
    proto.graph.input.extend([value("open", ["rows", 8]), value("text", [2], TensorProto.STRING)])
    proto.graph.output.extend([value("doubled", ["rows", 8]), value("echo", [2], TensorProto.STRING)])
    graph = proto.graph
    awkward = model(graph.node, graph.input, graph.output, graph.initializer, 13, 8, {"local": 1}, [twice])
    page.goto("/")
    give_path(page, saved(awkward, tmp_path / "模型 é", "модель (1).onnx").parent)
    expect(page.get_by_role("heading", name="модель (1).onnx")).to_be_visible()
    settle(page)
    sizes = page.get_by_test_id("stDataFrame").last
    sizes.dblclick(position={"x": sizes.bounding_box()["width"] - 30, "y": 50}, delay=50)
    page.locator("#portal input").fill("37")
    page.keyboard.press("Enter")
    expect(button(page, "Reset the sizes")).to_be_visible()
    run = profile(page, "модель (1).onnx")
    assert run.inputs[1].shape == (37, 8)
    assert {"Loop", "Add"} <= {kernel.op for kernel in run.kernels}


def test_refusals_are_explained_and_the_workbench_lives_on(page, tmp_path):
    page.goto("/")
    (tmp_path / "cloned.onnx").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n")
    give_path(page, tmp_path / "cloned.onnx")
    expect(page.get_by_role("alert")).to_contain_text("LFS")

    escaping = dense()
    onnx.external_data_helper.set_external_data(escaping.graph.initializer[0], "../cloned.onnx")
    escaping.graph.initializer[0].ClearField("raw_data")
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner" / "escaping.onnx").write_bytes(escaping.SerializeToString())
    give_path(page, tmp_path / "inner" / "escaping.onnx")
    expect(page.get_by_role("alert")).to_contain_text("outside")

    vendor = model(
        [node("FancyNMS", "x", "y", domain="vendor")], [value("x", [4])], [value("y", [4])], domains={"vendor": 1}
    )
    for proto, name, cause in ((vendor, "vendor.onnx", "FancyNMS"), (loop(None), "endless.onnx", "time limit")):
        give_path(page, saved(proto, tmp_path, name))
        expect(page.get_by_role("heading", name=name)).to_be_visible()
        if cause == "time limit":
            page.get_by_text("Advanced settings", exact=True).click()
            page.get_by_label("Time limit (s)").fill("2")
            page.keyboard.press("Enter")
        settle(page)
        button(page, "Profile").click()
        expect(page.get_by_role("alert")).to_contain_text(cause)

    page.get_by_role("combobox", name="Provider").fill("cann")
    page.get_by_role("option", name="cann: not available").click()
    expect(page.locator(".rl-message.warning")).to_contain_text("CANN")

    page.get_by_label("Provider options").fill("no value")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("“Provider options” (in Profile's Advanced settings) takes")


@pytest.mark.parametrize("ending", ["cancel", "crash"])
def test_a_run_survives_a_reload_until_it_is_ended(page, server, tmp_path, ending):
    before = len(history.entries())
    page.goto("/")
    give_path(page, saved(loop(None), tmp_path, "endless.onnx"))
    expect(page.get_by_role("heading", name="endless.onnx")).to_be_visible()
    button(page, "Profile").click()
    expect(button(page, "Cancel")).to_be_visible()
    page.reload()
    expect(page.get_by_role("status").filter(has_text="Profiling endless.onnx")).to_contain_text(
        re.compile("Warm|Run|Tim")
    )
    if ending == "cancel":
        button(page, "Cancel").click()
        expect(page.get_by_text("Cancelled. Nothing was stored.")).to_be_visible()
    else:
        for worker in workers(server):
            worker.kill()
        expect(page.get_by_role("alert")).to_contain_text("worker")
    expect(button(page, "Profile")).to_be_enabled()
    assert (workers(server), len(history.entries())) == ([], before)


def test_a_run_that_ends_after_a_reload_opens_its_result(page, tmp_path):
    page.goto("/")
    give_path(page, saved(dense(), tmp_path, "dense.onnx"))
    expect(page.get_by_role("heading", name="dense.onnx")).to_be_visible()
    with exclusive(Control()):  # holds the measurement back until the page has been reloaded
        button(page, "Profile").click()
        expect(button(page, "Cancel")).to_be_visible()
        page.reload()
        expect(button(page, "Cancel")).to_be_visible()
    wait_for_charts(page)
    assert shown_run(page).model.name == "dense.onnx"
