"""Finds a provider by name."""

from rooflight.errors import RooflightError, suggest
from rooflight.providers import cpu, openvino
from rooflight.providers.provider import Provider

PROVIDERS = {module.PROVIDER.name: module.PROVIDER for module in (cpu, openvino)}


def find_provider(name: str) -> Provider:
    if name not in PROVIDERS:
        raise RooflightError(f"There is no provider '{name}'. {suggest(name, PROVIDERS)}")
    return PROVIDERS[name]


def our_name(ort_name: str) -> str:
    """A trace's provider, spelled as in --provider."""
    return next((provider.name for provider in PROVIDERS.values() if provider.ort_name == ort_name), ort_name)
