"""Times one model under several settings in turn, so that the machine's drift falls on all alike."""

import time
from dataclasses import dataclass

from rooflight.execution.worker import timing
from rooflight.execution.worker.calls import Caller, CpuMeter
from rooflight.execution.worker.session import SessionSpec, first_run, open_session
from rooflight.execution.worker.task import Job, Task

_MIN_ROUNDS, _MAX_ROUNDS, _BUDGET_S = 2, 4, 8.0
_TURN_CALLS, _TURN_S = 2, 0.12
_STAGE = "Trying settings that spin less"


@dataclass(frozen=True)
class TrySettings(Task[list[tuple[list[float], float]]]):
    """Gives each session's latencies in ms, and the cores that the process used during its turns."""

    sessions: list[SessionSpec]

    def run(self, job: Job) -> list[tuple[list[float], float]]:
        job.report(_STAGE)
        callers = [_start(spec) for spec in self.sessions]
        latencies_ms: list[list[float]] = [[] for _ in callers]
        meters = [CpuMeter() for _ in callers]
        end = time.perf_counter() + _BUDGET_S
        for done in range(_MAX_ROUNDS):
            if done >= _MIN_ROUNDS and time.perf_counter() > end:
                break
            job.report(_STAGE, done / _MAX_ROUNDS)
            for side in sorted(range(len(callers)), reverse=done % 2 == 1):  # so that none always goes first
                timing.let_threads_rest()
                callers[side].call()  # This one wakes the threads, which is how every timed call should find them.
                meters[side].start()
                latencies_ms[side] += callers[side].repeat(_TURN_CALLS, _TURN_S)
                meters[side].stop()
        return [(times_ms, meter.cores) for times_ms, meter in zip(latencies_ms, meters, strict=True)]


def _start(spec: SessionSpec) -> Caller:
    session = open_session(spec.target, spec.model)
    first_run(session, spec)
    return Caller(session, spec)
