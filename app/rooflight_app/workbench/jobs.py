"""Runs long work in background threads. A job belongs to the server, so it survives a page's reload."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from rooflight.api.types import Control
from rooflight.errors import Cancelled, RooflightError

MAX_FINISHED_JOBS = 64  # The results of older ones are dropped.
log = logging.getLogger(__name__)
_jobs: dict[str, "Job"] = {}
_lock = threading.Lock()


@dataclass
class Job:
    title: str
    stage: str = "Starting"
    done: float | None = None  # the fraction of the stage that is done
    result: Any = None
    error: RooflightError | Cancelled | None = None
    started: float = field(default_factory=time.monotonic)
    cancel: threading.Event = field(default_factory=threading.Event)
    ended: threading.Event = field(default_factory=threading.Event)

    @property
    def running(self) -> bool:
        return not self.ended.is_set()

    def update_progress(self, stage: str, done: float | None) -> None:
        self.stage, self.done = stage, done


def start(key: str, title: str, work: Callable[[Control], Any]) -> Job:
    """Starts a job, unless one is already running under this key. Returns whichever runs."""
    with _lock:
        if key in _jobs and _jobs[key].running:
            return _jobs[key]
        for old in [name for name, job in _jobs.items() if not job.running][:-MAX_FINISHED_JOBS]:
            del _jobs[old]
        _jobs.pop(key, None)
        job = _jobs[key] = Job(title)
    threading.Thread(target=_run, args=(job, work), daemon=True).start()
    return job


def find(key: str) -> Job | None:
    return _jobs.get(key)


def forget(key: str) -> None:
    with _lock:
        _jobs.pop(key, None)


def stop_all() -> None:
    """Cancels every job, and waits for each to stop its worker and remove its temporary files."""
    with _lock:
        running = list(_jobs.values())
    for job in running:
        job.cancel.set()
    for job in running:
        job.ended.wait(5)


def as_user_error(error: Exception) -> RooflightError:
    """Turns any failure into a message for the page. An unexpected one also logs its traceback in the terminal."""
    if isinstance(error, RooflightError):
        log.debug("Showing an error on the page", exc_info=error)
        return error
    log.error("Unexpected failure", exc_info=error)
    return RooflightError(
        "unexpected-failure",
        "Rooflight failed unexpectedly ({type}: {cause}). Please report it, with the traceback in the terminal.",
        type=type(error).__name__,
        cause=error,
    )


def _run(job: Job, work: Callable[[Control], Any]) -> None:
    try:
        job.result = work(Control(job.update_progress, job.cancel))
    except Cancelled as cancelled:
        job.error = cancelled
    except Exception as error:
        job.error = as_user_error(error)
    finally:
        job.ended.set()
