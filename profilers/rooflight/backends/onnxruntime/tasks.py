"""The worker's side of ONNX Runtime's own tasks."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from rooflight.execution.worker import timing
from rooflight.execution.worker.calls import TimedCalls, time_calls
from rooflight.execution.worker.memory import peak_memory_bytes
from rooflight.execution.worker.memory_use import FirstRun, measure_first_run
from rooflight.execution.worker.outputs import save_outputs
from rooflight.execution.worker.session import SessionInfo, SessionSpec, first_run
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.task import Job, Task

if TYPE_CHECKING:
    from rooflight.backends.onnxruntime.session import OrtSession
    from rooflight.backends.onnxruntime.tracing import Tracing

# Taking turns pays where timing lasts long enough to drift, and a run is short.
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
    calibration: Calibration | None
    executed: Path | None  # the optimised graph
    assignment: list[tuple[str, list[str]]]  # each group of nodes that a provider took
    first_run: FirstRun
    calls: TimedCalls
    outputs: Path | None
    plain_peak_bytes: int | None  # the peak memory of an untraced session, if one was opened first


@dataclass(frozen=True)
class _Plain:
    """What an untraced session has shown before the traced one is opened."""

    first_run: FirstRun
    peak_bytes: int
    calls: TimedCalls | None
    session: "OrtSession | None"  # still open if it is yet to be timed


@dataclass(frozen=True)
class Profile(Task[Profiled]):
    """Makes traced runs for the kernels, and untraced ones for the latency."""

    session: SessionSpec
    runs: int | None
    timed: bool  # without it, there are no untraced runs
    executed: Literal["structure", "whole"] | None  # how much of the optimised graph to write out
    nodes: int | None  # the events in a run; unknown for a model with loops
    load_twice: bool  # a second session is affordable, to give the latency
    measure_memory: bool  # that session also gives the memory, and so is opened whether or not it takes turns
    event_budget: int
    chain: Path | None  # the model for the calibration, unless the tracer's cost is known
    keep_outputs: bool

    def run(self, job: Job) -> Profiled:
        from rooflight.backends.onnxruntime.session import WEIGHTS, OrtSession
        from rooflight.backends.onnxruntime.tracing import Tracing

        job.report("Loading the model")
        tracing = Tracing(job, self)
        # The plain session comes first, so that the process's memory is what a user's would be.
        plain = self._start_plain(job) if self.load_twice and self.measure_memory else None
        executed = job.folder / _EXECUTED if self.executed else None
        session = OrtSession(self.session.target, self.session.model, job.folder / "trace", executed)
        if self.executed == "structure":  # delete the weights before the system writes them out during our timing
            (job.folder / WEIGHTS).unlink(missing_ok=True)
        first = measure_first_run(job, session, self.session)
        calls = self._trace(tracing, session, first, plain)
        calibration, trace = tracing.time_trivial_chain(), session.end_trace()
        if self.timed and not calls:
            calls = time_calls(session, self.session, self.runs, job.report)
        return Profiled(
            info=session.describe(),
            trace=trace,
            counted=tracing.counted(),
            calibration=calibration,
            executed=executed,
            assignment=session.assignment(),
            first_run=plain.first_run if plain else first,
            calls=calls or TimedCalls(),
            outputs=save_outputs(job, session, 1)[0] if self.keep_outputs else None,
            plain_peak_bytes=plain.peak_bytes if plain else None,
        )

    def _trace(
        self, tracing: "Tracing", session: "OrtSession", first: FirstRun, plain: _Plain | None
    ) -> TimedCalls | None:
        """Makes the traced runs. Gives the latencies, if an untraced session has measured them."""
        from rooflight.backends.onnxruntime.session import OrtSession

        if plain and plain.session:
            return tracing.trace_interleaved(session, plain.session, tracing.warm_up_s(session))
        if not plain and self.load_twice and self._may_take_turns(first):
            run_s = tracing.warm_up_s(session)
            if self._turns_pay(run_s):
                untraced = OrtSession(self.session.target, self.session.model)
                first_run(untraced, self.session)
                return tracing.trace_interleaved(session, untraced, run_s)
        tracing.trace_at_once(session, first.time_ms / 1000)
        return plain.calls if plain else None

    def _start_plain(self, job: Job) -> _Plain:
        """Opens an untraced session. It is timed at once and closed, unless it should take turns with the tracer."""
        from rooflight.backends.onnxruntime.session import OrtSession

        session = OrtSession(self.session.target, self.session.model)
        first = measure_first_run(job, session, self.session)
        if self._may_take_turns(first) and self._turns_pay(timing.time_ms(session.run) / 1000):
            return _Plain(first, peak_memory_bytes(), None, session)
        calls = time_calls(session, self.session, self.runs, job.report)
        return _Plain(first, peak_memory_bytes(), calls, None)

    def _may_take_turns(self, first: FirstRun) -> bool:
        """Paced calls take no turns, as the other session's would fill their pauses."""
        return self.nodes is not None and first.time_ms < 1000 and not self.session.interval_ms

    def _turns_pay(self, run_s: float) -> bool:
        return _DRIFTS_IN_S / (self.runs or _USUAL_RUNS) < run_s < _SLOWEST_TURN_S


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
