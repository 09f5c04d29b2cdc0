"""NVIDIA's TensorRT. It builds an engine for each partition, and comes in the same wheel as CUDA."""

from dataclasses import replace
from pathlib import Path

from rooflight.backends.onnxruntime.backend import BACKEND
from rooflight.backends.onnxruntime.names import NO_FALLBACK, TENSORRT
from rooflight.backends.onnxruntime.providers import cuda
from rooflight.backends.provider import Provider, base_target, device_number
from rooflight.execution.worker.target import Target
from rooflight.records.spec import RunSpec

_PRECISIONS = {"fp16": {"trt_fp16_enable": "True"}, "bf16": {"trt_bf16_enable": "True"}}
_INT8_NOTE = "TensorRT takes only symmetric int8 activations, and these are uint8, so it will decline them. Use fp16."


def _target(spec: RunSpec) -> Target:
    target = base_target(spec, TENSORRT, device_id=device_number(spec), **_PRECISIONS.get(spec.dtype, {}))
    # By default, it multiplies fp32 matrices in TF32, and the provider has no option against that.
    return replace(target, memory="cuda", environment={"NVIDIA_TF32_OVERRIDE": "0"})


def _with_cache(target: Target, folder: Path) -> Target:
    cache = {"trt_engine_cache_enable": "True", "trt_engine_cache_path": str(folder)}
    return replace(target, options=target.options | cache)


PROVIDER = Provider(
    "tensorrt",
    "NVIDIA TensorRT",
    BACKEND,
    _target,
    TENSORRT,
    "host",
    needs="an NVIDIA GPU, and TensorRT 10 for the wheel's CUDA on the library path",
    systems=("linux", "win32"),
    no_fallback_entries={NO_FALLBACK: "1"},
    wheels=cuda.WHEELS,
    choose_wheel=cuda.choose_wheel,
    dtype_notes={"int8": _INT8_NOTE, "int8-dynamic": _INT8_NOTE},
    compiles=lambda target: True,
    with_cache=_with_cache,
)
