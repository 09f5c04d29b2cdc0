"""One measurement at a time on a machine: two would slow each other and both be wrong."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import filelock

from rooflight.execution.control import Control
from rooflight.store.home import home


@contextmanager
def exclusive(control: Control) -> Iterator[None]:
    """Waits for its turn, and says so. A thread that has the turn may ask again."""
    lock = _lock(Path(tempfile.gettempdir()))
    try:
        _acquire(lock, control)
    except OSError:  # another user's file that we may not open: take turns with our own runs at least
        lock = _lock(home())
        _acquire(lock, control)
    try:
        yield
    finally:
        lock.release()


@cache
def _lock(folder: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(folder / "rooflight-measuring.lock", mode=0o666)


def _acquire(lock: filelock.BaseFileLock, control: Control) -> None:
    while True:
        with suppress(filelock.Timeout):
            lock.acquire(timeout=0.2)
            return
        control.report_waiting("Waiting for another measurement on this machine to finish")
