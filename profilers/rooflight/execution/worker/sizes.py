"""Times one session on inputs of several sizes."""

import time
from dataclasses import dataclass

from rooflight.execution.worker import timing
from rooflight.execution.worker.calls import Caller
from rooflight.execution.worker.session import Session, SessionSpec, open_session
from rooflight.execution.worker.task import Job, Task
from rooflight.execution.worker.values import load_values

_MAX_ROUNDS, _BUDGET_S = 3, 1.5
_TURN_CALLS, _TURN_S = 3, 0.01  # ONNX Runtime allocates anew in a size's second call, which a median of three ignores.
_STAGE = "Timing each size"


@dataclass(frozen=True)
class TimeSizes(Task[list[tuple[float, list[float]]]]):
    """Gives the time of each size's first call, and the latencies of its later ones, all in ms."""

    sizes: list[SessionSpec]  # They differ only in their inputs, and are met in this order.

    def run(self, job: Job) -> list[tuple[float, list[float]]]:
        job.report(_STAGE)
        session = open_session(self.sizes[0].target, self.sizes[0].model)
        first_ms: list[float] = []
        latencies_ms: list[list[float]] = [[] for _ in self.sizes]
        end = time.perf_counter() + _BUDGET_S
        for done in range(_MAX_ROUNDS):  # The sizes take turns, so that drift does not bend the curve.
            for index, spec in enumerate(self.sizes):
                job.report(_STAGE, (done + index / len(self.sizes)) / _MAX_ROUNDS)
                change_ms = _change_size_ms(session, spec)
                if done == 0:
                    first_ms.append(change_ms)
                latencies_ms[index] += Caller(session, spec).repeat(_TURN_CALLS, _TURN_S)
            if time.perf_counter() > end:
                break
        return list(zip(first_ms, latencies_ms, strict=True))


def _change_size_ms(session: Session, spec: SessionSpec) -> float:
    """Times a call whose size is not the last one's. A device that needs fixed shapes compiles the model in it."""
    feeds = load_values(spec.feeds, raw=True)
    time.sleep((spec.interval_ms or 0) / 1000)
    return timing.time_ms(lambda: session.bind(feeds, {})) + timing.time_ms(session.run)
