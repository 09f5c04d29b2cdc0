"""Checks Rooflight's method on this machine's devices, and finds what earlier checks showed."""

from collections.abc import Sequence

from msgspec.structs import replace

from rooflight.backends.registry import find_provider
from rooflight.backends.survey import survey
from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.experiments.doctor.checkups import stored_checkups
from rooflight.records.checkup import Checkup, find_checkup
from rooflight.records.spec import RunSpec


def examine(spec: RunSpec, control: Control) -> Checkup:
    """Checks the request's provider and device, and stores the result. Its model is ignored."""
    from rooflight.experiments.doctor import doctor  # It imports ONNX, which a stored checkup does not need.

    return doctor.examine(spec, control)


def examine_providers(names: Sequence[str], spec: RunSpec, control: Control) -> list[Checkup]:
    """Checks several providers in turn.

    Args:
        names: The providers. With none, it checks every one that is available.
        spec: The device, options, interpreter and threads that they share.
        control: Hears of progress, and can cancel.

    Returns:
        A checkup for each provider. One that is named and does not start has a failed check.

    Raises:
        RooflightError: The request is not valid, or no provider is available.
    """
    if not names and (spec.device or spec.options):
        raise RooflightError(
            "provider-needed", "{--device} and {--option} belong to one provider. Name it with {--provider}."
        )
    chosen = [find_provider(name).name for name in names] or _available(control, spec.python)
    return [examine(replace(spec, provider=name), control.within(name)) for name in dict.fromkeys(chosen)]


def latest_checkup(spec: RunSpec) -> Checkup | None:
    """Returns the stored checkup of the request's provider and device, without starting a runtime."""
    return find_checkup(stored_checkups(), find_provider(spec.provider).name, spec.device)


def _available(control: Control, python: str | None) -> list[str]:
    statuses = survey(control, python)
    if names := [status.name for status in statuses if status.available]:
        return names
    raise RooflightError(
        "no-provider-available",
        "No provider is available, so there is nothing to check. {reason} See `rooflight providers`.",
        reason=statuses[0].reason,
    )
