"""Holds a machine's measuring lock for a transfer, so that nothing is measured there while files pass through.

The sender calls these functions on each machine. It must renew its turn, so one that dies frees the machine.
"""

import threading
import time
from contextlib import nullcontext, suppress
from pathlib import Path

from rooflight.errors import Cancelled, RooflightError
from rooflight.execution.control import Control
from rooflight.execution.lock import exclusive
from rooflight.store.home import scratch

LEASE_S = 30.0
_WAIT_S = 0.5
_turns: dict[str, "_Turn"] = {}


class _Turn(threading.Thread):
    """The lock belongs to the thread that takes it, so a turn is a thread."""

    def __init__(self, token: str, takes_lock: bool) -> None:
        super().__init__(daemon=True)
        self._token, self._takes_lock = token, takes_lock
        self.renewed = time.monotonic()
        self.outcome: Path | RooflightError | None = None  # its folder, once it has begun
        self.has_outcome, self.ended = threading.Event(), threading.Event()

    def run(self) -> None:
        lock = exclusive(Control(self._check_lease, self.ended)) if self._takes_lock else nullcontext()
        try:
            with suppress(Cancelled), lock, scratch() as self.outcome:
                self.has_outcome.set()
                while not self.ended.wait(1):
                    self._check_lease()
        except RooflightError as error:
            self.outcome = error
            self.has_outcome.set()
            self.ended.wait(LEASE_S)  # so that the sender hears of it
        finally:
            del _turns[self._token]

    def _check_lease(self, *_: object) -> None:
        if time.monotonic() - self.renewed > LEASE_S:
            raise Cancelled


def take(token: str, takes_lock: bool) -> bool:
    """Asks for the turn, and says whether it has begun. Of the members on one machine, only one takes its lock."""
    if (turn := _turns.get(token)) is None:
        turn = _turns[token] = _Turn(token, takes_lock)
        turn.start()
    turn.has_outcome.wait(_WAIT_S)
    if isinstance(turn.outcome, RooflightError):
        raise turn.outcome
    return turn.outcome is not None


def renew(token: str) -> None:
    if turn := _turns.get(token):
        turn.renewed = time.monotonic()


def end(token: str) -> None:
    if turn := _turns.get(token):
        turn.ended.set()
        turn.join()


def folder_of(token: str) -> Path:
    """Returns where the turn's pieces gather. What is still there when it ends is deleted."""
    turn = _turns.get(token)
    if turn is None or not isinstance(turn.outcome, Path):
        template = "The transfer stalled for over {seconds} s, and was given up. Check the network, and try again."
        raise RooflightError("lab-transfer-stalled", template, seconds=f"{LEASE_S:g}")
    return turn.outcome
