"""DirectML, on any Direct3D 12 adapter. Its trace times the recording of commands, not their work."""

from dataclasses import replace

from rooflight.backends.onnxruntime.backend import BACKEND
from rooflight.backends.onnxruntime.names import NO_FALLBACK
from rooflight.backends.provider import Provider, base_target
from rooflight.execution.worker.target import Target
from rooflight.records.spec import RunSpec

_NAME = "DmlExecutionProvider"


def _target(spec: RunSpec) -> Target:
    device = spec.device or spec.options.get("device_id")
    return replace(base_target(spec, _NAME), device=device, memory="dml", static_dims="preferred")


PROVIDER = Provider(
    "directml",
    "DirectML",
    BACKEND,
    _target,
    _NAME,
    "host",
    max_opset=21,
    int8_per_tensor=True,
    runs_onnxruntime_fusions=True,
    option_names=(
        "device_id",
        "device_filter",
        "performance_preference",
        "disable_metacommands",
        "enable_graph_capture",
    ),
    needs="Windows and a Direct3D 12 adapter",
    systems=("win32",),
    no_fallback_entries={NO_FALLBACK: "1"},
    wheels={
        "onnxruntime-directml": ("onnxruntime-directml>=1.24,<2",),
        "onnxruntime-windowsml": ("onnxruntime-windowsml>=1.24,<2",),
    },
    no_fusion_entries={"ep.dml.disable_graph_fusion": "1"},
)
