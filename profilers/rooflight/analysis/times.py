"""Computes the latency and each kernel's time from raw samples."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from rooflight.analysis.results import Latency
from rooflight.limits import MIN_CALLS_FOR_P99
from rooflight.records.kernel import Kernel
from rooflight.records.run import Run

_TAIL = 0.025  # of a 95% interval
_MAX_MS = 1e15  # A larger sample comes from a damaged file.


class KernelTime(NamedTuple):
    time_ms: float | None
    spread_ms: float | None
    unresolved: bool


def latency_of(samples_ms: Sequence[float]) -> Latency:
    """Returns the median with its 95% interval, which is a pair of order statistics and assumes no distribution."""
    ordered = _ordered(samples_ms)
    if not ordered:
        return Latency(None, None, None, None)
    rank = _interval_rank(len(ordered))
    low, high = (ordered[rank - 1], ordered[-rank]) if rank else (None, None)
    p99 = _quantile(ordered, 0.99) if len(ordered) >= MIN_CALLS_FOR_P99 else None
    return Latency(statistics.median(ordered), low, high, _quantile(ordered, 0.9), p99)


def overrun_count(run: Run) -> int:
    """Returns how many timed calls had not ended when the next was due."""
    return sum(time_ms > (run.spec.interval_ms or math.inf) for time_ms in run.latencies_ms)


def time_of(kernel: Kernel) -> KernelTime:
    """Returns the median time less the tracer's overhead, and the interquartile range."""
    ordered = _ordered(kernel.samples_ms)
    if not ordered or not is_plausible_ms(kernel.tracer_ms):
        return KernelTime(None, None, False)
    time_ms = max(0.0, _quantile(ordered, 0.5) - kernel.tracer_ms)  # The overhead may exceed a tiny kernel's time.
    spread_ms = _quantile(ordered, 0.75) - _quantile(ordered, 0.25) if len(ordered) > 1 else None
    # The 1e-9 ms absorbs the rounding error of subtracting two equal times.
    return KernelTime(time_ms, spread_ms, time_ms < max(kernel.resolution_ms, 1e-9))


def is_plausible_ms(time_ms: float) -> bool:
    return abs(time_ms) < _MAX_MS


def _ordered(samples_ms: Sequence[float]) -> list[float]:
    return sorted(filter(is_plausible_ms, samples_ms))


def _quantile(ordered: Sequence[float], fraction: float) -> float:
    below, part = divmod(fraction * (len(ordered) - 1), 1)
    low = ordered[int(below)]
    return low + part * (ordered[int(below) + 1] - low) if part else low


def _interval_rank(count: int) -> int:
    """Returns the largest k for which P(X < k) is at most 2.5%, where X is Binomial(count, 1/2)."""
    log_ways = math.lgamma(count + 1) - count * math.log(2)
    probability = 0.0
    for successes in range(count):
        probability += math.exp(log_ways - math.lgamma(successes + 1) - math.lgamma(count - successes + 1))
        if probability > _TAIL:
            return successes
    return 0
