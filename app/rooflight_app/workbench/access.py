"""What a browser may make this machine open or run."""

import ipaddress
import secrets
import threading
from pathlib import Path

from msgspec.structs import replace

from rooflight.errors import RooflightError
from rooflight.records.run import Run
from rooflight.records.spec import RunSpec
from rooflight.store import cache

SHARED_NOTE = "Beyond loopback, local paths, interpreters, custom ops, provider options and installs are off."
_FOREIGN = "opened-"  # leads the id of a run that came as a file
_shared = threading.Event()


def listen_on(host: str) -> None:
    try:
        local = host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        local = False
    (_shared.clear if local else _shared.set)()


def is_shared() -> bool:
    return _shared.is_set()


def permit(spec: RunSpec) -> RunSpec:
    """Every spec passes here before it runs, whichever controls the page happened to show."""
    paths = [*spec.inputs] if spec.model.startswith("sample:") else [spec.model, *spec.inputs]
    if is_shared() and (spec.python or spec.custom_ops or spec.options or not all(map(is_ours, paths))):
        raise RooflightError(f"{SHARED_NOTE} Upload the model, or choose a sample.")
    return spec


def is_ours(path: str) -> bool:
    """An upload, or something else that Rooflight itself put in its cache."""
    return Path(path).resolve().is_relative_to(cache.root().resolve())


def adopt(run: Run) -> Run:
    """A run file's id is its author's word too: a new one marks it, and keeps it from replacing a stored run."""
    return replace(run, id=f"{_FOREIGN}{secrets.token_hex(6)}")


def is_foreign(run: Run) -> bool:
    return run.id.startswith(_FOREIGN) or run.imported_from is not None


def why_not_again(run: Run) -> str | None:
    """Why this run's spec must not be run, nor the paths in it opened; None if they may."""
    if is_foreign(run):
        return "This run was recorded elsewhere, so nothing that it names is opened or run. Profile its model here."
    try:
        permit(run.spec)
    except RooflightError as error:
        return str(error)
    return None
