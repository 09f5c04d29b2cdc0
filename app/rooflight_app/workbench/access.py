"""Decides what a browser may make this machine open or run."""

import threading

from rooflight.api import cache, history, models
from rooflight.api.addresses import is_loopback
from rooflight.errors import RooflightError
from rooflight.records.run import Run
from rooflight.records.spec import RunSpec

SHARED_NOTE = "Beyond loopback, local paths, interpreters, custom ops, provider options and installs are turned off."
_shared = threading.Event()


def listen_on(host: str) -> None:
    """Notes whether the address that the server listens on lets other machines in."""
    if is_loopback(host):
        _shared.clear()
    else:
        _shared.set()


def is_shared() -> bool:
    return _shared.is_set()


def permit(spec: RunSpec) -> RunSpec:
    """Returns the request, if the browser may make it. Each is checked here, whichever controls the page showed."""
    paths = [*spec.inputs] if models.is_sample(spec.model) else [spec.model, *spec.inputs]
    if is_shared() and (spec.python or spec.custom_ops or spec.options or not all(map(cache.contains, paths))):
        raise RooflightError("local-only", "{note} Upload the model, or choose a sample.", note=SHARED_NOTE)
    return permit_machine(spec)


def permit_machine(spec: RunSpec) -> RunSpec:
    """Whoever can reach a shared workbench has no key, and so must not reach the lab through it."""
    if is_shared() and spec.on is not None:
        raise RooflightError("lab-is-local-only", "A workbench that listens beyond loopback does not offer the lab.")
    return spec


def why_not_rerun(run: Run) -> str | None:
    """Says why a run's request must not be run, nor the paths in it opened. Returns None if they may be."""
    if history.is_from_elsewhere(run):
        return "This run was recorded elsewhere, so nothing that it names is opened or run. Profile its model here."
    try:
        permit(run.spec)
    except RooflightError as error:
        return str(error)
    return None


def why_not_fix(run: Run) -> str | None:
    if run.spec.on:
        return "This run was measured on a member of the lab. Fixes are tried only on this machine."
    return why_not_rerun(run)
