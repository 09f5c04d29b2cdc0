"""How a pass tells its caller how far it is."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")
Progress = Callable[[float], None]  # It is called with the fraction that is done.
MAX_REPORTS = 50


def no_progress(done: float) -> None:
    """Stands in for a caller that does not show progress."""


def with_progress(items: Sequence[T], progress: Progress) -> Iterator[T]:
    """Yields the items, and reports progress as they are taken."""
    step = len(items) // MAX_REPORTS + 1
    for index, item in enumerate(items):
        if index % step == 0:
            progress(index / len(items))
        yield item
