"""Starts a worker's process, for a task or as a spare that waits for one."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from rooflight.errors import RooflightError
from rooflight.execution import worker
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.task import LOG, temporary_folder_variables

_ENTRY = Path(worker.__file__).with_name("__main__.py")
_NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1"}
# NumPy's BLAS starts threads that spin for a while, beside the ones being timed.
_ONE_BLAS_THREAD = {"OPENBLAS_NUM_THREADS": "1"}


def interpreter_of(target: Target) -> str:
    return target.python or sys.executable


def environment_of(target: Target) -> dict[str, str]:
    return {**os.environ, **_NO_TELEMETRY, **_ONE_BLAS_THREAD, "PYTHONUTF8": "1", **target.environment}


def launch(folder: Path, target: Target) -> psutil.Popen:
    """Starts a worker on the task in `folder`."""
    python = interpreter_of(target)
    command = [python, str(_ENTRY), str(folder)]
    environment = environment_of(target) | temporary_folder_variables(folder)
    with (folder / LOG).open("wb") as log:
        try:
            return psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=folder, env=environment)
        except OSError as error:
            raise RooflightError(
                "python-did-not-start",
                "Could not start {python}: {cause}. Check {--python}.",
                python=python,
                cause=error.strerror,
            ) from error


def launch_spare(target: Target) -> psutil.Popen:
    """Starts a worker that imports the target's runtime, and then reads its task's folder from standard input."""
    return psutil.Popen(
        [interpreter_of(target), str(_ENTRY), "--spare", target.runtime, str(os.getpid())],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd=_ENTRY.parent,  # On Windows, a working folder cannot be deleted, so it must be none of the user's.
        env=environment_of(target),
    )


def family_of(process: psutil.Process) -> list[psutil.Process]:
    """Lists a process with all that it started. A launcher or a wrapper script starts the real interpreter."""
    with suppress(psutil.Error):
        return [process, *process.children(recursive=True)]
    return [process]
