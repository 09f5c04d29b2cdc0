"""Measures a session's memory as it starts."""

from dataclasses import dataclass

from rooflight.execution.worker.memory import peak_memory_bytes, resident_bytes
from rooflight.execution.worker.session import Session, SessionSpec, first_run, open_session
from rooflight.execution.worker.task import Job, Task


@dataclass(frozen=True)
class FirstRun:
    time_ms: float
    bytes_before: int  # the process's resident memory
    bytes_after: int


def measure_first_run(job: Job, session: Session, spec: SessionSpec) -> FirstRun:
    job.report("Running the model")
    bytes_before = resident_bytes()
    time_ms = first_run(session, spec)
    return FirstRun(time_ms, bytes_before, resident_bytes())


@dataclass(frozen=True)
class MeasureMemory(Task[tuple[FirstRun, int]]):
    """Loads and runs a model as a user's script would, and gives its first run and its peak memory in bytes."""

    session: SessionSpec

    def run(self, job: Job) -> tuple[FirstRun, int]:
        job.report("Measuring memory (once)")
        session = open_session(self.session.target, self.session.model)
        first = measure_first_run(job, session, self.session)
        session.run()  # ONNX Runtime plans its memory in the first run, and allocates by that plan in the second.
        return first, peak_memory_bytes()
