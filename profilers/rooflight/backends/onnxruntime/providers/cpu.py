"""ONNX Runtime's CPU provider. Its kernels are synchronous, so its trace times them."""

from rooflight.backends.provider import Provider, base_target
from rooflight.errors import RooflightError
from rooflight.execution.worker.target import CPU, Target
from rooflight.records.spec import RunSpec


def _target(spec: RunSpec) -> Target:
    if (spec.device or "CPU").upper() != "CPU":
        raise RooflightError(f"The cpu provider has no device '{spec.device}'. Choose one that has, with --provider.")
    return base_target(spec, CPU)


PROVIDER = Provider("cpu", "ONNX Runtime CPU", _target, CPU)
