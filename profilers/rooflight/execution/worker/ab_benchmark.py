"""One side of an A/B benchmark. The sides take turns, so that each meets the same drift and only one runs at a time."""

import statistics
import time
from dataclasses import dataclass
from pathlib import Path

from rooflight.execution.worker import timing
from rooflight.execution.worker.calls import Caller
from rooflight.execution.worker.session import SessionSpec, load_and_run
from rooflight.execution.worker.task import Job, Task

_TURN_S, _WARM_UP_S, _POLL_S = 0.06, 0.02, 0.004
_PACED_POLL_S = 0.1  # A waiting side that woke more often would keep the cores from idling in the other's pauses.
_SLOW_RUN_MS = 250  # a run this long is a whole turn, and needs no warm-up


@dataclass(frozen=True)
class TakeTurns(Task[list[float]]):
    """Gives the median latency, in ms, of each of this side's turns."""

    session: SessionSpec
    side: int
    order: list[int]  # the side that has each turn
    turn_dir: Path  # shared by all the sides; a file in it says that a step is done

    def run(self, job: Job) -> list[float]:
        session = load_and_run(job, self.session)
        if timing.time_ms(session.run) < 2 * _SLOW_RUN_MS:
            timing.repeat(session.run, 1, 0.05)
        caller = Caller(session, self.session)
        timing.let_threads_rest()
        (self.turn_dir / f"ready {self.side}").touch()
        medians_ms = []
        for turn, side in enumerate(self.order):
            if side == self.side:
                self._wait_for([f"turn {turn - 1}"] if turn else [f"ready {each}" for each in self.order])
                job.report("Timing, interleaved", turn / len(self.order))
                warm_up_ms = caller.repeat(1, _WARM_UP_S)  # these refill the caches
                is_whole_turn = warm_up_ms[-1] > _SLOW_RUN_MS and not self.session.interval_ms
                times_ms = warm_up_ms if is_whole_turn else caller.repeat(2, _TURN_S)
                medians_ms.append(statistics.median(times_ms))
                timing.let_threads_rest()
                (self.turn_dir / f"turn {turn}").touch()
        self._wait_for([f"turn {len(self.order) - 1}"])  # exiting earlier would disturb the last turn
        return medians_ms

    def _wait_for(self, steps: list[str]) -> None:
        while not all((self.turn_dir / step).exists() for step in steps):
            time.sleep(_PACED_POLL_S if self.session.interval_ms else _POLL_S)
