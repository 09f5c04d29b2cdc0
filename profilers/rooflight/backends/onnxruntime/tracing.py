"""Makes the traced runs of a profile, and the runs that show what the tracer costs."""

import math
import statistics
import time
from pathlib import Path

import numpy as np

from rooflight.backends.onnxruntime.session import OrtSession
from rooflight.backends.onnxruntime.tasks import Calibration, Profile
from rooflight.execution.worker import timing
from rooflight.execution.worker.calls import Caller, TimedCalls, time_calls
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.task import Job

_WARM_UP_RUNS, _MAX_RUNS, _BUDGET_S = 2, 30, 3.0
_MIN_EVENT_S = 5e-6  # tracing a node takes longer than this, which bounds the events of a Loop
_CALIBRATION_RUNS = 12
_DENORMALS_AS_ZERO = "session.set_denormal_as_zero"
_TURN_S, _MAX_TURNS = 0.35, 8
_SETTLE_S, _SETTLE_EVENT_SHARE = 0.1, 0.01
_SESSION_EVENTS = 2  # that each run adds to its nodes' events


class Tracing:
    def __init__(self, job: Job, task: Profile) -> None:
        self._job, self._task = job, task
        self._wanted = min(task.runs or _MAX_RUNS, _MAX_RUNS)
        self._counts: list[bool] = []  # for each traced run, whether it is past the warm-up
        self._caller: Caller | None = None  # of the traced session
        self._chain = _open_chain(task.chain, task.session.target, job) if task.chain else None

    def trace_at_once(self, session: OrtSession, first_run_s: float) -> None:
        """Makes all the traced runs, within the budgets."""
        self._settle(session, first_run_s)
        task, began = self._task, time.perf_counter() - first_run_s
        for made in range(len(self._counts) + 1, _WARM_UP_RUNS + self._wanted + 1):
            self._job.report("Tracing each op", made / (_WARM_UP_RUNS + self._wanted))
            self._run(session)
            spent_s = time.perf_counter() - began
            running_s = spent_s - self._caller_of(session).pauses.wall_s
            events_per_run = task.nodes or running_s / (made + 1) / _MIN_EVENT_S
            if (made + 2) * events_per_run > task.event_budget or (made >= 4 and spent_s > _BUDGET_S):
                break
        warm_up = min(_WARM_UP_RUNS, len(self._counts) // 3)
        self._counts[:warm_up] = [False] * warm_up

    def warm_up_s(self, session: OrtSession) -> float:
        """Makes one run that does not count, and gives its time."""
        return timing.time_ms(lambda: self._run(session, counts=False)) / 1000

    def trace_interleaved(self, session: OrtSession, untraced: OrtSession, run_s: float) -> TimedCalls:
        """Spreads the traced runs among another session's timed ones, so that drift falls on both alike."""
        task = self._task
        affordable = min(task.event_budget // (task.nodes or 1) - _MAX_TURNS, int(_BUDGET_S / run_s))
        wanted, next_turn = max(1, min(self._wanted, affordable)), 0.0

        def trace_up_to(share: float) -> bool:
            if (due := math.ceil(wanted * min(share, 1)) - sum(self._counts)) > 0:
                timing.let_threads_rest()
                for index in range(1 + due):
                    self._run(session, counts=index > 0)
            return due > 0

        def between_runs(stage: str, done: float) -> None:
            nonlocal next_turn
            self._job.report(stage, done)
            if time.perf_counter() > next_turn and trace_up_to(math.ceil(done * _MAX_TURNS) / _MAX_TURNS):
                timing.let_threads_rest()
                untraced.run()
                next_turn = time.perf_counter() + _TURN_S

        calls = time_calls(untraced, task.session, task.runs, between_runs)
        trace_up_to(1)
        return calls

    def time_trivial_chain(self) -> Calibration | None:
        if not self._chain:
            return None
        timing.repeat(self._chain.run, _CALIBRATION_RUNS - len(self._counts), 0)
        trace = self._chain.end_trace()
        return Calibration(trace, statistics.median(timing.repeat(self._chain.run, 30, 0)))

    def counted(self) -> list[int]:
        """Numbers the runs that count, from the end of the trace."""
        return [index - len(self._counts) for index, counts in enumerate(self._counts) if counts]

    def _settle(self, session: OrtSession, first_run_s: float) -> None:
        """Runs a quick model for a moment. A new session can take twice as long for its first dozen runs.

        The latency's many runs outlast that, and the few traced ones would not.
        """
        if self._task.nodes is None:
            return
        end = time.perf_counter() + _SETTLE_S - first_run_s
        for _ in range(int(_SETTLE_EVENT_SHARE * self._task.event_budget) // (self._task.nodes + _SESSION_EVENTS)):
            if time.perf_counter() > end:
                break
            session.run()

    def _caller_of(self, session: OrtSession) -> Caller:
        self._caller = self._caller or Caller(session, self._task.session)
        return self._caller

    def _run(self, session: OrtSession, counts: bool = True) -> None:
        self._caller_of(session).call()
        if self._chain:
            self._chain.run()  # in turn with the model, as the tracer's cost drifts with the machine
        self._counts.append(counts)


def _open_chain(model: Path, target: Target, job: Job) -> OrtSession:
    """Opens a traced chain of trivial nodes on the CPU. What it takes beyond its untraced time is the tracer's."""
    # A process's first session decides how the calling thread treats denormals, and this one is the first.
    denormals = {key: value for key, value in target.config.items() if key == _DENORMALS_AS_ZERO}
    plain = Target(threads=target.threads, optimization="none", config=denormals)
    chain = OrtSession(plain, model, job.folder / "calibration")
    chain.bind({"t0": np.ones(1, np.float32)}, {})
    timing.repeat(chain.run, 2, 0)
    return chain
