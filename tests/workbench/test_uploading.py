"""Models, weights, real inputs and traces that are uploaded, in whatever order and however often."""

import io
import shlex
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from rooflight.api import cache, models, traces
from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.models.inputs.folders import sample_files
from rooflight.records.spec import RunSpec
from rooflight.reporting import reproduce
from rooflight.store import history
from tests.field.traces import ones, record
from tests.graphs import dense, model, node, saved, value
from tests.reporting.synthetic import add, run_of
from tests.workbench.forms import Forms, npz, rows, synthetic_encoder, synthetic_rows

MODEL, INPUTS = "Upload a model", "Real inputs"
ROWS = synthetic_rows().SerializeToString()


@pytest.fixture
def apart(tmp_path):
    onnx.save(dense(), tmp_path / "apart.onnx", save_as_external_data=True, location="w.data", size_threshold=0)
    return {name: (tmp_path / name).read_bytes() for name in ("apart.onnx", "w.data")}


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def spec_of(forms):
    (spec,) = forms.app.session_state["request"].specs()
    return spec


@pytest.mark.parametrize(
    ("first", "then"), [("apart.onnx", "apart.onnx w.data"), ("apart.onnx", "w.data"), ("w.data", "apart.onnx")]
)
def test_a_model_and_its_weights_may_come_in_any_order(apart, first, then):
    forms = Forms().upload(MODEL, {first: apart[first]})
    assert forms.alerts
    forms.visit("history").visit("profile").upload(MODEL, {name: apart[name] for name in then.split()})
    assert forms.alerts == ""
    assert "16.4 kB of weights" in forms.text  # 64 × 64 floats


def test_a_stray_file_keeps_the_model_and_a_new_model_drops_the_old_weights(apart):
    forms = Forms().upload(MODEL, apart).upload(MODEL, {"other.data": b"0"})
    assert "keeps its weights in 'w.data'" in forms.alerts
    assert forms.redraw().alerts == "" and "16.4 kB of weights" in forms.text
    assert "which is missing" in forms.upload(MODEL, {"apart.onnx": apart["apart.onnx"]}).alerts


@pytest.mark.parametrize("how", ["together", "one by one", "as a zip"])
def test_several_samples_are_real_inputs(how):
    samples = {f"{count}.npz": rows(count) for count in (2, 3, 9)}
    uploads = {
        "together": [samples],
        "one by one": [{name: content} for name, content in samples.items()],
        "as a zip": [{"samples.zip": zipped(samples)}],
    }
    forms = Forms().upload(MODEL, {"rows.onnx": ROWS})
    for files in uploads[how]:
        forms.upload(INPUTS, files)
    assert [file.name for file in sample_files(spec_of(forms).inputs)] == list(samples)
    assert forms.table("Input").loc["x", "Shape"] == "3×8"  # the median one


def test_files_with_different_arrays_make_one_sample():
    both = model([node("Add", "a b", "y")], [value("a", ["n"]), value("b", ["n"])], [value("y")])
    forms = Forms().upload(MODEL, {"both.onnx": both.SerializeToString()})
    forms.upload(INPUTS, {"first.npz": npz(a=ones(6)), "second.npz": npz(b=ones(6))})
    assert forms.table("Input")["Values"].tolist() == ["from first.npz", "from second.npz"]


@pytest.mark.parametrize("as_zip", [True, False])
def test_a_reproducer_brings_its_inputs(as_zip):
    files = {"reproducer.onnx": ROWS, "reproducer.inputs.npz": rows(13)}
    forms = Forms().upload(MODEL, {"MatMul-reproducer.zip": zipped(files)} if as_zip else files)
    assert forms.table("Input").loc["x", ["Shape", "Values"]].tolist() == ["13×8", "from reproducer.inputs.npz"]
    assert spec_of(forms.set("Use the inputs that came", False)).inputs == ()


@pytest.mark.parametrize("as_zip", [True, False])
def test_an_uploads_reproduce_command_still_works_after_the_cache_is_cleared(empty_home, as_zip):
    files = {"rows.zip": zipped({"rows.onnx": ROWS})} if as_zip else {"rows.onnx": ROWS}
    forms = Forms().upload(MODEL, files).upload(INPUTS, {"real.npz": rows(5)})
    (inputs,) = spec_of(forms).inputs
    opened = next(empty_home.glob("cache/*/*/rows.onnx"))  # A run names the model itself, and not its zip.
    run = run_of([add()], spec=RunSpec(str(opened), inputs=(inputs,)))
    history.keep(run)
    unused = forms.upload(MODEL, {"unused.onnx": ROWS}).app.session_state["request"].upload

    cache.clear()
    _, _, model_path, _, inputs_path = shlex.split(reproduce.command(run, windows=False))
    assert models.plan_inputs(RunSpec(model_path, inputs=(inputs_path,))).infos[0].shape == (5, 8)
    assert not Path(unused).exists()
    assert "The cache no longer holds unused.onnx. Upload it again." in forms.redraw().alerts

    history.delete(run.id)
    cache.clear()
    assert cache.usage()[1] == 0


def test_a_trace_takes_only_its_own_model(tmp_path):
    first = record(saved(synthetic_rows(), tmp_path, "rows.onnx"), x=ones(2, 8))
    second = record(saved(synthetic_encoder(9), tmp_path, "encoder.onnx"), ids=np.ones((1, 4), np.int64))
    forms = Forms().visit("history").upload("Trace", {"first.json": first.read_bytes()})
    forms.upload("The traced model", {"rows.onnx": ROWS}).press("Import")
    assert history.get(forms.app.query_params["run"]).model.name == "rows.onnx"

    forms.visit("history").upload("Trace", {"second.json": second.read_bytes()})
    assert not any(button.label == "Remove" for button in forms.app.button)
    stored = len(history.entries())
    forms.upload("The traced model", {"rows.onnx": ROWS}).press("Import")
    assert "second.json was not recorded from rows.onnx" in forms.alerts
    assert len(history.entries()) == stored
    assert forms.press("Remove").alerts == ""
    assert history.get(forms.press("Import").app.query_params["run"]).graph.nodes == ()


def test_a_name_in_common_does_not_make_it_the_traced_model(tmp_path):
    def chain(module):
        nodes = [node("Sin", f"v{step}", f"v{step + 1}", f"/{module}/{step}/Sin") for step in range(4)]
        proto = model([node("Abs", "x", "v0", "/Abs"), *nodes], [value("x", [4])], [value("v4", [4])])
        return saved(proto, tmp_path, f"{module}.onnx")

    trace = record(chain("encoder"), x=ones(4))
    assert traces.import_trace(trace, Control(), model=str(chain("encoder")), must_match=True).run.graph.nodes
    with pytest.raises(RooflightError, match="was not recorded from decoder"):
        traces.import_trace(trace, Control(), model=str(chain("decoder")), must_match=True)
