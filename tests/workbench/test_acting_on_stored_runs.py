"""Actions on a stored run, which really measure a tiny model."""

import onnx
import pytest
from msgspec.structs import replace

import rooflight
from rooflight.api import cache, history, results
from rooflight.store import history as stored_runs
from rooflight_app.workbench import jobs
from tests.graphs import dense, saved, value, weight
from tests.workbench.visit import Visit

pytestmark = pytest.mark.usefixtures("empty_home", "brief_probes")


def listing_its_weight(scale=1):
    """Returns a model for which a finding offers a quick fix. Its weights differ with `scale`, and nothing else."""
    proto = dense()
    proto.graph.input.append(value("w", [64, 64]))
    proto.graph.initializer[0].raw_data = (onnx.numpy_helper.to_array(weight("w", 64, 64)) * scale).tobytes()
    return proto


def profile(path):
    return rooflight.profile(path, runs=3, dram_gbps=10, gflops=100, progress=False).to_dict()["id"]


def test_nothing_is_measured_on_a_file_that_was_replaced(tmp_path):
    path = saved(listing_its_weight(), tmp_path)
    run = history.open_stored(profile(path)).run
    twin = replace(run, id="twin")
    stored_runs.keep(twin)
    saved(listing_its_weight(scale=2), tmp_path)
    actions = {
        "Measure again, interleaved": ("compare", {"runs": [run.id, twin.id]}),
        "Try the fix": ("results", {"run": run.id}),
        "Confirm by experiment": ("results", {"run": twin.id, "op": "0"}),
        "Save as a small model": ("results", {"run": twin.id, "op": "1"}),
    }
    for label, (page, query) in actions.items():
        assert "has changed since it was measured" in Visit(page, **query).press(label).redraw().text, label
    assert len(history.list_runs()) == 2
    assert [entry.kind for entry in results.list_results()] == ["comparison"]


def test_a_fix_and_an_experiment_are_stored_and_a_cleared_model_is_made_again(tmp_path):
    run = profile(saved(listing_its_weight(), tmp_path))
    assert "Download the fixed model" in Visit("results", run=run).press("Try the fix").redraw().downloads
    Visit("results", run=run, op="0").press("Confirm by experiment")
    jobs._jobs.clear()  # This is all that a restart of the server loses.
    page = Visit("history", list="Results")
    assert list(page.table["Kind"]) == ["experiment", "fix"]
    assert "Copy, out of cache" in page.tick(0).press("Open").text
    assert page.link("Open the op") == f"results?run={run}&op=0"

    cache.clear()
    first_fix = dict(page.go("history", list="Results").tick(1).press("Open").query)
    for shown in (Visit("results", run=run), page):
        assert "cleared from the cache" in shown.text and "Download the fixed model" not in shown.downloads
    assert "Download the fixed model" in page.press("Make it again").redraw().downloads
    assert page.query == {"result": results.list_results()[0].id} != first_fix
