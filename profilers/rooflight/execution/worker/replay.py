"""Times ops one by one, with their data resident on the device."""

import statistics
import time
from dataclasses import dataclass

from rooflight.execution.worker import codec, timing
from rooflight.execution.worker.subgraph import SavedSubgraph
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.task import Failure, Job, Task

RESULTS = "results.jsonl"  # a ReplayResult for each op as it ends, so that a crash loses only the op that caused it
COPIES = 16
_SAMPLING_S = 0.12
_CLEAR_OF_FLOOR = 10  # an op that takes so many times the cost of a call needs no copies of itself


@dataclass(frozen=True)
class ReplayedOp:
    single: SavedSubgraph
    repeated: SavedSubgraph | None = None  # for a small op: `COPIES` of it in one graph, to share the cost of a call


@dataclass(frozen=True)
class ReplayResult:
    samples_ms: tuple[float, ...] = ()
    floor_ms: float = 0  # what a trivial op takes when it is timed in the same way
    failure: Failure | None = None


@dataclass(frozen=True)
class Replay(Task[None]):
    """Goes through `ops` from `first` until the time is spent, or until a failure has broken the device."""

    target: Target
    trivial: SavedSubgraph
    trivial_repeated: SavedSubgraph
    ops: list[ReplayedOp]
    first: int
    seconds: float

    def run(self, job: Job) -> None:
        deadline = time.monotonic() + self.seconds
        job.report("Replaying each op", self.first / len(self.ops))
        floor_ms = statistics.median(self._samples_ms(self.trivial))
        repeated_floor_ms = statistics.median(self._samples_ms(self.trivial_repeated, COPIES))
        with (job.folder / RESULTS).open("w", encoding="utf-8") as file:
            for index in range(self.first, len(self.ops)):
                if time.monotonic() > deadline:
                    break
                job.report("Replaying each op", index / len(self.ops))
                try:
                    result = self._replay(self.ops[index], floor_ms, repeated_floor_ms)
                except Exception as error:
                    result = ReplayResult(failure=Failure.of(error))
                print(codec.encode(result), file=file, flush=True)
                if result.failure and not self._device_works():
                    break

    def _replay(self, op: ReplayedOp, floor_ms: float, repeated_floor_ms: float) -> ReplayResult:
        needs_copies_ms = _CLEAR_OF_FLOOR * floor_ms if op.repeated else 0
        samples_ms = self._samples_ms(op.single, stop_early_under_ms=needs_copies_ms)
        if op.repeated and statistics.median(samples_ms) < needs_copies_ms:
            return ReplayResult(self._samples_ms(op.repeated, COPIES), repeated_floor_ms)
        return ReplayResult(samples_ms, floor_ms)

    def _samples_ms(self, saved: SavedSubgraph, copies: int = 1, stop_early_under_ms: float = 0) -> tuple[float, ...]:
        session = saved.open(self.target)
        if stop_early_under_ms:
            first_look_ms = timing.slopes_ms(session.run, session.wait, 0)
            if statistics.median(first_look_ms) < stop_early_under_ms:
                return tuple(first_look_ms)
        return tuple(slope_ms / copies for slope_ms in timing.slopes_ms(session.run, session.wait, _SAMPLING_S))

    def _device_works(self) -> bool:
        try:
            self.trivial.open(self.target)
        except Exception:
            return False
        return True
