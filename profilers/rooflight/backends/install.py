"""Puts a provider's wheel into a private environment, and leaves Rooflight's own untouched."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from rooflight.backends.environments import environment_folder, python_in
from rooflight.backends.provider import Provider
from rooflight.backends.registry import PROVIDERS, find_provider
from rooflight.backends.survey import ProviderStatus, status_of
from rooflight.errors import RooflightError, suggest
from rooflight.execution.control import Control
from rooflight.execution.local import LocalExecutor
from rooflight.execution.spare import SPARE
from rooflight.store.home import cannot_write, scratch

_POLL_S, _CHOOSING_S = 0.2, 60.0
_OWN_MINOR, _OLDEST_MINOR = sys.version_info.minor, 11  # of Python 3; a worker runs Rooflight's code
_UNRESOLVABLE = "No solution found"  # as uv says it


class _NoWheel(RooflightError):
    """uv found no wheels for this Python on this system."""


def install(name: str, control: Control, wheel: str | None = None) -> ProviderStatus:
    """Builds the environment in a scratch folder and then moves it, so that a failure keeps the old one."""
    provider = find_provider(name)
    _check_installable(provider, wheel)
    with scratch() as folder:
        if not wheel and provider.choose_wheel:
            wheel = provider.choose_wheel(LocalExecutor(folder, control, _CHOOSING_S))
        requirements = provider.wheels[wheel or next(iter(provider.wheels))]
        draft = folder / "environment"
        control.report(f"Making an environment for {provider.name}")
        _uv(["venv", "--python", _choose_python(requirements, folder, control), str(draft)], folder, control)
        control.report(f"Downloading and installing {requirements[0]}")
        _uv(["pip", "install", "--python", str(python_in(draft)), "--no-build", *requirements], folder, control)
        control.report("Checking it")
        if not status_of(provider, control, str(python_in(draft))).installed:
            raise RooflightError(
                "wheel-lacks-provider",
                "{wheel} does not bring {provider} here. Choose another wheel.",
                wheel=requirements[0],
                provider=provider.title,
            )
        SPARE.discard()  # Windows cannot move an environment whose interpreter is running.
        _swap(draft, environment_folder(provider.name), folder / "old")
    return status_of(provider, control)


def _check_installable(provider: Provider, wheel: str | None) -> None:
    if sys.platform not in provider.systems:
        raise RooflightError(provider.explain_unusable("", absent=True))
    if not provider.wheels:
        next_step = (
            "It is built in." if provider.name in PROVIDERS else "Name an interpreter that has it with {--python}."
        )
        raise RooflightError(
            "nothing-to-install", "There is nothing to install for {name}. " + next_step, name=provider.name
        )
    if wheel and wheel not in provider.wheels:
        raise RooflightError(
            "no-such-wheel",
            "{name} has no wheel '{wheel}'. {suggestion}",
            name=provider.name,
            wheel=wheel,
            suggestion=suggest(wheel, provider.wheels),
        )


def _choose_python(requirements: tuple[str, ...], folder: Path, control: Control) -> str:
    """Returns our own interpreter if the wheels exist for it, or else the older versions from which uv may pick."""
    listed = folder / "requirements.txt"
    listed.write_text("\n".join(requirements), encoding="utf-8")
    resolve = ["pip", "compile", "--quiet", "--no-build", "--python", sys.executable, str(listed)]
    for minor in range(_OWN_MINOR, _OLDEST_MINOR - 1, -1):
        try:
            _uv([*resolve, "--python-version", f"3.{minor}"], folder, control)
        except _NoWheel:
            if minor == _OLDEST_MINOR:
                raise
        else:
            break
    return sys.executable if minor == _OWN_MINOR else f">=3.{_OLDEST_MINOR},<3.{minor + 1}"


def _uv(arguments: list[str], folder: Path, control: Control) -> None:
    """Runs uv with pip's package index. It runs outside the user's project, so that it ignores their settings."""
    environment = {**os.environ, "NO_COLOR": "1"}
    if "PIP_INDEX_URL" in environment and "UV_INDEX_URL" not in environment:
        environment.setdefault("UV_DEFAULT_INDEX", environment["PIP_INDEX_URL"])
    log = folder / "uv.log"
    with log.open("wb") as file:
        process = subprocess.Popen(
            [_find_uv(), *arguments], stdin=subprocess.DEVNULL, stdout=file, stderr=file, cwd=folder, env=environment
        )
    try:
        while process.poll() is None:
            control.check()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_S)
    finally:
        process.kill()
        process.wait()
    if process.returncode:
        said = " ".join(log.read_text(encoding="utf-8", errors="replace").split())
        error_type = _NoWheel if _UNRESOLVABLE in said else RooflightError
        raise error_type(
            "install-failed",
            "The installation failed, and nothing was changed. Check the network, and that the wheel exists for "
            "this system. uv said: {said}",
            said=said[-600:],
        )


def _find_uv() -> str:
    try:
        from uv import find_uv_bin

        return find_uv_bin()
    except (ImportError, FileNotFoundError) as error:
        raise RooflightError(
            "uv-missing", "The uv package is missing from this environment. Install Rooflight again."
        ) from error


def _swap(draft: Path, place: Path, old: Path) -> None:
    try:
        place.parent.mkdir(parents=True, exist_ok=True)
        if place.exists():
            place.rename(old)
        draft.rename(place)
    except OSError as error:
        with suppress(OSError):
            old.rename(place)
        raise cannot_write(place, error) from error
