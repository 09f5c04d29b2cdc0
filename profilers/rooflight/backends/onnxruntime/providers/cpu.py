"""ONNX Runtime's CPU provider. Its kernels are synchronous, so its trace times them."""

from rooflight.backends.onnxruntime.backend import BACKEND
from rooflight.backends.onnxruntime.names import CPU
from rooflight.backends.provider import Provider, base_target
from rooflight.errors import RooflightError
from rooflight.execution.worker.target import Target
from rooflight.records.spec import RunSpec


def _target(spec: RunSpec) -> Target:
    if (spec.device or "CPU").upper() != "CPU":
        raise RooflightError(
            "no-such-device",
            "The cpu provider has no device '{device}'. Choose one that has, with {--provider}.",
            device=spec.device,
        )
    return base_target(spec, CPU)


PROVIDER = Provider(
    "cpu",
    "ONNX Runtime CPU",
    BACKEND,
    _target,
    CPU,
    is_fallback=True,
    runs_onnxruntime_fusions=True,
    option_names=(),
    is_cpu=lambda device: True,
)
