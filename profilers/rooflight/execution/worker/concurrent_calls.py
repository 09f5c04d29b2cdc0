"""Times a model under several callers at once. Each waits for its answer, and then calls again."""

import gc
import statistics
import threading
import time
from array import array
from collections.abc import MutableSequence, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Protocol

import numpy as np

from rooflight.execution.worker import timing
from rooflight.execution.worker.memory import peak_memory_bytes
from rooflight.execution.worker.rejection import inputs_may_be_rejected
from rooflight.execution.worker.session import Session, SessionInfo, SessionSpec, trivial_session
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.task import Job, Task
from rooflight.execution.worker.values import Value, load_values

_POLL_S = 0.05
_MIN_CALLS_EACH = 3


class SharedSession(Session, Protocol):
    def for_another_caller(self) -> Session:
        """Gives the same loaded model, for another thread to bind its own inputs to and run at the same time."""


class Callers(Protocol):
    """What each backend's `callers` module provides."""

    HOST_TARGET: Target  # the runtime on one thread of the CPU

    def open_shared(self, target: Target, model: Path) -> SharedSession: ...


@dataclass(frozen=True)
class Window:
    """How long to go on: for `min_seconds`, and then for `wanted_calls` if they can be had within `max_seconds`."""

    min_seconds: float
    wanted_calls: int = 0
    max_seconds: float = 0

    def is_over(self, calls: int, elapsed_s: float) -> bool:
        would_take_too_long = elapsed_s * self.wanted_calls > self.max_seconds * calls
        return elapsed_s >= self.min_seconds and (calls >= self.wanted_calls or would_take_too_long)


_WARM_UP = Window(0.1)


@dataclass(frozen=True)
class Calls:
    latencies_ms: list[float]  # of every caller
    wall_s: float
    cpu_s: float
    peak_memory_bytes: int


@dataclass(frozen=True)
class Served:
    calls: Calls
    empty_call_ms: float  # what Python and the runtime's wrapper take for a model that does nothing
    info: SessionInfo


@dataclass(frozen=True)
class CallConcurrently(Task[Served]):
    session: SessionSpec
    batch_axes: dict[str, int]  # along which the inputs are repeated, up to the batch
    batch: int
    concurrency: int
    sessions: int
    window: Window

    def run(self, job: Job) -> Served:
        backend: Callers = import_module(f"rooflight.backends.{self.session.target.runtime}.callers")
        job.report("Loading the model")
        loaded = [backend.open_shared(self.session.target, self.session.model) for _ in range(self.sessions)]
        job.report("Running the model")
        callers = [self._started(session) for session in loaded]
        callers += [self._started(loaded[0].for_another_caller()) for _ in range(self.concurrency - self.sessions)]
        job.report("Timing the calls")
        call_together(callers, _WARM_UP)
        calls = call_together(callers, self.window)
        empty_calls_ms = timing.repeat(trivial_session(backend.HOST_TARGET).run, 200, 0)
        return Served(calls, statistics.median(empty_calls_ms), loaded[0].describe())

    def _started(self, session: Session) -> Session:
        """Each caller has inputs of its own, as it would in a service."""
        feeds: dict[str, Value] = load_values(self.session.feeds, raw=True)
        for name, axis in self.batch_axes.items():
            feeds[name] = np.take(np.asarray(feeds[name]), range(self.batch), axis, mode="wrap")
        with inputs_may_be_rejected():
            session.bind(feeds, self.session.shared_buffers)
            session.run()
        return session


def call_together(callers: Sequence[Session], window: Window) -> Calls:
    start, stop = threading.Barrier(len(callers) + 1), threading.Event()
    by_caller = [array("d") for _ in callers]  # A fast model's times, in lists, would show in the peak memory.

    def keep_calling(session: Session, latencies_ms: MutableSequence[float]) -> None:
        start.wait()
        while not stop.is_set():
            latencies_ms.append(timing.time_ms(session.run))

    with ThreadPoolExecutor(len(callers)) as pool:
        gc.disable()
        try:
            loops = [pool.submit(keep_calling, *each) for each in zip(callers, by_caller, strict=True)]
            began, cpu_before_s = time.perf_counter(), time.process_time()
            start.wait()
            while not wait(loops, _POLL_S, FIRST_EXCEPTION).done:
                counts = list(map(len, by_caller))
                if min(counts) >= _MIN_CALLS_EACH and window.is_over(sum(counts), time.perf_counter() - began):
                    break
            stop.set()
            for loop in loops:
                loop.result()
            wall_s, cpu_s = time.perf_counter() - began, time.process_time() - cpu_before_s
        finally:
            stop.set()
            gc.enable()
    peak_bytes = peak_memory_bytes()
    return Calls([time_ms for times_ms in by_caller for time_ms in times_ms], wall_s, cpu_s, peak_bytes)
