"""OpenVINO inside ONNX Runtime. It compiles the graph into partitions, which its trace times only as a whole."""

import json
from dataclasses import replace
from pathlib import Path

from rooflight.backends.onnxruntime.backend import BACKEND
from rooflight.backends.onnxruntime.names import NO_FALLBACK, OPENVINO_EP
from rooflight.backends.openvino import provider as openvino
from rooflight.backends.provider import Provider, base_target
from rooflight.errors import RooflightError
from rooflight.execution.worker.target import Target
from rooflight.records.spec import RunSpec


def _target(spec: RunSpec) -> Target:
    device = (spec.device or spec.options.get("device_type", "CPU")).upper()
    properties = openvino.precision(device, spec.dtype)
    if spec.threads and device == "CPU":
        properties["INFERENCE_NUM_THREADS"] = str(spec.threads)
    target = replace(base_target(spec, OPENVINO_EP), device=device, plugin="onnxruntime_ep_openvino")
    return _with_properties(target, properties)


def _with_properties(target: Target, properties: dict[str, str]) -> Target:
    """Both wheels take OpenVINO's properties as JSON, by kind of device. The user's override ours."""
    kind = (target.device or "").partition(".")[0]
    try:
        config = json.loads(target.options.get("load_config", "{}"))
        config[kind] = {**properties, **config.get(kind, {})}
    except (ValueError, TypeError, AttributeError):
        raise RooflightError(
            "invalid-load-config",
            "load_config must be JSON like {example}. Check its quotes.",
            example='{"CPU": {"NUM_STREAMS": "1"}}',
        ) from None
    return replace(target, options={**target.options, "load_config": json.dumps(config)})


def _with_cache(target: Target, folder: Path) -> Target:
    return _with_properties(target, {"CACHE_DIR": str(folder)})


PROVIDER = Provider(
    "openvino-ep",
    "OpenVINO Execution Provider",
    BACKEND,
    _target,
    OPENVINO_EP,
    "partition",
    needs="an x86-64 CPU; an Intel GPU or NPU needs its driver, and the plug-in lists Intel devices only",
    systems=("linux", "win32"),
    no_fallback_entries={NO_FALLBACK: "1"},
    wheels={
        # On Windows the wheel leaves out OpenVINO, and loads only the version that it was built with.
        "onnxruntime-openvino": ("onnxruntime-openvino==1.24.1", "openvino==2025.4.1; sys_platform == 'win32'"),
        "onnxruntime-ep-openvino": ("onnxruntime-ep-openvino>=1.8,<2", "onnxruntime>=1.24,<2"),
    },
    partial_contrib_rotary=False,
    is_cpu=openvino.is_cpu,
    compiles=lambda target: True,
    with_cache=_with_cache,
)
