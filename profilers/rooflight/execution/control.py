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
    """Passes progress to a front end, and a request to cancel from it.

    `listener` is called with each stage's name and the fraction of it that is done, or None if that is unknown.
    """

    listener: Listener | None = None
    cancel: threading.Event = field(default_factory=threading.Event)
    prefix: str = ""  # put before every stage's name
    on_wait: Callable[[str], None] | None = None  # also called while waiting for the measuring lock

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
        """Returns the control for one step of a longer task. The step's name is put before each stage's."""
        return replace(self, prefix=f"{self.prefix}{step}: ")
