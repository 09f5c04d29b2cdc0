"""The Results page shows what its URL names."""

import json

import pytest

from rooflight.reporting.palette import COLOURS
from tests.reporting.synthetic import add, matmul, op
from tests.workbench.stored import keep, keep_attention
from tests.workbench.visit import Visit

pytestmark = pytest.mark.usefixtures("empty_home")


def member_box(page):
    return next(each for each in page.app.selectbox if each.label == "All of them, or one kernel")


def test_a_selection_is_the_same_after_going_back_and_after_a_reload():
    page = Visit("results", run=keep_attention().id).tick(0)
    attention = dict(page.query)
    assert "Attention (unfused) takes 27.0 ms" in page.text
    page.tick(1)
    assert "Relu takes 1.00 ms" in page.text
    for again in (page.go("results", **attention), Visit("results", **attention)):
        assert "Attention (unfused) takes 27.0 ms" in again.text and "Relu takes" not in again.text


def test_a_softmax_inside_attention_is_confirmed_as_that_softmax():
    run = keep_attention()
    page = Visit("results", run=run.id).tick(0)
    assert "act on one instance of Attention (unfused), with 3 kernels" in page.text
    member_box(page).select(next(name for name in member_box(page).options if name.startswith("3.00 ms"))).run()
    assert page.query["op"] == "4"
    for again in (page, Visit("results", **page.query)):
        assert "act on one kernel: layers.1.attn · Softmax" in again.text
    searched = Visit("results", run=run.id, search="softmax").tick(0)
    assert "act on one kernel: layers.0.attn · Softmax" in searched.text


@pytest.mark.parametrize("damage", [{"kernels": "not base 64!"}, {"kernels": "AAAA"}, {"op": "6"}])
def test_a_damaged_link_selects_only_the_op_that_it_names(damage):
    query = Visit("results", run=keep_attention().id).tick(0).query | damage
    assert "Attention (unfused) takes" not in (text := Visit("results", **query).text)
    assert ("Relu takes 1.00 ms" if "op" in damage else "takes 7.00 ms") in text


@pytest.mark.parametrize("by", ["pattern", "op", "module", "line", "kernel"])
def test_search_finds_each_name_that_the_table_shows(by):
    run = keep_attention()
    page = Visit("results", run=run.id, by=by)
    rows = list(zip(page.table["Name"], page.table["Kernels"], strict=True))
    for name, kernels in rows[:2]:
        found = page.go("results", run=run.id, by=by, search=name).table
        assert (name, kernels) in zip(found["Name"], found["Kernels"], strict=True)
    assert by != "module" or rows[0] == ("/layers.*/attn", 6)


def test_a_search_stays_with_its_run():
    first, second = keep("first"), keep("second")
    page = Visit("results", run=first.id)
    page.app.text_input[0].input("product").run()
    assert list(page.table["Name"]) == ["MatMul"] and page.query["search"] == "product"
    page.go("results", run=second.id)
    assert list(page.table["Name"]) == ["MatMul", "Add"] and page.app.text_input[0].value == ""


def test_a_slow_kernel_has_its_own_words_and_colour_and_is_not_highlighted():
    # The Pow moves 8 MB, which takes 0.8 ms at 10 GB/s.
    run = keep("slow", [op("pow", "Pow", 40.0, (1_000_000,), (), (1_000_000,)), add(), matmul()])
    page = Visit("results", run=run.id)
    assert [list(each) for each in page.table["Verdict"]] == [["slow kernel"], ["compute"], ["bandwidth"]]
    assert "Slow kernel" in page.app.multiselect[0].options
    assert list(page.go("results", run=run.id, verdict="slow").table["Name"]) == ["Pow"]
    assert list(page.go("results", run=run.id, verdict="compute").table["Name"]) == ["MatMul"]
    for view in ("Ops", "Modules", "Timeline"):
        for highlight in (False, True):
            charts = page.go("results", run=run.id, view=view, highlight=str(highlight)).app.get("plotly_chart")
            assert charts
            for chart in charts:
                marks = json.dumps([trace.get("marker") for trace in json.loads(chart.proto.spec)["data"]])
                assert COLOURS["bandwidth"] in marks and (COLOURS["slow"] in marks) != highlight
                assert "Slow kernel" in chart.proto.spec


def test_a_finding_shows_a_command_to_paste():
    page = Visit("results", run=keep_attention().id)
    assert "rooflight fix synthetic.onnx --out synthetic.fixed.onnx --only fuse-" in page.text
