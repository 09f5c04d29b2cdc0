"""The parent's side of a job: start a worker, watch it, and stop it whatever happens."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from rooflight import limits, units
from rooflight.errors import RooflightError
from rooflight.execution import failures, worker
from rooflight.execution.control import Control
from rooflight.execution.worker.job import LOG, PROGRESS, REPLY, REQUEST, Json
from rooflight.execution.worker.target import Target
from rooflight.records.spec import RunSpec
from rooflight.store.home import cannot_write

_POLL_S = 0.1
_QUIET = {"ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1", "PYTHONUTF8": "1"}
# NumPy's BLAS starts threads that spin for a while, beside the ones being timed.
_ONE_BLAS_THREAD = {"OPENBLAS_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Reply:
    result: Json
    peak_memory_bytes: int
    others_cores: float  # how many cores other processes kept busy meanwhile

    @property
    def busy(self) -> bool:
        return self.others_cores >= busy_cores()


def busy_cores() -> float:
    """How much other work spoils a measurement. A desktop is never wholly idle."""
    return 0.15 * max(2, psutil.cpu_count() or 1)


@dataclass(frozen=True)
class Runner:
    """Runs jobs under one request's limits. Their files last as long as `scratch`."""

    scratch: Path
    control: Control
    timeout_s: float = limits.TIME_S
    memory_limit_gb: float | None = None

    @classmethod
    def for_spec(cls, spec: RunSpec, scratch: Path, control: Control) -> "Runner":
        return cls(scratch, control, spec.timeout_s or limits.TIME_S, spec.memory_limit_gb)

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def run(self, task: str, request: Json, target: Target | None = None) -> Reply:
        """Calls `task`, a "module:function" that takes a worker.job.Job, in the interpreter that `target` names."""
        with self.start(task, request, target) as job:
            return job.wait()

    def start(self, task: str, request: Json, target: Target | None = None) -> "Worker":
        self.control.check()
        order = {"task": task, "request": request, "parent": os.getpid(), "scratch": str(self.scratch)}
        try:
            folder = self.folder()
            (folder / REQUEST).write_text(json.dumps(order), encoding="utf-8")
            (folder / PROGRESS).touch()
        except OSError as error:
            raise cannot_write(self.scratch, error) from error
        return Worker(self, folder, target or Target())


class Worker:
    """A running job. Leaving the `with` block ends it."""

    def __init__(self, runner: Runner, folder: Path, target: Target) -> None:
        self._runner, self.folder = runner, folder
        self._stage, self._heard, self._peak_bytes, self._own_cpu_s = "Starting the worker", 0, 0, 0.0
        free_bytes = limits.MEMORY_SHARE * psutil.virtual_memory().available
        self._memory_limit = runner.memory_limit_gb * 1e9 if runner.memory_limit_gb else free_bytes
        self._began, self._busy_before_s = time.monotonic(), _others_cpu_s()
        python = target.python or sys.executable
        temporary = dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(folder))
        environment = {**os.environ, **_QUIET, **_ONE_BLAS_THREAD, **temporary, **target.environment}
        command = [python, str(Path(worker.__file__).with_name("__main__.py")), str(folder)]
        try:
            with (folder / LOG).open("wb") as log:
                self._process = psutil.Popen(
                    command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=folder, env=environment
                )
        except OSError as error:
            raise RooflightError(f"Could not start {python}: {error.strerror}. Check --python.") from error
        self._family: list[psutil.Process] = [self._process]

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._relatives():
            with suppress(psutil.Error):
                process.kill()
        self._process.wait()

    def wait(self) -> Reply:
        while self.is_running():
            with suppress(psutil.TimeoutExpired):
                self._process.wait(_POLL_S)
        try:
            reply = json.loads((self.folder / REPLY).read_bytes())
        except (OSError, ValueError):
            log = (self.folder / LOG).read_text(encoding="utf-8", errors="replace")
            raise failures.crashed(self._stage, self._process.returncode, log) from None
        if "error" in reply:
            raise failures.explain(self._stage, reply["kind"], reply["error"])
        others_s = _others_cpu_s() - self._busy_before_s - max(self._own_cpu_s, reply["cpu_s"])
        peak_bytes = max(self._peak_bytes, reply["peak_bytes"])
        return Reply(reply["result"], peak_bytes, others_s / (time.monotonic() - self._began))

    def is_running(self) -> bool:
        """Passes on its progress, and raises if it was cancelled or is past a limit."""
        ended = self._process.poll() is not None
        lines = (self.folder / PROGRESS).read_bytes().split(b"\n")[:-1]
        for line in lines[self._heard :]:
            self._stage, done = json.loads(line)
            self._runner.control.report(self._stage, done)
        self._heard = len(lines)
        self._runner.control.check()
        if not ended:
            self._enforce_limits()
        return not ended

    def _enforce_limits(self) -> None:
        if time.monotonic() - self._began < 1:  # a launcher or wrapper script starts the real interpreter
            self._family = self._relatives()
        with suppress(psutil.Error):
            self._peak_bytes = max(self._peak_bytes, sum(process.memory_info().rss for process in self._family))
            self._own_cpu_s = sum(sum(process.cpu_times()[:2]) for process in self._family)
        if self._peak_bytes > self._memory_limit:
            raise failures.LimitReached(
                f"Stopped at the memory limit of {units.size(self._memory_limit)} ({self._stage.lower()}). "
                "Use smaller dimensions or a narrower dtype, or raise --memory-limit."
            )
        if time.monotonic() - self._began > self._runner.timeout_s:
            raise failures.LimitReached(
                f"Stopped at the time limit of {self._runner.timeout_s:g} s ({self._stage.lower()}). The model is very "
                "slow or never ends. Raise --timeout, lower --runs or the dimensions, or give real --inputs."
            )

    def _relatives(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            return [self._process, *self._process.children(recursive=True)]
        return self._family


def _others_cpu_s() -> float:
    """The CPU time that every process but this one has had."""
    times = psutil.cpu_times()
    busy_s: float = sum(getattr(times, name, 0.0) for name in ("user", "nice", "system", "steal"))
    return busy_s - time.process_time()
