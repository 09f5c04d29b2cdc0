"""The worker's side of ONNX Runtime's own tasks."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from rooflight.execution.worker import timing
from rooflight.execution.worker.memory import peak_memory_bytes
from rooflight.execution.worker.outputs import save_outputs
from rooflight.execution.worker.session import SessionInfo, SessionSpec, first_run
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.task import Job, Task

# A second session pays where timing lasts long enough to drift, and a run is short enough to take turns.
_DRIFTS_IN_S, _SLOWEST_TURN_S = 0.4, 0.25
_USUAL_RUNS = 100
_EXECUTED = "run.onnx"


@dataclass(frozen=True)
class Calibration:
    """A chain of trivial nodes, traced and untraced. The difference is the tracer's own cost."""

    trace: Path
    untraced_ms: float


@dataclass(frozen=True)
class Profiled:
    info: SessionInfo
    trace: Path
    counted: list[int]  # the traced runs that are past their warm-up, numbered from the end of the trace
    calibration: Calibration
    executed: Path | None  # the optimised graph
    assignment: list[tuple[str, list[str]]]  # each group of nodes that a provider took
    first_run_ms: float
    latencies_ms: list[float]
    outputs: Path | None
    one_session_bytes: int | None  # the peak memory before a second session was opened, if one was


@dataclass(frozen=True)
class Profile(Task[Profiled]):
    """Makes traced runs for the kernels, and untraced ones for the latency."""

    session: SessionSpec
    runs: int | None
    timed: bool  # without it, there are no untraced runs
    executed: Literal["structure", "whole"] | None  # how much of the optimised graph to write out
    nodes: int | None  # the events in a run; unknown for a model with loops
    may_load_twice: bool
    event_budget: int
    chain: Path  # the model for the calibration
    keep_outputs: bool

    def run(self, job: Job) -> Profiled:
        from rooflight.backends.onnxruntime.session import WEIGHTS, OrtSession
        from rooflight.backends.onnxruntime.tracing import Tracing

        target, model = self.session.target, self.session.model
        job.report("Loading the model")
        tracing = Tracing(job, self)
        executed = job.folder / _EXECUTED if self.executed else None
        session = OrtSession(target, model, job.folder / "trace", executed)
        if self.executed == "structure":  # delete the weights before the system writes them out during our timing
            (job.folder / WEIGHTS).unlink(missing_ok=True)
        job.report("Running the model")
        first_run_ms = timing.time_ms(lambda: first_run(session, self.session))
        run_s = tracing.warm_up_s(session) if self.may_load_twice and first_run_ms < 1000 else 0
        one_session_bytes = None
        if _DRIFTS_IN_S / (self.runs or _USUAL_RUNS) < run_s < _SLOWEST_TURN_S:
            one_session_bytes, untraced = peak_memory_bytes(), OrtSession(target, model)
            first_run(untraced, self.session)
            latencies_ms = tracing.trace_interleaved(session, untraced, run_s)
            calibration, trace = tracing.calibrate(), session.end_trace()
        else:
            tracing.trace_at_once(session, first_run_ms / 1000)
            calibration, trace = tracing.calibrate(), session.end_trace()
            latencies_ms = timing.time_inferences(session.run, self.runs, job.report) if self.timed else []
        return Profiled(
            info=session.describe(),
            trace=trace,
            counted=tracing.counted(),
            calibration=calibration,
            executed=executed,
            assignment=session.assignment(),
            first_run_ms=first_run_ms,
            latencies_ms=latencies_ms,
            outputs=save_outputs(job, session, 1)[0] if self.keep_outputs else None,
            one_session_bytes=one_session_bytes,
        )


@dataclass(frozen=True)
class WriteExecutedGraph(Task[Path]):
    """Writes out the graph that ONNX Runtime would execute, with its weights."""

    target: Target
    model: Path

    def run(self, job: Job) -> Path:
        from rooflight.backends.onnxruntime.session import OrtSession

        job.report("Loading the model")
        OrtSession(self.target, self.model, executed=job.folder / _EXECUTED)
        return job.folder / _EXECUTED
