"""Times ops one by one, with their data resident on the device."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from rooflight.execution.worker import codec, timing
from rooflight.execution.worker.session import Session
from rooflight.execution.worker.subgraph import SavedSubgraph
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.task import Failure, Job, Task

RESULTS = "results.jsonl"  # a ReplayResult for each op as it ends, so that a crash loses only the op that caused it
_SAMPLING_S = 0.12
_CLEAR_OF_FLOOR = 10  # an op that takes so many times the cost of a call needs no copies of itself
_MIN_DRAM_GBPS = 10  # an op that is slower than this, with its data in a cache, owes nothing to that cache
_LAUNCH_SHARE = 0.8  # of the slope, from which the slope is the host's
_MAX_LAUNCH_MS = 0.1  # for one op; a call that takes longer than this is waiting for the device


@dataclass(frozen=True)
class Copies:
    """So many copies of an op in one graph."""

    count: int
    model: SavedSubgraph


@dataclass(frozen=True)
class ReplayedOp:
    single: SavedSubgraph
    few: Copies | None = None  # for a small op, to share the cost of a call
    rotating: Copies | None = None  # on a device, each with buffers of its own, which together overflow its cache
    nbytes: int = 0  # of its operands


@dataclass(frozen=True)
class ReplayResult:
    samples_ms: tuple[float, ...] = ()
    floor_ms: float = 0  # what a trivial op takes when it is timed in the same way
    failure: Failure | None = None
    launch_bound: bool = False  # the host takes longer to launch it than the device to run it


@dataclass(frozen=True)
class Replay(Task[None]):
    """Goes through `ops` from `first` until the time is spent, or until a failure has broken the device."""

    target: Target
    trivial: SavedSubgraph
    trivial_copies: Copies
    ops: list[ReplayedOp]
    first: int
    seconds: float
    launches_each_op: bool  # the host queues the ops one by one, and does not wait for them

    def run(self, job: Job) -> None:
        deadline = time.monotonic() + self.seconds
        job.report("Replaying each op", self.first / len(self.ops))
        call_ms = statistics.median(self._time(Copies(1, self.trivial)).samples_ms)
        node_ms = statistics.median(self._time(self.trivial_copies).samples_ms)
        with (job.folder / RESULTS).open("w", encoding="utf-8") as file:
            for index in range(self.first, len(self.ops)):
                if time.monotonic() > deadline:
                    break
                job.report("Replaying each op", index / len(self.ops))
                try:
                    result = self._replay(self.ops[index], call_ms, node_ms)
                except Exception as error:
                    result = ReplayResult(failure=Failure.of(error))
                print(codec.encode(result), file=file, flush=True)
                if result.failure and not self._device_works():
                    break

    def _replay(self, op: ReplayedOp, call_ms: float, node_ms: float) -> ReplayResult:
        """Times the op alone, and then as more copies for as long as the time may be the host's or the cache's."""

        def more_copies(count: int, result: ReplayResult) -> Copies | None:
            time_ms = statistics.median(result.samples_ms)
            if op.rotating and count < op.rotating.count and op.nbytes > _MIN_DRAM_GBPS * 1e6 * time_ms:
                return op.rotating
            if result.launch_bound or (count == 1 and time_ms < _CLEAR_OF_FLOOR * call_ms):
                return next((each for each in (op.few, op.rotating) if each and each.count > count), None)
            return None

        copies = Copies(1, op.single)
        while True:
            result = self._time(copies, is_in_vain=partial(more_copies, copies.count))
            if not (more := more_copies(copies.count, result)):
                return replace(result, floor_ms=max(call_ms / copies.count, node_ms) if copies.count > 1 else call_ms)
            copies = more

    def _time(self, copies: Copies, is_in_vain: Callable[[ReplayResult], object] | None = None) -> ReplayResult:
        """Gives the time of one copy. It stops after a first look if that shows the timing to be in vain."""
        session = copies.model.open(self.target)

        def sample(seconds: float) -> ReplayResult:
            samples_ms = tuple(slope / copies.count for slope in timing.slopes_ms(session.run, session.wait, seconds))
            time_ms = statistics.median(samples_ms)
            may_be_the_host = self.launches_each_op and time_ms < _MAX_LAUNCH_MS
            launch_bound = may_be_the_host and _launch_ms(session) / copies.count > _LAUNCH_SHARE * time_ms
            return ReplayResult(samples_ms, launch_bound=launch_bound)

        first_look = sample(0)
        is_long_enough = len(first_look.samples_ms) * copies.count * min(first_look.samples_ms) > 1000 * _SAMPLING_S
        return first_look if is_long_enough or (is_in_vain and is_in_vain(first_look)) else sample(_SAMPLING_S)

    def _device_works(self) -> bool:
        try:
            self.trivial.open(self.target)
        except Exception:
            return False
        return True


def _launch_ms(session: Session) -> float:
    """Gives the host's time to queue one run. The queue is nearly empty, as a full one would make the host wait."""
    times_ms = []
    for _ in range(5):
        session.run()
        times_ms.append(timing.time_ms(session.run))
        session.wait()
    return min(times_ms)
