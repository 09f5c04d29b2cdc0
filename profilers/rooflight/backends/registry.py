"""Finds a provider by name."""

from rooflight.backends.onnxruntime.providers import cann, cpu, cuda, directml, openvino_ep, other, webgpu
from rooflight.backends.openvino import provider as openvino
from rooflight.backends.provider import Provider
from rooflight.errors import RooflightError, suggest

_MODULES = (cpu, openvino, openvino_ep, directml, webgpu, cuda, cann)
PROVIDERS: dict[str, Provider] = {module.PROVIDER.name: module.PROVIDER for module in _MODULES}


def find_provider(name: str) -> Provider:
    """By our name for it, or by ONNX Runtime's."""
    if provider := PROVIDERS.get(our_name(name)) or other.by_name(name):
        return provider
    raise RooflightError(
        f"There is no provider '{name}'. {suggest(name, PROVIDERS)} "
        "Any other goes by ONNX Runtime's name for it, such as CoreMLExecutionProvider."
    )


def our_name(ort_name: str) -> str:
    """A trace's provider, spelled as in --provider."""
    return next((provider.name for provider in PROVIDERS.values() if provider.ort_name == ort_name), ort_name)
