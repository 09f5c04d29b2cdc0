"""Reports a trial's progress with its best result so far, and interrupts it when its time is up."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from rooflight import units
from rooflight.errors import Cancelled
from rooflight.execution.control import Control


class OutOfTime(Cancelled):
    """The time budget is spent. It interrupts the work just as Cancel does."""


@dataclass
class Progress:
    """The part of a trial's control that changes while it runs."""

    user: Control
    deadline: float = math.inf  # in `time.monotonic()`
    obeys_cancel: bool = True  # It stops doing so after a Cancel, to check and write the best result so far.
    _results: dict[str, tuple[float, float]] = field(default_factory=dict)  # each provider's speed-up and error

    def control(self) -> Control:
        return _TrialControl(self._report, on_wait=self.user.on_wait, progress=self)

    def note_result(self, provider: str, speedup: float, error: float) -> None:
        self._results[provider] = speedup, error

    @contextmanager
    def without_deadline(self) -> Iterator[None]:
        """Lets work finish that would make all the time before it a waste if it did not."""
        deadline, self.deadline = self.deadline, math.inf
        try:
            yield
        finally:
            self.deadline = deadline

    def _report(self, stage: str, done: float | None) -> None:
        speedup, error = max(self._results.values(), default=(1, 0))
        best = f"Best so far {speedup:.2f}×, error {units.number(error, 2)} · " if speedup > 1 else ""
        if self.user.listener:
            self.user.listener(f"{best}{self.user.prefix}{stage}", done)


@dataclass(frozen=True)
class _TrialControl(Control):
    progress: Progress = field(kw_only=True)

    def check(self) -> None:
        if self.progress.obeys_cancel:
            self.progress.user.check()
        if time.monotonic() > self.progress.deadline:
            raise OutOfTime
