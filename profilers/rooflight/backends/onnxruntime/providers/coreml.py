"""Apple's Core ML. It compiles partitions, and itself decides which of the allowed units runs each op."""

from dataclasses import replace
from pathlib import Path

from rooflight.backends.onnxruntime.backend import BACKEND
from rooflight.backends.onnxruntime.names import NO_FALLBACK
from rooflight.backends.provider import Provider, base_target, device_among
from rooflight.execution.worker.target import Target
from rooflight.records.spec import RunSpec

_NAME = "CoreMLExecutionProvider"
_UNITS = "MLComputeUnits"
_DEVICES = {
    "ALL": "CPU, GPU and Neural Engine",
    "CPUAndNeuralEngine": "CPU and Neural Engine",
    "CPUAndGPU": "CPU and GPU",
    "CPUOnly": "CPU",
}


def _target(spec: RunSpec) -> Target:
    # Its own default format, NeuralNetwork, takes no fp16 tensors.
    target = base_target(spec, _NAME, ModelFormat="MLProgram", MLComputeUnits=device_among(spec, _DEVICES))
    return replace(target, device=target.options[_UNITS], static_dims="preferred")


def _with_cache(target: Target, folder: Path) -> Target:
    return replace(target, options={**target.options, "ModelCacheDirectory": str(folder)})


PROVIDER = Provider(
    "coreml",
    "Apple Core ML",
    BACKEND,
    _target,
    _NAME,
    "partition",
    needs="a Mac",
    systems=("darwin",),
    no_fallback_entries={NO_FALLBACK: "1"},
    devices=_DEVICES,
    compiles=lambda target: True,
    with_cache=_with_cache,
    caveats=lambda target: () if target.device == "CPUOnly" else ("Core ML does not say which unit ran an op",),
)
