"""ONNX Runtime's CPU provider. Its kernels are synchronous, so its trace times them."""

from rooflight.errors import RooflightError
from rooflight.providers.provider import Provider, base_target
from rooflight.records.spec import RunSpec
from rooflight.worker.target import CPU, Target


def _target(spec: RunSpec) -> Target:
    if (spec.device or "CPU").upper() != "CPU":
        raise RooflightError(f"The cpu provider has no device '{spec.device}'. Choose one that has, with --provider.")
    return base_target(spec, CPU)


PROVIDER = Provider("cpu", "ONNX Runtime CPU", _target, CPU)
