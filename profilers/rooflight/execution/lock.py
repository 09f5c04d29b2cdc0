"""One measurement at a time on a machine: two would slow each other and both be wrong."""

import math
import os
import platform
import secrets
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import filelock
import psutil

from rooflight import limits
from rooflight.execution.control import Control
from rooflight.execution.failures import LimitReached
from rooflight.store.home import cannot_write, home
from rooflight.store.owner import owner_pid, owner_tag

_NAME = "rooflight-measuring"
_POLL_S = 0.2


@dataclass(frozen=True)
class _Holder:
    description: str = "a process that cannot be seen from here"
    is_suspended: bool = False


@contextmanager
def exclusive(control: Control, timeout_s: float | None = None) -> Iterator[None]:
    """Holds the machine's measuring lock. While it waits, it reports which process has it.

    A thread that holds the lock may take it again.

    Args:
        control: Hears of the wait, and can cancel it.
        timeout_s: The longest wait. Without it, only the wait for a suspended process is limited.

    Raises:
        LimitReached: The lock was not free in time.
    """
    folder = Path(tempfile.gettempdir())
    try:
        _acquire(folder, control, timeout_s)
    except OSError:  # The file is another user's. This user's own runs can still take turns.
        folder = home()
        try:
            _acquire(folder, control, timeout_s)
        except OSError as error:
            raise cannot_write(folder, error) from error
    lock = _lock(folder)
    try:
        if lock.lock_counter == 1:
            _mark_as_holder(folder)
        yield
    finally:
        if lock.lock_counter == 1:
            _remove_marks(folder)
        lock.release()


def lock_identity() -> str:
    """Returns text that is the same in all processes that share this lock, and different on every other machine."""
    path = Path(tempfile.gettempdir(), f"{_NAME}.id")
    with suppress(OSError):
        with filelock.FileLock(f"{path}.lock", mode=0o666):
            if not path.exists():
                path.write_text(secrets.token_hex(16), encoding="ascii")
                path.chmod(0o644)
        return path.read_text(encoding="ascii", errors="replace")
    return platform.node()


@cache
def _lock(folder: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(folder / f"{_NAME}.lock", mode=0o666)


def _acquire(folder: Path, control: Control, timeout_s: float | None) -> None:
    began = last_seen_running = time.monotonic()
    while True:
        with suppress(filelock.Timeout):
            _lock(folder).acquire(timeout=_POLL_S)
            return
        holder, now = _find_holder(folder), time.monotonic()
        control.report_waiting(f"Waiting for another measurement on this machine to finish: {holder.description}")
        if not holder.is_suspended:
            last_seen_running = now
        if now - began > (timeout_s or math.inf) or (not timeout_s and now - last_seen_running > limits.TIME_S):
            raise LimitReached(
                "machine-in-use",
                "Gave up after waiting {seconds} s for another measurement on this machine: {holder}. "
                "Let it finish or end it, or raise {--timeout}.",
                seconds=f"{timeout_s or limits.TIME_S:g}",
                holder=holder.description,
            )


def _mark_as_holder(folder: Path) -> None:
    """Leaves an empty file whose name says who holds the lock. On Windows, the locked file itself cannot be read."""
    _remove_marks(folder)
    with suppress(OSError):  # On a full disk, the holder goes unnamed.
        (folder / f"{_NAME}-{owner_tag()}holder").touch(exist_ok=False)


def _remove_marks(folder: Path) -> None:
    for mark in folder.glob(f"{_NAME}-*-holder"):
        with suppress(OSError):  # Another user's process was killed, and only that user may remove its mark.
            mark.unlink()


def _find_holder(folder: Path) -> _Holder:
    for pid in filter(None, map(owner_pid, folder.glob(f"{_NAME}-*-holder"))):
        if pid == os.getpid():
            return _Holder("another job of this process")
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            description = f"process {pid} ({process.name()}, of user {process.username()})"
            if process.status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP):
                return _Holder(f"{description}, which is suspended", is_suspended=True)
            return _Holder(description)
    return _Holder()
