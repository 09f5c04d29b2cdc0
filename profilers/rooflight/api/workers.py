"""Gets a worker ready ahead of a measurement. This module is quick to import, so a command can call it first."""

from contextlib import suppress

from rooflight.backends.registry import find_provider
from rooflight.errors import RooflightError
from rooflight.execution.spare import SPARE
from rooflight.records.spec import RunSpec


def start_worker(spec: RunSpec) -> None:
    """Starts the worker that the request will need, so that it loads its runtime while the caller does other work."""
    if not spec.python and spec.on is None:
        with suppress(RooflightError):  # The request itself will meet the same error.
            SPARE.start(find_provider(spec.provider).configure(spec))


def keep_worker_ready() -> None:
    """Keeps a fresh worker waiting from now on, for the provider that was used last."""
    SPARE.always_wanted = True
    start_worker(RunSpec(""))
