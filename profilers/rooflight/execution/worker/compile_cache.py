"""One start of a model with its provider's compile cache turned on."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from rooflight.execution.worker.outputs import save_outputs
from rooflight.execution.worker.session import SessionSpec, first_run, open_session
from rooflight.execution.worker.task import Job, Task


@dataclass(frozen=True)
class Start:
    compile_ms: float
    first_run_ms: float
    outputs: list[Path]  # a file for each run


@dataclass(frozen=True)
class StartWithCache(Task[Start]):
    stage: str
    session: SessionSpec
    cache_dir: Path
    runs: int

    def run(self, job: Job) -> Start:
        job.report(self.stage)
        os.chdir(self.cache_dir)  # CANN keeps its cache in the working folder
        began = time.perf_counter()
        session = open_session(self.session.target, self.session.model)
        open_ms = (time.perf_counter() - began) * 1000
        first_run_ms = first_run(session, self.session)
        return Start(getattr(session, "compile_ms", open_ms), first_run_ms, save_outputs(job, session, self.runs))
