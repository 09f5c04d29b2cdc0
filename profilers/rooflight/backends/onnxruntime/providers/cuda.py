"""NVIDIA's CUDA. The published wheel's trace times launches; a build with CUPTI adds device times."""

from dataclasses import replace

from rooflight.backends.caveats import UNTRIED
from rooflight.backends.onnxruntime.backend import BACKEND
from rooflight.backends.onnxruntime.names import NO_FALLBACK
from rooflight.backends.provider import Provider, base_target, device_number
from rooflight.execution.worker.target import Target
from rooflight.records.spec import RunSpec

_NAME = "CUDAExecutionProvider"


def _target(spec: RunSpec) -> Target:
    # By default, it multiplies fp32 matrices in TF32, whose mantissa has 10 bits.
    return replace(base_target(spec, _NAME, device_id=device_number(spec), use_tf32="0"), memory="cuda")


PROVIDER = Provider(
    "cuda",
    "NVIDIA CUDA",
    BACKEND,
    _target,
    _NAME,
    "host",
    runs_onnxruntime_fusions=True,
    needs="an NVIDIA GPU and a driver as new as the wheel's CUDA",
    systems=("linux", "win32"),
    no_fallback_entries={NO_FALLBACK: "1"},
    wheels={"onnxruntime-gpu": ("onnxruntime-gpu[cuda,cudnn]>=1.24,<2",)},
    caveats=lambda target: (UNTRIED,),
)
