"""Devices that cannot run here, against synthetic stand-ins that behave as the runtimes' source says."""

import ctypes
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import onnxruntime as ort
import pytest

from rooflight.backends.install import install
from rooflight.backends.onnxruntime import devices, drivers
from rooflight.backends.onnxruntime.providers import cuda
from rooflight.backends.registry import find_provider
from rooflight.errors import RooflightError
from rooflight.execution import failures
from rooflight.execution.control import Control
from rooflight.execution.local import LocalExecutor
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.task import JOB_FOLDER_VARIABLE, LOG, Failure, ProviderFailed, RunFailed
from rooflight.measure.ceilings.measure import conditions_key
from rooflight.measure.prepare import open_context, prepare
from rooflight.records.run import ProviderInfo
from rooflight.records.spec import RunSpec
from tests.backends.synthetic_npu import SYNTHETIC_NPU_WARNING, FallBackWhileRunning
from tests.graphs import dense, saved
from tests.needs import missing

HERE = Path(__file__).parent


def target(provider, **settings):
    return find_provider(provider).configure(RunSpec("", provider, **settings))


@pytest.fixture(scope="module")
def synthetic_library(tmp_path_factory):
    if sys.platform != "linux" or not shutil.which("cc"):
        missing("the synthetic drivers need Linux and a C compiler")
    library = tmp_path_factory.mktemp("drivers") / "libcuda.so.1"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, HERE / "synthetic_drivers.c"], check=True)
    return library


@pytest.fixture
def plug_in(synthetic_library, monkeypatch):
    """Gives a function that describes the machine's synthetic cards, to this process and to workers."""
    library = ctypes.CDLL(str(synthetic_library))
    monkeypatch.setattr(ctypes, "CDLL", {"libcuda.so.1": library, "libascendcl.so": library}.__getitem__)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(synthetic_library.parent), prepend=os.pathsep)

    def describe(name="Synthetic card", cuda=13000, capability=86, cards=2):
        for key, value in {"NAME": name, "CUDA": cuda, "CAPABILITY": capability, "CARDS": cards}.items():
            monkeypatch.setenv(f"SYNTHETIC_{key}", str(value))

    return describe


@pytest.mark.parametrize("provider", ["cuda", "tensorrt", "cann"])
def test_another_card_in_the_same_slot_gets_ceilings_of_its_own(plug_in, provider):
    spec, keys = RunSpec("", provider, device="1"), set()
    context = SimpleNamespace(spec=spec, provider=find_provider(provider))
    for name in ("Synthetic A", "Synthetic B"):
        plug_in(name)
        info = devices.describe(target(provider, device="1"))
        assert info.device == name
        keys.add(conditions_key(context, ProviderInfo(provider, provider, info.device, info.runtime)))
    assert len(keys) == 2


def test_cuda_s_devices_are_listed_by_number(plug_in):
    plug_in("Synthetic B")
    assert devices.list_devices(target("cuda")) == [("0", "Synthetic first card"), ("1", "Synthetic B")]


@pytest.mark.parametrize(
    ("machine", "wheel"),
    [
        ({"cuda": 13010}, "onnxruntime-gpu"),
        ({"cuda": 13000, "capability": 75}, "onnxruntime-gpu"),
        ({"cuda": 12040}, "cuda12"),
        ({"cuda": 12090, "cards": 0}, "cuda12"),
        ({"cuda": 13000, "capability": 70}, "cuda12-pre-turing"),
    ],
)
def test_the_cuda_wheel_suits_the_driver_and_the_oldest_card(plug_in, machine, wheel):
    plug_in(**machine)
    in_process = SimpleNamespace(run=lambda task: SimpleNamespace(result=task.run(None)))
    assert cuda.choose_wheel(in_process) == wheel


def test_installing_for_a_driver_older_than_every_wheel_is_refused(plug_in):
    plug_in(cuda=11080)
    with pytest.raises(RooflightError, match=r"runs CUDA 11 at most.* 525"):
        install("cuda", Control())


def test_without_a_driver_a_device_is_known_by_its_number(monkeypatch):
    monkeypatch.setattr(ctypes, "CDLL", Mock(side_effect=OSError))
    assert drivers.cuda_driver() is None and devices.describe(target("cann", device="2")).device == "cann device 2"


@dataclass
class SyntheticSession:
    """It lists the provider that it was asked for, whatever then runs the nodes."""

    provider: str

    def get_providers(self):
        return [self.provider, "CPUExecutionProvider"]


@pytest.fixture
def synthetic_runtime(monkeypatch, tmp_path):
    """Gives a function that sets what ONNX Runtime logs as it makes a session."""
    monkeypatch.setenv(JOB_FOLDER_VARIABLE, str(tmp_path))
    monkeypatch.setattr(devices, "_prepare", lambda name, plugin: None)

    def logging(text, encoding="utf-8"):
        def session(model, options, providers, enable_fallback):
            with (tmp_path / LOG).open("ab") as log:
                log.write(text.encode(encoding))
            return SyntheticSession(providers[0][0])

        monkeypatch.setattr(ort, "InferenceSession", session)

    return logging


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_a_model_that_openvino_moved_from_the_npu_to_the_cpu_is_refused(synthetic_runtime, encoding):
    npu = target("openvino-ep", device="NPU")
    synthetic_runtime(SYNTHETIC_NPU_WARNING, encoding)
    with pytest.raises(RooflightError, match="did not compile for the NPU"):
        devices.create(npu, b"", ort.SessionOptions())
    synthetic_runtime("")  # The next model in the same worker is judged by itself.
    assert isinstance(devices.create(npu, b"", ort.SessionOptions()), SyntheticSession)


def test_a_move_to_the_cpu_at_the_first_run_is_refused_too(tmp_path):
    importable = Target(environment={"PYTHONPATH": str(HERE.parents[1])})
    with pytest.raises(RooflightError, match="did not compile for the NPU"):
        LocalExecutor(tmp_path, Control(), 60).run(FallBackWhileRunning(), importable)


def test_a_plug_in_that_starts_and_then_takes_no_nodes_is_refused(synthetic_runtime):
    synthetic_runtime("[E:onnxruntime:, x.cc:1 GetCapabilityImpl] QNN SetupBackend failed Unable to load backend\n")
    with pytest.raises(ProviderFailed, match="Unable to load backend"):
        devices.create(target("qnn"), b"", ort.SessionOptions())


def list_synthetic(monkeypatch, provider, *hardware):
    """Makes ONNX Runtime list these devices, each a type and its metadata, for a provider's plug-in."""
    listed = [
        SimpleNamespace(
            ep_name=provider,
            ep_metadata={},
            ep_options={},
            device=SimpleNamespace(type=SimpleNamespace(name=kind), vendor="Acme", device_id=0x2A, metadata=metadata),
        )
        for kind, metadata in hardware
    ]
    monkeypatch.setattr(devices, "_listed", lambda: listed)
    monkeypatch.setattr(devices, "_PLUGINS", {provider})
    monkeypatch.setenv("VK_DRIVER_FILES", "acme.json")


def test_webgpu_names_its_adapter_only_where_there_is_no_other(monkeypatch):
    list_synthetic(monkeypatch, "WebGpuExecutionProvider", ("GPU", {}))
    assert devices.describe(target("webgpu", device="0")).device == "Acme GPU 0x002a"
    list_synthetic(monkeypatch, "WebGpuExecutionProvider", ("GPU", {"Description": "A"}), ("GPU", {"Description": "B"}))
    assert devices.describe(target("webgpu")).device == "high-performance adapter among A, B"
    assert devices.describe(target("webgpu", device="low-power")).device == "low-power adapter among A, B"
    with pytest.raises(ProviderFailed, match="takes only a preference"):
        devices.describe(target("webgpu", device="1"))


def test_qnn_runs_on_the_npu_but_not_on_one_that_is_listed_only_to_compile_for(monkeypatch):
    list_synthetic(monkeypatch, "QNNExecutionProvider", ("GPU", {}), ("NPU", {"Description": "Synthetic Hexagon"}))
    assert devices.describe(target("qnn")).device == "Synthetic Hexagon"
    list_synthetic(monkeypatch, "QNNExecutionProvider", ("CPU", {}), ("NPU", {"is_virtual": "1"}))
    with pytest.raises(ProviderFailed, match=r"no device 'NPU'. Choose from: software"):
        devices.describe(target("qnn"))


@pytest.mark.parametrize("while_running", [False, True])
def test_directml_s_error_is_read_in_the_system_s_code_page(monkeypatch, while_running):
    monkeypatch.setattr("locale.getencoding", lambda: "cp932")
    message = "DmlExecutionProvider 80070057 パラメーターが間違っています。"
    with pytest.raises(UnicodeDecodeError) as raised:  # The binding decodes it, under a frame of the runtime's.
        exec("message.decode()", {"__name__": "onnxruntime.synthetic", "message": message.encode("cp932")})
    error = RunFailed(str(raised.value)) if while_running else raised.value
    error.__cause__ = raised.value if while_running else None
    assert str(failures.explain("Loading", Failure.of(error))).endswith(message)


@pytest.mark.usefixtures("in_process")
def test_a_conversion_to_int8_says_that_cuda_has_no_kernels_for_it(tmp_path):
    with open_context(RunSpec(str(saved(dense(), tmp_path)), dtype="int8-dynamic"), Control()) as context:
        synthetic_cuda = replace(context, provider=find_provider("cuda"))  # The CPU provider runs it.
        assert "CUDA has no kernels" in prepare(synthetic_cuda).conversion.notes[0]
