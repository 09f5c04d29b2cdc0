"""Keeps the latest checkup of each device, and turns its failures into a warning for later profiles.

They are not in the cache, because clearing that must not clear a failure.
"""

import hashlib
import platform
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from rooflight.records.checkup import Check, Checkup
from rooflight.records.diagnostics import Diagnostic, diagnostic
from rooflight.records.run import ProviderInfo
from rooflight.store.home import home
from rooflight.store.writer import Destination


def stored_checkups() -> list[Checkup]:
    """Returns the latest checkup of each device of this machine, the newest first."""
    found = filter(None, map(_read, _folder().glob("*.json")))
    return sorted(found, key=lambda checkup: checkup.created, reverse=True)


def store(checkup: Checkup) -> Checkup:
    """Replaces the device's checkup, and returns what was stored. Only a pass clears an earlier failure."""
    path = _path(checkup.provider, checkup.device)
    if earlier := _read(path):
        checkup = replace(checkup, checks=tuple(_unless_still_failed(check, earlier) for check in checkup.checks))
    Destination(path).write(msgspec.json.encode(checkup))
    return checkup


def failure_warnings(provider: ProviderInfo) -> tuple[Diagnostic, ...]:
    """Returns the warning for a run on this device, if its latest checkup has a failure."""
    checkup = _read(_path(provider.used, provider.device))
    if not checkup or not checkup.failures:
        return ()
    warning = diagnostic(
        "doctor-failed",
        "This device failed `rooflight doctor` ({checks}; {conditions}). Do not trust {distrust}. "
        "A later pass clears this warning.",
        checks=", ".join(check.name for check in checkup.failures),
        conditions=", ".join([checkup.created[:10], *filter(None, [checkup.runtime]), *checkup.settings]),
        distrust="; ".join(dict.fromkeys(check.distrust for check in checkup.failures)),
    )
    return (warning,)


def _unless_still_failed(check: Check, earlier: Checkup) -> Check:
    failure = next((each for each in earlier.failures if each.name == check.name), None)
    if check.ok is None and failure:
        return replace(failure, failed_at=failure.failed_at or earlier.created)
    return check


def _read(path: Path) -> Checkup | None:
    with suppress(OSError, ValueError):
        return msgspec.json.decode(path.read_bytes(), type=Checkup)
    return None


def _path(provider: str, device: str | None) -> Path:
    return _folder() / f"{_digest(f'{provider} {device}')}.json"


def _folder() -> Path:
    """Several hosts may share a home."""
    return home() / "checkups" / _digest(platform.node())


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:20]
