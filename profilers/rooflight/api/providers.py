"""Lists and installs providers, and measures their ceilings."""

from typing import TYPE_CHECKING

from rooflight.backends.install import install
from rooflight.backends.survey import ProviderStatus, survey
from rooflight.execution.control import Control
from rooflight.records.spec import RunSpec

if TYPE_CHECKING:
    from rooflight.experiments.profile import DeviceCeilings


def list_providers(control: Control, *, python: str | None = None) -> list[ProviderStatus]:
    """Tries every provider, in Rooflight's own interpreter or in `python`."""
    return survey(control, python)


def install_provider(name: str, control: Control, *, wheel: str | None = None) -> ProviderStatus:
    """Puts a provider's wheel into a private environment, and returns whether it now runs."""
    return install(name, control, wheel)


def measure_ceilings(provider: str, device: str | None, control: Control, *, fresh: bool = False) -> "DeviceCeilings":
    """Finds a device's ceilings, with a peak for every dtype. A profile measures only those that its model uses.

    Args:
        provider: The provider's name.
        device: Its device, or None for its default.
        control: Hears of progress, and can cancel.
        fresh: Whether to forget the cached ceilings, for later profiles too, and measure them all anew.

    Returns:
        The ceilings, their warnings, and since when any of them had been cached.

    Raises:
        RooflightError: The provider or the device cannot be used.
    """
    from rooflight.experiments import profile  # It imports ONNX, which listing the providers does not need.

    return profile.measure_ceilings(RunSpec("", provider, device=device), control, fresh)
