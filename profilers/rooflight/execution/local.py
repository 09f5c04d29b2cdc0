"""Runs each task in a fresh process on this machine: starts it, watches it, and stops it whatever happens."""

import json
import logging
import os
import shutil
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import get_type_hints

import psutil

from rooflight import limits
from rooflight.execution import failures
from rooflight.execution.executor import Executor, Reply, RunningTask
from rooflight.execution.launch import family_of, launch
from rooflight.execution.spare import SPARE
from rooflight.execution.worker import codec
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.task import (
    LOG,
    PROGRESS,
    REPLY,
    REQUEST,
    TRIVIAL_INPUT_SIZE,
    TRIVIAL_MODEL,
    Failure,
    Result,
    Task,
)
from rooflight.store.home import cannot_write

logger = logging.getLogger(__name__)

_POLL_S = 0.1
_FULL_DISK_BYTES = 1 << 20


class LocalExecutor(Executor):
    def start(self, task: Task[Result], target: Target | None = None) -> RunningTask[Result]:
        self.control.check()
        request = {
            "module": type(task).__module__,
            "class": type(task).__name__,
            "task": task,
            "parent": os.getpid(),
            "scratch": self.scratch,
        }
        try:
            folder = self.new_folder()
            (folder / REQUEST).write_text(codec.encode(request), encoding="utf-8")
            (folder / TRIVIAL_MODEL).write_bytes(_trivial_model())
            (folder / PROGRESS).touch()
        except OSError as error:
            raise cannot_write(self.scratch, error) from error
        return _WorkerProcess(self, task, folder, target or Target())


class _WorkerProcess(RunningTask[Result]):
    def __init__(self, executor: Executor, task: Task[Result], folder: Path, target: Target) -> None:
        self._executor, self._task, self.folder = executor, task, folder
        self._stage, self._progress_lines, self._peak_bytes, self._own_cpu_s = "Starting the worker", 0, 0, 0.0
        free_bytes = limits.MEMORY_SHARE * psutil.virtual_memory().available
        self._memory_limit_bytes = executor.memory_limit_gb * 1e9 if executor.memory_limit_gb else free_bytes
        self._stopped = False
        try:
            self._process = SPARE.begin_task(folder, target) or launch(folder, target)
        except BaseException:
            SPARE.end_task()
            raise
        self._family = family_of(self._process)
        self._update_cpu_time()  # A spare has used some already.
        self._began, self._cpu_before_s = time.monotonic(), _others_cpu_s() - self._own_cpu_s
        logger.debug("Worker %d runs %.2000r", self._process.pid, task)

    def stop(self) -> None:
        if self._stopped:
            return
        for process in {*self._family, *family_of(self._process)}:
            with suppress(psutil.Error):
                process.kill()
        self._process.wait()
        self._stopped = True
        SPARE.end_task()
        if logger.isEnabledFor(logging.DEBUG):
            elapsed_s = time.monotonic() - self._began
            output = self._read_log().strip() or "nothing"
            logger.debug("Worker %d ended after %.2f s, and printed: %s", self._process.pid, elapsed_s, output)

    def wait(self) -> Reply[Result]:
        while self.is_running():
            with suppress(psutil.TimeoutExpired):
                self._process.wait(_POLL_S)
        # Runtimes blame the model for a file that they could not write, or leave it short without a word.
        if shutil.disk_usage(self.folder).free < _FULL_DISK_BYTES:
            raise failures.disk_full()
        try:
            reply = json.loads((self.folder / REPLY).read_bytes())
        except (OSError, ValueError):
            raise failures.crashed(self._stage, self._process.returncode, self._read_log()) from None
        if "failure" in reply:
            error = failures.explain(self._stage, codec.convert(reply["failure"], Failure))
            error.add_note(f"The worker printed:\n{self._read_log()}")
            raise error
        others_s = _others_cpu_s() - self._cpu_before_s - max(self._own_cpu_s, reply["cpu_s"])
        return Reply(
            codec.convert(reply["result"], get_type_hints(self._task.run)["return"]),
            max(self._peak_bytes, reply["peak_memory_bytes"]),
            others_s / (time.monotonic() - self._began),
        )

    def is_running(self) -> bool:
        ended = self._process.poll() is not None
        lines = (self.folder / PROGRESS).read_bytes().split(b"\n")[:-1]
        for line in lines[self._progress_lines :]:
            self._stage, done = json.loads(line)
            self._executor.control.report(self._stage, done)
        self._progress_lines = len(lines)
        self._executor.control.check()
        if not ended:
            self._enforce_limits()
        return not ended

    def _enforce_limits(self) -> None:
        if time.monotonic() - self._began < 1:
            self._family = family_of(self._process)
        with suppress(psutil.Error):
            self._peak_bytes = max(self._peak_bytes, sum(process.memory_info().rss for process in self._family))
        self._update_cpu_time()
        if self._peak_bytes > self._memory_limit_bytes:
            raise failures.LimitReached(
                "memory-limit",
                "Stopped at the memory limit of {limit:size} ({stage}). "
                "Use smaller dimensions or a smaller dtype, or raise {--memory-limit}.",
                limit=self._memory_limit_bytes,
                stage=self._stage.lower(),
            )
        if time.monotonic() > min(self._began + self._executor.timeout_s, self._executor.deadline):
            raise failures.LimitReached(
                "time-limit",
                "Stopped at the time limit of {seconds} s ({stage}). The model is very slow or never ends. "
                "Raise {--timeout}, lower {--runs} or the dimensions, or give real values with {--inputs}.",
                seconds=f"{self._executor.timeout_s:g}",
                stage=self._stage.lower(),
            )

    def _update_cpu_time(self) -> None:
        with suppress(psutil.Error):
            self._own_cpu_s = sum(sum(process.cpu_times()[:2]) for process in self._family)

    def _read_log(self) -> str:
        return (self.folder / LOG).read_text(encoding="utf-8", errors="replace")


@cache
def _trivial_model() -> bytes:
    """Workers use it to see whether a provider starts. It is built here because they may lack onnx."""
    from onnx import parser

    signature = f"(float[{TRIVIAL_INPUT_SIZE}] x) => (float[{TRIVIAL_INPUT_SIZE}] y)"
    model = parser.parse_model(f'<ir_version: 8, opset_import: ["" : 14]> trivial {signature} {{ y = Relu(x) }}')
    return bytes(model.SerializeToString())


def _others_cpu_s() -> float:
    """The CPU time that every process but this one has had."""
    times = psutil.cpu_times()
    busy_s: float = sum(getattr(times, name, 0.0) for name in ("user", "nice", "system", "steal"))
    return busy_s - time.process_time()
