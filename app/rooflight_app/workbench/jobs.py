"""Runs long work in background threads. A job belongs to the server, so it survives a page's reload."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rooflight.api.types import Control
from rooflight.errors import Cancelled, RooflightError

MAX_FINISHED_JOBS = 64  # The results of older ones are dropped.
log = logging.getLogger(__name__)
_jobs: dict[str, "Job"] = {}
_lock = threading.Lock()


class Link(NamedTuple):
    """A page with the query that makes it show something."""

    label: str
    page: str
    query: dict[str, Any]


# Work that stores results one after another. After each, it yields the links to all that is worth opening so far.
Steps = Callable[[Control], Iterator[list[Link]]]


@dataclass(eq=False)
class Job:
    key: str
    title: str
    browser: str = ""  # the one that started it
    origin: Link | None = None  # the page on which it was started
    links: list[Link] = field(default_factory=list)  # to what it has stored
    seen: bool = False  # whether its ending has been shown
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

    def take_steps(self, steps: Steps, control: Control) -> None:
        """Keeps the links after each step, so that a later failure or cancellation loses nothing."""
        for links in steps(control):
            self.links = links


def start(job: Job, work: Callable[[Control], Any]) -> Job:
    """Starts a job, unless one is already running under its key. Returns whichever runs."""
    key = job.key
    with _lock:
        if key in _jobs and _jobs[key].running:
            return _jobs[key]
        for old in [name for name, each in _jobs.items() if not each.running][:-MAX_FINISHED_JOBS]:
            del _jobs[old]
        _jobs.pop(key, None)
        _jobs[key] = job
    threading.Thread(target=_run, args=(job, work), daemon=True).start()
    return job


def find(key: str) -> Job | None:
    return _jobs.get(key)


def all_jobs() -> list[Job]:
    """Returns the jobs that are running or have ended, oldest first."""
    with _lock:
        return list(_jobs.values())


def forget(key: str) -> None:
    with _lock:
        _jobs.pop(key, None)


def stop_all() -> None:
    """Cancels every job, and waits for each to stop its worker and remove its temporary files."""
    running = all_jobs()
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
