"""OpenVINO itself, without ONNX Runtime, on a CPU, GPU or NPU. It counts each layer's time."""

from dataclasses import replace
from pathlib import Path

from rooflight.backends.openvino.backend import BACKEND
from rooflight.backends.provider import Provider, base_target
from rooflight.execution.worker.target import Target
from rooflight.records.spec import RunSpec

_HINTS = {"fp16": "f16", "bf16": "bf16"}


def precision(device: str, dtype: str) -> dict[str, str]:
    """By default, OpenVINO computes an fp32 model in bf16 or f16 wherever the device has them. An NPU has no f32."""
    return {} if device.startswith("NPU") else {"INFERENCE_PRECISION_HINT": _HINTS.get(dtype, "f32")}


def is_cpu(device: str | None) -> bool:
    return (device or "CPU").upper() == "CPU"


def _target(spec: RunSpec) -> Target:
    device = (spec.device or "CPU").upper()
    return base_target(spec, device, **precision(device, spec.dtype))


def _with_cache(target: Target, folder: Path) -> Target:
    return replace(target, options={**target.options, "CACHE_DIR": str(folder)})


PROVIDER = Provider(
    "openvino",
    "OpenVINO",
    BACKEND,
    _target,
    partial_contrib_rotary=False,
    is_cpu=is_cpu,
    needs="an x86-64 CPU, Apple silicon, or Arm Linux with glibc 2.35; an Intel GPU or NPU needs its driver",
    wheels={"openvino": ("openvino>=2026.5,<2027",)},
    with_cache=_with_cache,
)
