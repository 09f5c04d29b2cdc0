"""Puts a provider's wheel into a private environment, and leaves Rooflight's own untouched."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from rooflight.backends.environments import environment_folder, python_in
from rooflight.backends.provider import Provider
from rooflight.backends.registry import find_provider
from rooflight.backends.survey import ProviderStatus, status_of
from rooflight.errors import RooflightError, suggest
from rooflight.execution.control import Control
from rooflight.execution.spare import SPARE
from rooflight.store.home import cannot_write, scratch

_POLL_S = 0.2


def install(name: str, control: Control, wheel: str | None = None) -> ProviderStatus:
    """Builds the environment in a scratch folder and then moves it, so that a failure keeps the old one."""
    provider = find_provider(name)
    requirements = _requirements(provider, wheel)
    with scratch() as folder:
        draft = folder / "environment"
        control.report(f"Making an environment for {provider.name}")
        _uv(["venv", "--python", sys.executable, str(draft)], folder, control)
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


def _requirements(provider: Provider, wheel: str | None) -> tuple[str, ...]:
    if not provider.wheels:
        next_step = (
            "It is built in." if provider.timing == "kernel" else "Name an interpreter that has it with {--python}."
        )
        raise RooflightError(
            "nothing-to-install", "There is nothing to install for {name}. " + next_step, name=provider.name
        )
    if sys.platform not in provider.systems:
        raise RooflightError(provider.explain_unusable("", absent=True))
    if wheel and wheel not in provider.wheels:
        raise RooflightError(
            "no-such-wheel",
            "{name} has no wheel '{wheel}'. {suggestion}",
            name=provider.name,
            wheel=wheel,
            suggestion=suggest(wheel, provider.wheels),
        )
    return provider.wheels[wheel or next(iter(provider.wheels))]


def _uv(arguments: list[str], folder: Path, control: Control) -> None:
    """Runs uv with pip's package index. It runs outside the user's project, so that it ignores their settings."""
    environment = {**os.environ, "UV_PYTHON_DOWNLOADS": "never", "NO_COLOR": "1"}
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
        said = " ".join(log.read_text(encoding="utf-8", errors="replace").split())[-600:]
        raise RooflightError(
            "install-failed",
            "The installation failed, and nothing was changed. Check the network, and that the wheel exists for "
            "Python {python} on this system. uv said: {said}",
            python=f"{sys.version_info.major}.{sys.version_info.minor}",
            said=said,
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
