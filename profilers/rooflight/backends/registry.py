"""Finds a provider by name."""

from rooflight.backends.onnxruntime.providers import (
    cann,
    coreml,
    cpu,
    cuda,
    directml,
    openvino_ep,
    other,
    qnn,
    tensorrt,
    webgpu,
)
from rooflight.backends.openvino import provider as openvino
from rooflight.backends.provider import Provider
from rooflight.errors import RooflightError, suggest

_MODULES = (cpu, openvino, openvino_ep, directml, webgpu, cuda, tensorrt, cann, coreml, qnn)
PROVIDERS: dict[str, Provider] = {module.PROVIDER.name: module.PROVIDER for module in _MODULES}


def find_provider(name: str) -> Provider:
    """Returns the provider with this name, as --provider or ONNX Runtime spells it."""
    if provider := PROVIDERS.get(provider_name_for(name)) or other.by_name(name):
        return provider
    raise RooflightError(
        "no-such-provider",
        "There is no provider '{name}'. {suggestion} "
        "Any other goes by ONNX Runtime's name for it, such as MIGraphXExecutionProvider.",
        name=name,
        suggestion=suggest(name, PROVIDERS),
    )


def is_fallback_provider(name: str) -> bool:
    """Tells whether this is ONNX Runtime's CPU provider, to which unsupported nodes fall back."""
    return name in PROVIDERS and PROVIDERS[name].is_fallback


def runs_on_cpu(name: str, device: str | None) -> bool:
    """Tells whether this provider, on this device, computes on the host's CPU."""
    return name in PROVIDERS and PROVIDERS[name].is_cpu(device)


def provider_name_for(ort_name: str) -> str:
    """Translates ONNX Runtime's name for a provider into the name that --provider takes."""
    return next((provider.name for provider in PROVIDERS.values() if provider.ort_name == ort_name), ort_name)
