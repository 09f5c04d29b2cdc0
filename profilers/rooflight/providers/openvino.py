"""OpenVINO itself, without ONNX Runtime. It counts each layer's time."""

from rooflight.providers.provider import Provider, base_target
from rooflight.records.spec import RunSpec
from rooflight.worker.target import Target

_HINTS = {"fp16": "f16", "bf16": "bf16"}


def _configure(spec: RunSpec) -> Target:
    # Left alone, OpenVINO computes an fp32 model in bf16 or f16 wherever the device has them.
    hint = _HINTS.get(spec.dtype, "f32")
    return base_target(spec, (spec.device or "CPU").upper(), "openvino", INFERENCE_PRECISION_HINT=hint)


PROVIDER = Provider("openvino", "OpenVINO", _configure)
