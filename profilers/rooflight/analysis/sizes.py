"""Reads the times of samples of several sizes."""

import math
import statistics
from dataclasses import dataclass

from rooflight.analysis.results import Latency
from rooflight.analysis.times import latency_of
from rooflight.records.calls import SizeTiming
from rooflight.records.run import Run

_NOISE = 0.1  # of a call's latency
ELEMENTS = "elements"  # what sizes count, unless they differ in one named dimension


@dataclass(frozen=True)
class SizeResult:
    timing: SizeTiming
    size: int
    latency: Latency
    is_first: bool  # its first call was the session's first too

    @property
    def first_call_extra_ms(self) -> float | None:
        """What its first call took beyond a later one. The session's first call also pays for other things."""
        median_ms = self.latency.median
        return None if self.is_first or median_ms is None else self.timing.first_call_ms - median_ms


@dataclass(frozen=True)
class BySize:
    dimension: str
    results: tuple[SizeResult, ...]  # the smallest first
    distinct: int

    @property
    def first_call_extra_ms(self) -> float | None:
        """What a new size typically costs. It is None if that is within the noise of a single call."""
        new = [(extra_ms, each.latency.median or 0) for each in self.results if (extra_ms := each.first_call_extra_ms)]
        is_clear = 2 * sum(extra_ms > _NOISE * median_ms for extra_ms, median_ms in new) > len(new)
        return statistics.median(extra_ms for extra_ms, _ in new) if is_clear else None


def by_size(run: Run) -> BySize | None:
    if not run.sizes or not run.sizes.timed:
        return None
    timed = run.sizes.timed
    dimension, sizes = _one_dimension(run, timed) or (ELEMENTS, [_elements(each) for each in timed])
    results = (
        SizeResult(each, size, latency_of(each.latencies_ms), each is timed[0])
        for each, size in zip(timed, sizes, strict=True)
    )
    return BySize(dimension, tuple(sorted(results, key=lambda result: result.size)), run.sizes.distinct)


def _one_dimension(run: Run, timed: tuple[SizeTiming, ...]) -> tuple[str, list[int]] | None:
    """Gives a dimension's name and its sizes, if every axis that varies does so with it."""
    varying: dict[tuple[int, ...], str | None] = {}
    for name in timed[0].shapes:
        declared = run.graph.value(name).shape or ()
        for axis, sizes in enumerate(zip(*(each.shapes.get(name, ()) for each in timed), strict=False)):
            dim = declared[axis] if axis < len(declared) else None
            if len(set(sizes)) > 1 and not varying.get(sizes):
                varying[sizes] = dim if isinstance(dim, str) and dim.isidentifier() else None
    if len(varying) != 1:
        return None
    ((sizes, dimension),) = varying.items()
    return (dimension, list(sizes)) if dimension else None


def _elements(timing: SizeTiming) -> int:
    return sum(map(math.prod, timing.shapes.values()))
