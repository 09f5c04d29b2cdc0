"""The worker's side of an OpenVINO profile: compiled plainly for the latency, then with counters for the layers."""

import time
from dataclasses import dataclass
from pathlib import Path

from rooflight.execution.worker import timing
from rooflight.execution.worker.memory import peak_memory_bytes
from rooflight.execution.worker.memory_use import FirstRun, measure_first_run
from rooflight.execution.worker.outputs import save_outputs
from rooflight.execution.worker.session import SessionInfo, SessionSpec, first_run
from rooflight.execution.worker.task import Job, Task

_MAX_RUNS, _BUDGET_S = 1024, 1.0
_FEW_RUNS, _FEW_RUNS_BUDGET_S = 16, 4.0  # a slow model gets a longer budget, to reach this many runs


@dataclass(frozen=True)
class Layer:
    """A node of the executed graph."""

    name: str
    id: str  # unique, which a name need not be
    type: str
    primitive: str
    precision: str
    order: int
    originals: str  # the model's nodes that OpenVINO fused into it, separated by commas
    inputs: list[tuple[str, int]]  # the id and the port of the layer that gives each
    outputs: list[tuple[str, list[int] | None]]  # the element type and shape of each


@dataclass(frozen=True)
class Reading:
    runs: int
    means_us: dict[str, float]  # each executed layer's mean over all those runs


@dataclass(frozen=True)
class Timed:
    info: SessionInfo
    load_ms: float
    compile_ms: float
    first_run: FirstRun
    latencies_ms: list[float]
    peak_bytes: int  # before the model is compiled again, with counters
    outputs: Path | None


@dataclass(frozen=True)
class Counted:
    layers: list[Layer]
    readings: list[Reading]


@dataclass(frozen=True)
class Profile(Task[tuple[Timed, Counted]]):
    session: SessionSpec
    runs: int | None
    keep_outputs: bool

    def run(self, job: Job) -> tuple[Timed, Counted]:
        return self._time(job), self._count(job)

    def _time(self, job: Job) -> Timed:
        from rooflight.backends.openvino.session import OpenVinoSession

        job.report("Compiling the model")
        session = OpenVinoSession(self.session.target, self.session.model)
        first = measure_first_run(job, session, self.session)
        latencies_ms = timing.time_inferences(session.run, self.runs, job.report)
        peak_bytes = peak_memory_bytes()
        outputs = save_outputs(job, session, 1)[0] if self.keep_outputs else None
        return Timed(session.describe(), session.load_ms, session.compile_ms, first, latencies_ms, peak_bytes, outputs)

    def _count(self, job: Job) -> Counted:
        """Reads the counters after 2, 4, 8... runs.

        They are running means in whole µs, so the error of a difference grows with the runs before it. With windows
        that double, it stays under 2 µs.
        """
        from rooflight.backends.openvino.session import OpenVinoSession

        job.report("Compiling the model with counters")
        session = OpenVinoSession(self.session.target, self.session.model, counted=True)
        first_run(session, self.session)
        job.report("Timing each layer")
        runs, began = 1, time.perf_counter()
        readings: list[Reading] = []
        while runs < _MAX_RUNS:
            budget_s = _FEW_RUNS_BUDGET_S if runs < _FEW_RUNS else _BUDGET_S
            if len(readings) >= 2 and time.perf_counter() - began > budget_s:
                break
            timing.repeat(session.run, runs, 0)
            runs *= 2
            readings.append(Reading(runs, session.mean_times_us()))
        return Counted(session.layers(), readings)
