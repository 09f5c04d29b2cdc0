"""WebGPU, over Vulkan, Metal or Direct3D 12. The plug-in's trace has host times; the full wheel adds device times."""

from dataclasses import replace

from rooflight.backends.onnxruntime.backend import BACKEND
from rooflight.backends.onnxruntime.names import NO_FALLBACK, POWER_PREFERENCE, SOFTWARE_DEVICE
from rooflight.backends.provider import Provider, base_target
from rooflight.execution.worker.target import Target
from rooflight.records.spec import RunSpec

_NAME = "WebGpuExecutionProvider"
_POWER_PREFERENCES = {"high-performance": "the fastest GPU", "low-power": "the GPU that draws least power"}
_OPTIONS = (
    "preferredLayout",
    "enableGraphCapture",
    "dawnBackendType",
    "powerPreference",
    "deviceId",
    "adapterIndex",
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
    """WebGPU chooses its own adapter, whichever device the session is given. It takes only a power preference."""
    device = (spec.device or "").lower()
    preference = {POWER_PREFERENCE: device} if device in _POWER_PREFERENCES else {}
    target = replace(base_target(spec, _NAME, **preference), plugin="onnxruntime_ep_webgpu", memory="webgpu")
    if device == SOFTWARE_DEVICE:
        return replace(target, environment={"ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1"})
    return target if preference else replace(target, device=spec.device)


PROVIDER = Provider(
    "webgpu",
    "WebGPU",
    BACKEND,
    _target,
    _NAME,
    "host",
    runs_onnxruntime_fusions=True,
    option_names=_OPTIONS,
    needs="a GPU with Vulkan, Metal or Direct3D 12, or a software Vulkan driver and {--device} set to "
    + SOFTWARE_DEVICE,
    devices=_POWER_PREFERENCES,
    no_fallback_entries={NO_FALLBACK: "1"},
    wheels={
        "onnxruntime-ep-webgpu": ("onnxruntime-ep-webgpu>=0.4,<1", "onnxruntime>=1.24,<2"),
        "onnxruntime-webgpu": ("onnxruntime-webgpu>=1.27,<2",),
    },
)
