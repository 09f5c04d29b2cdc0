"""Starts a worker before its task is known, so that the task does not wait for Python and the runtime to load.

There is at most one spare. None starts while a task runs, and each task uses or ends the one that there is. So a spare
never runs beside a measurement of this process, and like any worker it serves one task.
"""

import atexit
import json
import logging
import os
import sys
import sysconfig
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from rooflight.execution.launch import environment_of, family_of, interpreter_of, launch_spare
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.task import LOG

logger = logging.getLogger(__name__)


class SpareWorker:
    """The place for one worker that has no task yet."""

    def __init__(self) -> None:
        self.always_wanted = "ipykernel" in sys.modules  # A notebook, like the workbench, will measure again.
        self._reset()

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._process: psutil.Popen | None = None
        self._conditions: object = None
        self._tasks_running = 0

    def start(self, target: Target) -> None:
        """Gets a worker ready for this target, unless a task is running."""
        with self._lock, suppress(OSError):  # The task's own start will meet the same error, and explain it.
            if not self._tasks_running and not self._suits(target):
                self.discard()
                self._process, self._conditions = launch_spare(target), _conditions(target)
                logger.debug("Worker %d starts as a spare", self._process.pid)

    @contextmanager
    def during_request(self, target: Target) -> Iterator[None]:
        """Starts a spare for the request's first task. One is left afterwards only if one is always wanted."""
        self.start(target)
        try:
            yield
        finally:
            if self.always_wanted:
                self.start(target)
            else:
                self.discard()

    def begin_task(self, folder: Path, target: Target) -> psutil.Popen | None:
        """Hands the task in `folder` to the spare and returns it, if it suits. `end_task` must follow either way."""
        with self._lock:
            self._tasks_running += 1
            with suppress(OSError):  # It has just died.
                if self._process and self._suits(target):
                    (folder / LOG).touch()
                    with self._process.stdin as pipe:
                        pipe.write(json.dumps(str(folder.absolute())).encode() + b"\n")
                    process, self._process = self._process, None
                    return process
            self.discard()
            return None

    def end_task(self) -> None:
        with self._lock:
            self._tasks_running -= 1

    def discard(self) -> None:
        """Ends the spare, if there is one."""
        with self._lock:
            if self._process:
                for member in family_of(self._process):
                    with suppress(psutil.Error):
                        member.kill()
                self._process.communicate()
                self._process = None

    def _suits(self, target: Target) -> bool:
        return self._process is not None and self._process.poll() is None and self._conditions == _conditions(target)


def _conditions(target: Target) -> object:
    """Gives all that a worker fixes as it starts. The two times change when a runtime is installed or upgraded."""
    python = interpreter_of(target)
    installed_at = Path(python).lstat().st_mtime_ns, Path(sysconfig.get_path("platlib")).stat().st_mtime_ns
    return python, target.runtime, environment_of(target), installed_at


SPARE = SpareWorker()
atexit.register(SPARE.discard)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=SPARE._reset)  # The spare stays its parent's.
