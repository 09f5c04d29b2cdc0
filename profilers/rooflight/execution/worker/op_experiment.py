"""Times single ops alone, beside a plain streaming kernel, with their data near and far."""

import statistics
import time
from dataclasses import dataclass
from functools import partial

import numpy as np

from rooflight.execution.worker import timing
from rooflight.execution.worker.session import Session
from rooflight.execution.worker.subgraph import SavedSubgraph
from rooflight.execution.worker.target import HOST, Target
from rooflight.execution.worker.task import Failure, Job, Task

_MIN_CALLS = 3
_QUEUED_BATCH = 8


@dataclass(frozen=True)
class OpModels:
    op: SavedSubgraph
    stream: SavedSubgraph  # a streaming kernel with the same reads and writes
    near: SavedSubgraph | None = None  # a slice of the op that fits a near cache
    unfused: SavedSubgraph | None = None  # the separate ops that it fuses
    try_one_thread: bool = False


@dataclass(frozen=True)
class Times:
    """Medians, in ms, each with the cost of its call."""

    warm_ms: float
    cold_ms: float


@dataclass(frozen=True)
class OpTimes:
    op: Times | None = None
    stream: Times | None = None
    near_ms: float | None = None
    near_output_bytes: int = 0
    one_thread_ms: float | None = None
    unfused_ms: float | None = None
    failure: Failure | None = None


@dataclass(frozen=True)
class TimeOps(Task[tuple[Times, list[OpTimes]]]):
    """Gives the times of a call that does nothing, and those of as many ops as fit in `budget_s`, in order."""

    target: Target
    one_thread_target: Target
    ops: list[OpModels]
    trivial: SavedSubgraph
    evictor: SavedSubgraph  # sweeps the caches
    seconds: float  # for each warm timing
    cold_calls: int
    budget_s: float

    def run(self, job: Job) -> tuple[Times, list[OpTimes]]:
        deadline = time.monotonic() + self.budget_s
        # Other sessions are open only one at a time. This one stays, so its threads must not spin beside theirs.
        evictor = self.evictor.open(self.target.with_entries({"session.force_spinning_stop": "1"}))
        call = self._time(self.trivial, evictor)
        results = []
        for index, models in enumerate(self.ops):
            if time.monotonic() > deadline:
                break
            job.report("Timing ops alone, to settle their verdicts", index / len(self.ops))
            try:
                results.append(self._time_op(models, evictor))
            except Exception as error:
                results.append(OpTimes(failure=Failure.of(error)))
        return call, results

    def _time_op(self, models: OpModels, evictor: Session) -> OpTimes:
        op, stream = self._time(models.op, evictor), self._time(models.stream, evictor)
        near_ms, near_output_bytes = self._try_warm(models.near, self.target)
        one_thread_ms, _ = self._try_warm(models.op if models.try_one_thread else None, self.one_thread_target)
        unfused_ms, _ = self._try_warm(models.unfused, self.target)
        return OpTimes(op, stream, near_ms, near_output_bytes, one_thread_ms, unfused_ms)

    def _time(self, model: SavedSubgraph, evictor: Session) -> Times:
        session = model.open(self.target)
        warm_ms, cold_ms = self._warm_ms(session), []
        for _ in range(self.cold_calls if warm_ms < self.seconds * 1000 else 1):
            timing.batch_ms(evictor.run, evictor.wait, 1)
            cold_ms.append(timing.batch_ms(session.run, session.wait, 1))
        return Times(warm_ms, statistics.median(cold_ms))

    def _try_warm(self, model: SavedSubgraph | None, target: Target) -> tuple[float | None, int]:
        """Gives a variant's time and the bytes of its outputs. One that the runtime refuses is simply not known."""
        if model is None:
            return None, 0
        try:
            session = model.open(target)
        except Exception:
            return None, 0
        warm_ms = self._warm_ms(session)
        return warm_ms, sum(value.nbytes for value in session.outputs().values() if isinstance(value, np.ndarray))

    def _warm_ms(self, session: Session) -> float:
        count = 1 if self.target.memory == HOST else _QUEUED_BATCH
        batch = partial(timing.batch_ms, session.run, session.wait, count)
        slow = batch() > self.seconds * 1000  # this call also lets the cache settle
        return statistics.median(timing.repeat(batch, 1 if slow else _MIN_CALLS, self.seconds)) / count
