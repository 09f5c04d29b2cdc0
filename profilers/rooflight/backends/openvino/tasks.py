"""The worker's side of an OpenVINO profile: compiled plainly for the latency, then with counters for the layers."""

import time
from dataclasses import dataclass
from pathlib import Path

from rooflight.backends.openvino.layers import Counted, Reading
from rooflight.execution.worker import timing
from rooflight.execution.worker.memory import peak_memory_bytes
from rooflight.execution.worker.memory_use import FirstRun, measure_first_run
from rooflight.execution.worker.outputs import save_outputs
from rooflight.execution.worker.session import SessionInfo, SessionSpec, first_run
from rooflight.execution.worker.task import Job, Task

_MAX_RUNS, _BUDGET_S = 1024, 1.0
_FEW_RUNS, _FEW_RUNS_BUDGET_S = 16, 4.0  # a slow model gets a longer budget, to reach this many runs


@dataclass(frozen=True)
class Timed:
    info: SessionInfo
    load_ms: float
    compile_ms: float
    first_run: FirstRun
    latencies_ms: list[float]
    peak_bytes: int  # before the model is compiled again, with counters
    outputs: Path | None
    reshaped: bool  # to the inputs, before it was compiled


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
        load_ms, compile_ms = session.load_ms, session.compile_ms
        return Timed(
            session.describe(), load_ms, compile_ms, first, latencies_ms, peak_bytes, outputs, session.reshapes
        )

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
            graph = session.layers() if session.is_gpu else []
            graph_means_us: dict[str, float] = {str(each.order): each.mean_us or 0 for each in graph}
            readings.append(Reading(runs, {each.name: each.time_us for each in session.counters()}, graph_means_us))
        if self.session.target.on_cpu:
            return Counted(session.layers(), readings)
        return Counted(graph, readings, session.counters(), session.model_tensors())
