"""WebGPU, over Vulkan, Metal or Direct3D 12. The plug-in's trace has host times; the full wheel adds device times."""

from dataclasses import replace

from rooflight.backends.caveats import UNTRIED
from rooflight.backends.onnxruntime.backend import BACKEND
from rooflight.backends.onnxruntime.names import NO_FALLBACK
from rooflight.backends.provider import Provider, base_target
from rooflight.execution.worker.target import Target
from rooflight.records.spec import RunSpec

_NAME = "WebGpuExecutionProvider"
_SOFTWARE = "software"
_OPTIONS = (
    "preferredLayout",
    "enableGraphCapture",
    "dawnBackendType",
    "powerPreference",
    "deviceId",
    "storageBufferCacheMode",
    "uniformBufferCacheMode",
    "queryResolveBufferCacheMode",
    "defaultBufferCacheMode",
    "validationMode",
    "forceCpuNodeNames",
    "enablePIXCapture",
    "preserveDevice",
)


def _target(spec: RunSpec) -> Target:
    target = replace(base_target(spec, _NAME), plugin="onnxruntime_ep_webgpu", memory="webgpu")
    if spec.device == _SOFTWARE:
        return replace(target, environment={"ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1"})
    return replace(target, device=spec.device)


PROVIDER = Provider(
    "webgpu",
    "WebGPU",
    BACKEND,
    _target,
    _NAME,
    "host",
    runs_onnxruntime_fusions=True,
    option_names=_OPTIONS,
    needs="a GPU with Vulkan, Metal or Direct3D 12, or a software Vulkan driver and {--device} set to " + _SOFTWARE,
    no_fallback_entries={NO_FALLBACK: "1"},
    wheels={
        "onnxruntime-ep-webgpu": ("onnxruntime-ep-webgpu>=0.4,<1", "onnxruntime>=1.24,<2"),
        "onnxruntime-webgpu": ("onnxruntime-webgpu>=1.27,<2",),
    },
    caveats=lambda target: (UNTRIED,),
)
