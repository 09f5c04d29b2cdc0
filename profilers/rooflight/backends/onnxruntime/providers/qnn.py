"""Qualcomm's QNN, a plug-in. It compiles partitions for a Snapdragon's NPU or GPU, or for its emulator of the NPU."""

from dataclasses import replace

from rooflight.backends.onnxruntime.backend import BACKEND
from rooflight.backends.onnxruntime.names import NO_FALLBACK, QNN, SOFTWARE_DEVICE
from rooflight.backends.provider import Provider, base_target, device_among
from rooflight.execution.worker.target import Target
from rooflight.records.spec import RunSpec

_BACKENDS = {"NPU": "htp", "GPU": "gpu", SOFTWARE_DEVICE: "htp"}  # On x86, the NPU's library is its emulator.


def _target(spec: RunSpec) -> Target:
    device = device_among(spec, _BACKENDS)
    if own_backend := spec.options.get("backend_type") or spec.options.get("backend_path"):  # It takes only one.
        target = base_target(spec, QNN)
        device = device if spec.device else _device_of(own_backend)
    else:
        target = base_target(spec, QNN, backend_type=_BACKENDS[device])
    return replace(target, device=device, plugin="onnxruntime_qnn", static_dims="required")


def _device_of(backend: str) -> str:
    """Reads a backend's type, such as "gpu", or its library's path, such as "QnnGpu.dll"."""
    name = backend.lower().removesuffix(".dll").removesuffix(".so")
    return "GPU" if name.endswith("gpu") else SOFTWARE_DEVICE if name.endswith("cpu") else "NPU"


PROVIDER = Provider(
    "qnn",
    "Qualcomm QNN",
    BACKEND,
    _target,
    QNN,
    "partition",
    needs="a Snapdragon, or on x86-64 {--device} set to " + SOFTWARE_DEVICE + ", which emulates its NPU",
    systems=("linux", "win32"),
    no_fallback_entries={NO_FALLBACK: "1"},
    wheels={"onnxruntime-qnn": ("onnxruntime-qnn>=2.3,<3",)},
    compiles=lambda target: True,
    caveats=lambda target: ("the NPU computes fp32 in fp16",) if target.device == "NPU" else (),
)
