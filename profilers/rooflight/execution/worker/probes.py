"""Times the probes that show a device's ceilings."""

from dataclasses import dataclass

from rooflight.execution.worker import timing
from rooflight.execution.worker.subgraph import SavedSubgraph
from rooflight.execution.worker.target import HOST, Target
from rooflight.execution.worker.task import Failure, Job, Task


@dataclass(frozen=True)
class ProbeRun:
    model: SavedSubgraph
    target: Target
    seconds: float


@dataclass(frozen=True)
class ProbeTime:
    best_ms: float | None = None
    failure: Failure | None = None


@dataclass(frozen=True)
class TimeProbes(Task[list[ProbeTime]]):
    """Finds the best time of each probe. One that fails has no time, and the rest go on."""

    probes: list[ProbeRun]

    def run(self, job: Job) -> list[ProbeTime]:
        times = []
        for index, probe in enumerate(self.probes):
            job.report("Measuring this machine's ceilings (once)", index / len(self.probes))
            try:
                times.append(ProbeTime(_best_ms(probe)))
            except Exception as error:
                times.append(ProbeTime(failure=Failure.of(error)))
        return times


def _best_ms(probe: ProbeRun) -> float:
    """The session is freed on return, so that its thread pool stops before the next probe."""
    session = probe.model.open(probe.target)
    if probe.target.memory == HOST:
        return min(timing.repeat(session.run, 3, probe.seconds))
    return timing.best_queued_ms(session.run, session.wait, probe.seconds)
