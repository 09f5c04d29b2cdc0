"""Long work in background threads. A job belongs to the server, not to a page, so it survives a reload."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from rooflight.errors import RooflightError
from rooflight.execution.control import Control

_KEPT = 64  # finished jobs whose results can still be fetched
_jobs: dict[str, "Job"] = {}
_lock = threading.Lock()


@dataclass
class Job:
    title: str
    stage: str = "Starting"
    done: float | None = None  # how much of the stage
    result: Any = None
    error: RooflightError | None = None
    started: float = field(default_factory=time.monotonic)
    cancel: threading.Event = field(default_factory=threading.Event)
    ended: threading.Event = field(default_factory=threading.Event)

    @property
    def running(self) -> bool:
        return not self.ended.is_set()

    def hear(self, stage: str, done: float | None) -> None:
        self.stage, self.done = stage, done


def start(key: str, title: str, work: Callable[[Control], Any]) -> Job:
    """The job that is running under this key, or else a new one."""
    with _lock:
        if key in _jobs and _jobs[key].running:
            return _jobs[key]
        for old in [name for name, job in _jobs.items() if not job.running][:-_KEPT]:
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
    """Lets each job end its worker and sweep up."""
    with _lock:
        running = list(_jobs.values())
    for job in running:
        job.cancel.set()
    for job in running:
        job.ended.wait(5)


def explained(error: Exception) -> RooflightError:
    """Any failure as a message for the page. One that nobody foresaw also leaves its traceback in the terminal."""
    if isinstance(error, RooflightError):
        return error
    logging.getLogger(__name__).error("Unexpected failure", exc_info=error)
    return RooflightError(
        f"Rooflight failed unexpectedly ({type(error).__name__}: {error}). "
        "Please report it, with the traceback in the terminal."
    )


def _run(job: Job, work: Callable[[Control], Any]) -> None:
    try:
        job.result = work(Control(job.hear, job.cancel))
    except Exception as error:
        job.error = explained(error)
    finally:
        job.ended.set()
