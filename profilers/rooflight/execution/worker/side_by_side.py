"""Times a few small models in turn, so that the machine's drift falls on all alike."""

import time
from dataclasses import dataclass
from functools import partial

from rooflight.execution.worker import timing
from rooflight.execution.worker.session import Session
from rooflight.execution.worker.subgraph import SavedSubgraph
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.task import Failure, Job, Task

_MIN_ROUNDS, _MAX_ROUNDS = 5, 200
_BATCH_MS, _MAX_BATCH = 1.0, 64


@dataclass(frozen=True)
class GroupTimes:
    """Each dict is keyed by the models' names. A model that does not start has a failure in place of times."""

    warm_ms: dict[str, list[float]]
    cold_ms: dict[str, list[float]]
    failures: dict[str, Failure]


@dataclass(frozen=True)
class TimeSideBySide(Task[list[GroupTimes]]):
    stage: str
    target: Target
    groups: list[dict[str, SavedSubgraph]]
    seconds: float  # for each group
    evictor: SavedSubgraph | None = None  # sweeps the caches; with it, each model is also timed cold

    def run(self, job: Job) -> list[GroupTimes]:
        job.report(self.stage)
        # Each session has threads of its own, which would go on spinning while the next one is timed.
        target = self.target.with_entries({"session.force_spinning_stop": "1"})
        evictor = self.evictor.open(target) if self.evictor else None
        return [self._time_group(target, group, evictor) for group in self.groups]

    def _time_group(self, target: Target, group: dict[str, SavedSubgraph], evictor: Session | None) -> GroupTimes:
        sessions: dict[str, Session] = {}
        failures = {}
        for name, saved in group.items():
            try:
                sessions[name] = saved.open(target)
            except Exception as error:
                failures[name] = Failure.of(error)
        batches = {name: partial(timing.batch_ms, each.run, each.wait) for name, each in sessions.items()}
        # All get batches of the same length, so that each bears the same share of a wait.
        slowest_ms = max((batch(1) for batch in batches.values()), default=1)
        runs = min(max(1, int(_BATCH_MS / slowest_ms)), _MAX_BATCH)
        times = GroupTimes({name: [] for name in sessions}, {name: [] for name in sessions}, failures)
        end = time.perf_counter() + self.seconds
        for done in range(_MAX_ROUNDS):
            if done >= _MIN_ROUNDS and time.perf_counter() > end:
                break
            for name in sorted(batches, reverse=done % 2 == 1):  # so that none always goes first
                if evictor:
                    timing.batch_ms(evictor.run, evictor.wait, 1)
                    times.cold_ms[name].append(batches[name](1))
                    batches[name](1)  # a cache takes a second pass to settle
                times.warm_ms[name].append(batches[name](runs) / runs)
        return times
