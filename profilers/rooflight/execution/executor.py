"""How the rest of Rooflight has a task run, wherever that happens."""

import math
import tempfile
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic, Self

import psutil

from rooflight import limits
from rooflight.execution.control import Control
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.task import Result, Task


@dataclass(frozen=True)
class Reply(Generic[Result]):
    result: Result
    peak_memory_bytes: int
    other_cores: float  # how many cores other processes kept busy meanwhile

    @property
    def machine_was_busy(self) -> bool:
        return self.other_cores >= busy_threshold_cores()


def busy_threshold_cores() -> float:
    """How much other work spoils a measurement. A desktop is never wholly idle."""
    return 0.15 * max(2, psutil.cpu_count() or 1)


class RunningTask(ABC, Generic[Result]):
    """A task that has started. Leaving the `with` block ends it."""

    folder: Path  # holds the files that it writes

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @abstractmethod
    def is_running(self) -> bool:
        """Passes on its progress, and raises if it was cancelled or is past a limit."""

    @abstractmethod
    def wait(self) -> Reply[Result]:
        """Gives its reply, or raises an error that explains its failure."""

    @abstractmethod
    def stop(self) -> None:
        """Ends it, with whatever it started."""


@dataclass(frozen=True)
class Executor(ABC):
    """Runs tasks under one request's limits. Their files last as long as `scratch`."""

    scratch: Path
    control: Control
    timeout_s: float = limits.TIME_S
    memory_limit_gb: float | None = None
    deadline: float = math.inf  # on `time.monotonic()`; it limits all tasks together, and `timeout_s` each one

    @property
    def seconds_left(self) -> float:
        return min(self.timeout_s, self.deadline - time.monotonic())

    @abstractmethod
    def start(self, task: Task[Result], target: Target | None = None) -> RunningTask[Result]:
        """Starts the task under the interpreter and the environment that `target` names."""

    def run(self, task: Task[Result], target: Target | None = None) -> Reply[Result]:
        with self.start(task, target) as running:
            return running.wait()

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def within(self, step: str) -> Self:
        """The same executor for one step of a longer job, whose name then leads every stage of its progress."""
        return replace(self, control=self.control.within(step))

    def with_default_limits(self) -> Self:
        """For Rooflight's own small models. The user's limits are for theirs."""
        return replace(self, timeout_s=limits.TIME_S, memory_limit_gb=None, deadline=math.inf)
