"""Walks the grid, skips what cannot win, and measures the leaders again."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from rooflight.errors import RooflightError
from rooflight.execution.worker.concurrent_calls import Window
from rooflight.experiments.throughput.grid import Axes, Layout, batch_ladder
from rooflight.experiments.throughput.results import CLOSE, Unmeasured, best_of
from rooflight.limits import MIN_CALLS_FOR_P99
from rooflight.records.diagnostics import Diagnostic, diagnostic
from rooflight.records.serving import LoadCell, Setting

FIRST_LOOK = Window(1.0, MIN_CALLS_FOR_P99, 6.0)
SECOND_LOOK = Window(4.0, MIN_CALLS_FOR_P99, 15.0)
PROVING_A_LIMIT = Window(4.0, MIN_CALLS_FOR_P99, 60.0)
MAX_SECOND_LOOKS = 4
_MIN_GAIN, _STEPS_WITHOUT_GAIN = 0.03, 2
_BOUND_SLACK = 0.1  # for the noise in a single caller's rate
_ENDS_THE_SEARCH = ("time-limit", "disk-full", "option-is-searched")

_OVER_LIMIT = diagnostic("over-the-limit", "a smaller batch, or a single caller, is already over the limit")
_NO_GAIN = diagnostic("batch-stopped-gaining", "larger batches had stopped gaining")
_BOUNDED = diagnostic("cannot-beat-the-best", "callers that did not slow each other at all would still lose")
_AFTER_FAILURE = diagnostic("smaller-batch-failed", "a smaller batch failed")


class Search:
    """Holds what has been measured so far, which is still of use if the search is cut short."""

    def __init__(
        self, measure: Callable[[Setting, Window], LoadCell], axes: Axes, max_p99_ms: float | None, runs: int | None
    ) -> None:
        self._measure, self._axes, self._max_p99_ms, self._runs = measure, axes, max_p99_ms, runs
        self.cells: dict[Setting, LoadCell] = {}
        self.skipped: list[Unmeasured] = []
        self.failed: list[Unmeasured] = []

    def walk(self, dtype: str, layouts: Iterable[Layout], batches: Sequence[int]) -> None:
        """Raises the batch of each layout in turn. All of `batches` are taken; without any, the search chooses."""
        for layout in layouts:
            ladder: list[Setting] = []
            for batch in sorted(set(batches)) or self._own_batches(dtype):
                setting = Setting(dtype, batch, *layout)
                why = (None if batches else self._against_larger_batch(ladder)) or self._against_more_callers(setting)
                if why:
                    self.skipped.append(Unmeasured(setting, why))
                else:
                    self._try(setting, Window(0, self._runs, math.inf) if self._runs else FIRST_LOOK)
                ladder.append(setting)

    def look_again(self) -> None:
        """The best of many short measurements is partly luck, and one slow call can spoil a short one's p99."""
        window = SECOND_LOOK if self._max_p99_ms is None else PROVING_A_LIMIT
        tried: set[Setting] = set()
        while not self._runs and len(tried) < MAX_SECOND_LOOKS:
            setting = next((cell.setting for cell in self._contenders() if cell.setting not in tried), None)
            if setting is None:
                return
            tried.add(setting)
            self._try(setting, window)

    def _try(self, setting: Setting, window: Window) -> None:
        try:
            self.cells[setting] = self._measure(setting, window)
        except RooflightError as error:
            if error.code in _ENDS_THE_SEARCH:
                raise
            self.cells.pop(setting, None)
            self.failed.append(Unmeasured(setting, error.diagnostic))

    def _own_batches(self, dtype: str) -> Iterator[int]:
        """The steps depend on the dtype's first cell, which is measured while this waits."""
        yield 1
        first = next((cell for cell in self.cells.values() if cell.setting.dtype == dtype), None)
        yield from batch_ladder(first.p50_ms if first else math.inf)[1:]

    def _against_larger_batch(self, smaller: Sequence[Setting]) -> Diagnostic | None:
        if any(each.setting in smaller for each in self.failed):
            return _AFTER_FAILURE
        cells = [self.cells[setting] for setting in smaller if setting in self.cells]
        if any(map(self._is_mostly_over, cells)):
            return _OVER_LIMIT
        rates = [cell.items_per_s for cell in cells]
        earlier, latest = rates[:-_STEPS_WITHOUT_GAIN], rates[-_STEPS_WITHOUT_GAIN:]
        return _NO_GAIN if earlier and max(latest) < max(earlier) * (1 + _MIN_GAIN) else None

    def _against_more_callers(self, setting: Setting) -> Diagnostic | None:
        """A caller among others is no faster than it is alone."""
        if setting.concurrency == 1 or self._axes.concurrency:
            return None
        alone = replace(setting, concurrency=1, sessions=1)
        if alone not in self.cells:
            return next((each.why for each in self.skipped if each.setting == alone), None)
        if self._is_mostly_over(self.cells[alone]):
            return _OVER_LIMIT
        best = best_of(self.cells.values(), self._max_p99_ms)
        bound = setting.concurrency * self.cells[alone].items_per_s * (1 + _BOUND_SLACK)
        return _BOUNDED if best and bound < best.items_per_s else None

    def _is_mostly_over(self, cell: LoadCell) -> bool:
        return self._max_p99_ms is not None and cell.p50_ms > self._max_p99_ms

    def _contenders(self) -> list[LoadCell]:
        """Returns the leader, and then the cells that could overtake it, the fastest first."""
        best = best_of(self.cells.values(), self._max_p99_ms)
        floor = best.items_per_s * (1 - CLOSE) if best else 0
        close = [cell for cell in self.cells.values() if cell.items_per_s >= floor and not self._is_mostly_over(cell)]
        return sorted(close, key=lambda cell: (cell is not best, -cell.items_per_s))
