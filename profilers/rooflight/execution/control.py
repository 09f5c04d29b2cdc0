"""How a caller watches and stops long work."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from rooflight.errors import Cancelled

logger = logging.getLogger(__name__)

Listener = Callable[[str, float | None], None]


@dataclass(frozen=True)
class Control:
    """`listener` hears each stage's name and how much of that stage is done (0 to 1, or None if unknown)."""

    listener: Listener | None = None
    cancel: threading.Event = field(default_factory=threading.Event)
    prefix: str = ""  # the steps that lead every stage's name
    on_wait: Callable[[str], None] | None = None  # also hears the stages in which the work waits for another's

    def report_waiting(self, stage: str) -> None:
        self.report(stage)
        if self.on_wait:
            self.on_wait(stage)

    def report(self, stage: str, done: float | None = None) -> None:
        self.check()
        if not done:
            logger.debug("%s%s", self.prefix, stage)
        if self.listener:
            self.listener(self.prefix + stage, done)

    def check(self) -> None:
        if self.cancel.is_set():
            raise Cancelled

    def within(self, step: str) -> "Control":
        """The same control for one step of a longer task, whose name then leads every stage."""
        return replace(self, prefix=f"{self.prefix}{step}: ")
