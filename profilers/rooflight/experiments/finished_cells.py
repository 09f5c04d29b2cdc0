"""Remembers the cells that sweeps finished, so that a later sweep can reuse those that still hold."""

import hashlib
import platform
from contextlib import suppress

import msgspec

from rooflight.backends.registry import find_provider
from rooflight.backends.survey import status_of
from rooflight.errors import RooflightError
from rooflight.execution import machine
from rooflight.execution.control import Control
from rooflight.models.files_read import files_read
from rooflight.records.run import Run
from rooflight.records.spec import RunSpec
from rooflight.store import cache, history

_KIND = "sweep-cells"


class FinishedCells:
    """A cell is reused only if it was undisturbed, and had the same request, files, machine and runtime version."""

    def __init__(self, base: RunSpec, control: Control) -> None:
        self._control = control
        self._runtimes: dict[str, str | None] = {}
        self._circumstances = [_digest_of_files(base), platform.node(), machine.environment()]

    def find(self, spec: RunSpec) -> Run | None:
        run_id = cache.load(_KIND, self._key(spec), str)
        with suppress(RooflightError):  # The run has been deleted since.
            run = history.get(run_id) if run_id else None
            if run and run.provider.runtime == self._runtime_now(spec):
                return run
        return None

    def remember(self, spec: RunSpec, run: Run) -> None:
        """A disturbed run is not remembered, and nor is the earlier one that it was meant to replace."""
        cache.forget(_KIND, self._key(spec))
        if not run.was_disturbed:
            with suppress(RooflightError):  # On a full disk, the cell still serves this sweep.
                cache.save(_KIND, self._key(spec), run.id)

    def _key(self, spec: RunSpec) -> str:
        return msgspec.json.encode([*self._circumstances, spec], order="sorted").decode()

    def _runtime_now(self, spec: RunSpec) -> str | None:
        """Asks a worker, once for each provider, because the runtime may be in another interpreter."""
        if spec.provider not in self._runtimes:
            self._runtimes[spec.provider] = status_of(find_provider(spec.provider), self._control, spec.python).runtime
        return self._runtimes[spec.provider]


def _digest_of_files(spec: RunSpec) -> str:
    """Hashes the content of the model, its weights, the inputs and the custom ops."""
    total = hashlib.sha256()
    for path in dict.fromkeys(files_read(spec)):
        # A folder's files are listed too. If a file cannot be read, measuring reports that.
        if path.is_file():
            with suppress(OSError), path.open("rb") as file:
                total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()
