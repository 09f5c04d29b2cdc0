"""One start of a model with its provider's compile cache turned on."""

import os
from pathlib import Path

from rooflight.execution.worker import timing
from rooflight.execution.worker.job import Job, Json
from rooflight.execution.worker.session import Session, open_session, start
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.values import save_values


def start_once(job: Job) -> Json:
    """Saves the outputs of one run for each file in `save_to`."""
    work = job.request["work"]
    job.report(job.request["stage"])
    os.chdir(job.request["cache"])  # CANN keeps its cache in the working folder
    opened: list[Session] = []
    open_ms = timing.time_ms(lambda: opened.append(open_session(Target(**work["target"]), Path(work["model"]))))
    session = opened[0]
    first_run_ms = timing.time_ms(lambda: start(session, work))
    for index, path in enumerate(job.request["save_to"]):
        if index:
            session.run()
        save_values(Path(path), session.outputs())
    return {"compile_ms": getattr(session, "compile_ms", open_ms), "first_run_ms": first_run_ms}
