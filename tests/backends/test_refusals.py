"""A provider that is absent or cannot start never becomes a CPU run."""

import os
import sys

import pytest

from rooflight.backends.environments import environment_folder
from rooflight.backends.install import install
from rooflight.backends.survey import survey
from rooflight.errors import Cancelled, RooflightError
from rooflight.execution.control import Control
from rooflight.experiments.profile import measure
from rooflight.records.spec import RunSpec
from tests.backends.rigs import installed
from tests.graphs import dense, saved

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="the wheels differ elsewhere")
SYNTHETIC_ABSENCE = """
import sys

class NoOpenVino:
    def find_spec(self, name, path, target=None):
        if name == "openvino":
            raise ModuleNotFoundError(f"No module named {name!r}")

sys.meta_path.insert(0, NoOpenVino())
"""


@linux_only
@pytest.mark.parametrize(
    ("provider", "device", "words"),
    [
        ("cuda", None, "not installed. Get it with `rooflight providers install cuda`"),
        ("directml", None, "runs only on Windows"),
        ("CoreMLExecutionProvider", None, "runs only on macOS"),
        ("MadeUpExecutionProvider", None, "MadeUpExecutionProvider is not in ONNX Runtime .* python="),
        ("openvino", "TPU", "no device 'TPU'"),
    ],
)
def test_an_absent_provider_is_refused_with_the_way_to_get_it(tmp_path, provider, device, words):
    with pytest.raises(RooflightError, match=words):
        measure(RunSpec(str(saved(dense(), tmp_path)), provider, device=device), Control())


@linux_only
def test_a_real_wheel_without_its_hardware_is_refused_with_the_runtime_s_reason(tmp_path_factory, tmp_path):
    with installed(tmp_path_factory, "cann") as status:
        assert status.installed and not status.available
        with pytest.raises(RooflightError, match=r"did not start: .*libascendcl.* needs an Ascend NPU"):
            measure(RunSpec(str(saved(dense(), tmp_path)), "cann"), Control())


@linux_only
def test_the_survey_lists_what_runs_and_why_the_rest_does_not():
    statuses = {status.name: status for status in survey()}
    assert " ".join(statuses) == "cpu openvino openvino-ep directml webgpu cuda tensorrt cann coreml qnn"
    assert [name for name, status in statuses.items() if status.available] == ["cpu", "openvino"]
    assert statuses["cpu"].runtime.startswith("ONNX Runtime 1.") and statuses["openvino"].devices[0].id == "CPU"
    assert statuses["webgpu"].installable and "providers install webgpu" in statuses["webgpu"].reason
    assert not statuses["directml"].installable


def test_without_openvino_the_rest_works_and_the_way_to_get_it_is_given(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(SYNTHETIC_ABSENCE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    statuses = {status.name: status for status in survey()}
    assert statuses["cpu"].available and statuses["openvino"].installable and not statuses["openvino"].installed
    with pytest.raises(RooflightError, match=r"OpenVINO is not installed.*providers install openvino`"):
        measure(RunSpec(str(saved(dense(), tmp_path)), "openvino"), Control())


def test_the_survey_outlives_a_broken_interpreter(tmp_path):
    statuses = survey(python=str(tmp_path / "no-python"))
    assert len(statuses) == 10 and all("Could not start" in status.reason for status in statuses)


@pytest.mark.parametrize(
    ("name", "wheel", "words"),
    [
        ("cpu", None, "built in"),
        ("MIGraphXExecutionProvider", None, "python="),
        ("webgpu", "numpy", "no wheel 'numpy'"),
    ],
)
def test_only_a_provider_s_own_wheels_are_installed(name, wheel, words):
    with pytest.raises(RooflightError, match=words):
        install(name, Control(), wheel)


@pytest.mark.parametrize("cancelled", [False, True])
def test_a_failed_installation_leaves_the_one_before_it(empty_home, monkeypatch, cancelled):
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_NO_CACHE", "1")
    earlier = environment_folder("webgpu") / "earlier"
    earlier.mkdir(parents=True)
    control = Control(lambda stage, _: cancelled and "Making" in stage and control.cancel.set())
    with pytest.raises(Cancelled if cancelled else RooflightError, match=r"Cancelled|nothing was changed"):
        install("webgpu", control)
    assert earlier.is_dir() and not list((empty_home / "tmp").iterdir())
