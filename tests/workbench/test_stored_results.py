"""Stored results are listed in History, and a new session opens each by its URL."""

import pytest
from msgspec.structs import replace

from rooflight.api import history, results
from rooflight.experiments.compare.results import Change
from rooflight.records.diagnostics import diagnostic
from rooflight.records.run import Decoding
from rooflight.store import history as stored_runs
from rooflight_app.workbench import tasks
from tests.reporting.synthetic import add, cell, sweep_of
from tests.reporting.test_fix_result import SYNTHETIC
from tests.workbench.stored import keep, keep_fix, keep_race, keep_sweep
from tests.workbench.visit import Visit

pytestmark = pytest.mark.usefixtures("empty_home")
TWICE_AS_FAST = Change(10.0, 5.0, 0.05, "faster", interleaved=True)


def test_a_race_keeps_its_verdict_and_its_runs_warnings_when_its_runs_say_otherwise_or_are_gone():
    busy = diagnostic("synthetic", "The machine was busy.")
    runs = [keep("first", latencies_ms=(5.0,) * 9), keep("second", latencies_ms=(20.0,) * 9, warnings=(busy,))]
    race = keep_race(runs, TWICE_AS_FAST)
    page = Visit("history", list="Results").tick(0).press("Open")
    assert (page.path, page.query) == ("compare", {"result": race})
    assert "2.00× faster" in page.text and "slower" not in page.text and "The machine was busy." in page.text
    assert page.link("Open", 1) == f"results?run={runs[1].id}"
    history.delete(runs[1].id)
    page = Visit("compare", result=race, mode="Sweep")
    assert "2.00× faster" in page.text and "Not in the history" in page.text
    assert page.downloads == ["Report (HTML, opens offline)", "Report (Markdown)"]


def test_a_result_is_not_shown_under_a_form():
    keep_race([keep("first"), keep("second")], TWICE_AS_FAST)
    page = Visit("history", list="Results").tick(0).press("Open")
    assert not page.app.tabs
    for mode in ("Stored runs", "Measure now", "Sweep"):
        assert not page.go("compare", mode=mode).app.get("plotly_chart")


def test_a_result_is_renamed_deleted_and_restored_from_its_link():
    sweep = keep_sweep(sweep_of(cell("as-is", 10.0), cell("fp16", 4.0)))
    page = Visit("history", list="Results").tick(0).press("Rename")
    next(each for each in page.app.text_input if each.label == "Name").input("my sweep")
    assert list(page.press("Save").table["Name"]) == ["my sweep"]
    page.press("Delete").press("Delete 1 result")
    assert results.list_results() == []
    assert "no stored result" in page.go("compare", result=sweep).text
    assert "my sweep" in page.press("Restore it").text and "The fastest is cpu, fp16" in page.text


def test_a_sweep_over_a_dimension_marks_the_best_cell_per_item():
    per_item_ms = {"as-is": 3, "fp16": 2}
    cells = [cell(dtype, 1 + per_item_ms[dtype] * size, n=size) for size in (1, 8) for dtype in per_item_ms]
    page = Visit("compare", result=keep_sweep(sweep_of(*cells)))
    assert list(page.table["Cell"][page.table["Notes"].str.contains("best")]) == ["cpu, fp16, n=8"]
    assert "rotary" not in f"{page.text} {list(page.table)}".lower()


def test_two_traces_are_compared_by_what_they_hold():
    traces = [keep("net", [add(time_ms=ms)], latencies_ms=(), imported_from=f"{ms}.json") for ms in (8.0, 2.0)]
    page = Visit("compare", runs=[run.id for run in traces])
    assert "no clear difference: a latency is unknown" not in page.text
    assert "8.00 ms" in page.text and "2.00 ms" in page.text
    assert "Measure again, interleaved" not in [each.label for each in page.app.button]


def test_a_decoders_result_shows_its_own_other_phase():
    def keep_both_phases(tokens):
        prefill = keep("decoder", decoding=Decoding("prefill", tokens, 0))
        decode = keep("decoder", decoding=Decoding("decode", 1, tokens), other_phase=prefill.id)
        stored_runs.keep(replace(prefill, other_phase=decode.id))
        return prefill, decode

    prefill, decode = keep_both_phases(48)
    keep_both_phases(16)
    page = Visit("results", run=decode.id)
    assert "Prefill of 48 tokens" in page.text and "16 tokens" not in page.text
    assert page.link("Open") == f"results?run={prefill.id}"


def test_another_point_of_a_stored_fix_is_made_with_its_budget_and_the_rest_of_the_request(monkeypatch):
    requests = []
    monkeypatch.setattr(tasks, "fix_again", lambda stored, request, control: requests.append(request) or ())
    fix = keep_fix(replace(SYNTHETIC, out=None), keep("net"), error_budget=0.05, keep=("head",))
    page = Visit("results", result=fix, fix="Speed against error")
    next(each for each in page.app.selectbox if each.label == "Another point").select(2).run()
    page.press("Make this model, with a budget of 0.23")
    assert [(request.error_budget, request.keep) for request in requests] == [(0.23, ("head",))]


def test_a_fixed_model_outside_the_cache_is_named_and_not_served(tmp_path):
    (out := tmp_path / "fixed.onnx").write_bytes(b"replaced since")
    page = Visit("results", result=keep_fix(replace(SYNTHETIC, out=str(out), files=(str(out),)), keep("net")))
    assert f"written to {out}" in page.text and "Download the fixed model" not in page.downloads
