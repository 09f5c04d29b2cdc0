"""Times models in two ways that must agree: reading every output back, and queueing runs as replays and probes do."""

from dataclasses import dataclass

from rooflight.execution.worker import timing
from rooflight.execution.worker.session import SessionSpec, first_run, open_session
from rooflight.execution.worker.subgraph import SavedSubgraph
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.task import Job, Task

_MIN_CALLS = 5


@dataclass(frozen=True)
class LoopTimes:
    waited_ms: list[list[float]]  # for each session, the time of each call
    queued_ms: float | None  # the best time of one queued run


@dataclass(frozen=True)
class TimeLoops(Task[LoopTimes]):
    waited: list[SessionSpec]
    queued: SavedSubgraph | None
    target: Target
    seconds: float  # for each loop

    def run(self, job: Job) -> LoopTimes:
        job.report("Timing a loop that waits for its outputs")
        waited_ms = [self._waited_ms(spec) for spec in self.waited]
        if not self.queued:
            return LoopTimes(waited_ms, None)
        job.report("Timing queued runs")
        session = self.queued.open(self.target)
        return LoopTimes(waited_ms, timing.best_queued_ms(session.run, session.wait, self.seconds))

    def _waited_ms(self, spec: SessionSpec) -> list[float]:
        """Outputs cannot be on the host before the work is done, so this owes nothing to `Session.wait`."""
        session = open_session(spec.target, spec.model)
        first_run(session, spec)

        def run_and_read() -> None:
            session.run()
            session.outputs()

        return timing.repeat(run_and_read, _MIN_CALLS, self.seconds)
