"""Profile, Measure now and Sweep act on one request, which the page shows in full."""

import sys
from dataclasses import replace

import numpy as np
import pytest

from rooflight.api import comparing, profiling, sweeping
from rooflight.errors import Cancelled, RooflightError
from rooflight.execution.control import Control
from rooflight.experiments import profile as experiment
from rooflight.records.spec import RunSpec
from rooflight.store import history
from rooflight_app.workbench.request import Sizes
from tests.graphs import dense, saved
from tests.reporting.synthetic import add, run_of
from tests.workbench.forms import Forms, npz, rows, synthetic_encoder, synthetic_rows

PATH = "Or give its path"


@pytest.fixture
def asked(monkeypatch):
    """Collects what the forms ask the library to measure, and then fails as a measurement might."""
    calls = []

    def record(specs, control, **axes):
        calls.append((specs, axes) if axes else specs)
        raise RooflightError("synthetic", "A synthetic failure.")

    for module, name in ((profiling, "profile_phases"), (comparing, "compare_interleaved"), (sweeping, "sweep")):
        monkeypatch.setattr(module, name, record)
    return calls


def type_sizes(forms, **sizes):
    """AppTest cannot edit a table. The browser tests do."""
    request = forms.app.session_state["request"]
    forms.app.session_state["request"] = replace(request, sizes_by_model={request.model: Sizes(**sizes)})
    return forms.redraw()


def test_the_next_run_has_every_setting_of_the_last(asked, tmp_path):
    forms = Forms().set(PATH, str(saved(synthetic_rows(), tmp_path)))
    forms.upload("Real inputs", {"real.npz": rows(5)})
    forms.set("Graph optimisation", "basic").set("Python interpreter", sys.executable).set("Threads", 2)
    forms.press("Profile").visit("history").visit("profile")
    assert forms.table("Input").loc["x", ["Shape", "Values"]].tolist() == ["5×8", "from real.npz"]
    for chip in ("Real inputs: real.npz", "Graph optimisation: basic", sys.executable, "Threads: 2"):
        assert chip in forms.text
    forms.press("Profile")
    (first,), (second,) = asked
    assert first == second
    assert (first.optimization, first.python, first.threads) == ("basic", sys.executable, 2)
    assert first.inputs[0].endswith("real.npz")

    forms.press("Start over").press("Profile")
    assert asked[-1] == [RunSpec("sample:rope-decomposed", runs=20)]
    assert (forms.widget("Threads").value, forms.widget(PATH).value) == (None, "")


def test_a_race_and_a_sweep_use_the_phase_and_sizes_set_under_profile(asked):
    forms = Forms().set("Or choose a sample", "llama-gqa").set("Phase", "Prefill").set("Tokens", 48)
    type_sizes(forms, dims={"batch_size": 3}).set("Dtype", "int4")
    common = {"dims": {"batch_size": 3}, "phase": "prefill", "tokens": 48, "runs": 20}

    forms.visit("compare", mode="Measure now").press("Compare")
    assert asked[-1] == [RunSpec("sample:llama-gqa", "cpu", dtype, **common) for dtype in ("as-is", "int4")]
    assert "prefill of 48 tokens" in forms.text

    forms.visit("compare", mode="Sweep").set("Dimension", "The number of tokens").set("Sizes", "4, 8").press("Sweep")
    spec, axes = asked[-1]
    assert spec == RunSpec("sample:llama-gqa", "cpu", "int4", **common)
    assert (axes["tokens"], axes["dtypes"]) == ([4, 8], ["as-is", "int4"])
    assert "sequence_length" not in forms.widget("Dimension").options  # The tokens settle it.


def test_a_real_prompt_is_measured_in_both_phases():
    forms = Forms().set("Or choose a sample", "llama-gqa").set("Timed runs", 2)
    forms.upload("Real inputs", {"prompt.npz": npz(input_ids=np.arange(14).reshape(2, 7))})
    assert forms.table("Input").loc["input_ids", ["Shape", "In decode"]].tolist() == ["2×7", "2×1"]
    assert "decode after 6 tokens" in forms.text
    forms.press("Profile")
    decode = history.get(forms.app.query_params["run"])
    prefill = history.get(decode.other_phase)
    assert (prefill.decoding.new_tokens, prefill.inputs[0].values) == (7, "from prompt.npz")
    assert (decode.decoding.new_tokens, decode.decoding.cached_tokens) == (1, 6)  # the prompt's last token


def test_cancelling_the_decode_keeps_the_prefill_and_says_so(monkeypatch, empty_home):
    def measure(spec, control, **_):
        if spec.phase == "decode":
            raise Cancelled
        return run_of([add()], spec=spec)

    monkeypatch.setattr(experiment, "measure", measure)
    with pytest.raises(Cancelled, match="The prefill had finished, and is in the history"):
        profiling.profile_phases([RunSpec("sample:llama-gqa", phase=each) for each in ("prefill", "decode")], Control())
    assert [history.get(entry.id).spec.phase for entry in history.entries()] == ["prefill"]


@pytest.mark.parametrize("typed", ["3x9", "three"])
def test_a_refused_shape_stays_in_its_table_to_be_mended(tmp_path, typed):
    forms = Forms().set(PATH, str(saved(synthetic_rows(), tmp_path)))
    type_sizes(forms, shapes={"x": typed})
    assert "“Shape” (in Profile's table of inputs)" in forms.alerts and "--" not in forms.alerts
    assert (forms.table("Input").loc["x", "Shape"], list(forms.table("Dimension").index)) == (typed, ["batch"])
    assert forms.button("Profile").disabled
    forms.press("Reset the sizes")
    assert (forms.alerts, forms.button("Profile").disabled) == ("", False)


def test_a_failure_goes_when_the_request_changes_or_the_page_is_left(asked):
    forms = Forms().press("Profile").redraw()
    assert "A synthetic failure." in forms.alerts
    assert forms.set("Threads", 1).alerts == ""
    assert "A synthetic failure." in forms.press("Profile").alerts
    assert forms.visit("history").alerts == forms.visit("profile").alerts == ""


def test_a_sequence_that_is_too_long_is_told_the_limit(tmp_path):
    forms = Forms().set(PATH, str(saved(synthetic_encoder(positions=40), tmp_path)))
    assert "too long" not in type_sizes(forms, dims={"length": 40}).text
    assert "limit is 40" in type_sizes(forms, dims={"length": 41}).text
    assert forms.press("Profile").text.count("too long") == 1
    assert "A sequence of 41 is too long: this model's limit is 40" in forms.alerts
    assert "“Size” (in Profile's table of dimensions)" in forms.alerts


def test_a_folder_shows_the_model_that_it_holds_now(tmp_path):
    saved(dense(), tmp_path)
    forms = Forms().set(PATH, str(tmp_path))
    assert forms.table("Input").loc["x", "Shape"] == "4×64"
    saved(synthetic_rows(), tmp_path)
    assert forms.redraw().table("Input").loc["x", "Shape"] == "1×8"
