"""Timing loops."""

import gc
import math
import statistics
import time
from collections.abc import Callable

Call = Callable[[], object]
MIN_RUNS, MAX_RUNS = 10, 2000
FEWEST_RUNS, SLOW_BUDGET_S = 3, 20.0  # for a model too slow to reach MIN_RUNS in that time
_MIN_SECONDS, _BUDGET_S = 0.3, 3.0
_MANY_RUNS, _MANY_RUNS_BUDGET_S = 200, 0.6  # past these, what keeps the interval wide is drift, which runs do not cure
_TARGET_PRECISION = 0.02  # the width of the median's interval, as a share of the median
_REPORT_EVERY_S = 0.2
_SLEEP_S, _MAX_SLEEPS = 0.016, 16  # Windows counts CPU time in steps of that size
_MIN_BATCH_MS, _SLOW_BATCHES_MS, _MAX_QUEUED = 2.0, 1500.0, 256


def time_ms(call: Call) -> float:
    began = time.perf_counter()
    call()
    return (time.perf_counter() - began) * 1000


def repeat(call: Call, min_calls: int, seconds: float, before_each: Call = lambda: None) -> list[float]:
    """The times of at least `min_calls` calls, and of as many more as fit in `seconds`. `before_each` is not timed."""
    times_ms: list[float] = []
    end = time.perf_counter() + seconds
    while len(times_ms) < min_calls or time.perf_counter() < end:
        before_each()
        times_ms.append(time_ms(call))
    return times_ms


def latencies_ms(
    call: Call,
    runs: int | None,
    report: Callable[[float], None],
    before_each: Call = lambda: None,
    is_enough: Callable[[list[float], float], bool] | None = None,
) -> list[float]:
    """Exactly `runs` times or, without it, as many as make the median tight within the budget.

    `before_each` is not timed. `is_enough` replaces that rule, and is given the times and their sum in seconds.
    """
    is_enough = is_enough or _is_precise_enough
    times_ms: list[float] = []
    spent_s, reported = 0.0, time.perf_counter()  # whatever `report` does is not charged to the budget
    gc.disable()
    try:
        while len(times_ms) != runs:
            before_each()
            times_ms.append(time_ms(call))
            spent_s, now = spent_s + times_ms[-1] / 1000, time.perf_counter()
            if runs is None and is_enough(times_ms, spent_s):
                break
            if now - reported > _REPORT_EVERY_S:
                reported = now
                report(len(times_ms) / runs if runs else min(spent_s / _BUDGET_S, len(times_ms) / MIN_RUNS))
    finally:
        gc.enable()
    return times_ms


def _is_precise_enough(times_ms: list[float], spent_s: float) -> bool:
    count = len(times_ms)
    if count < MIN_RUNS:
        return count >= FEWEST_RUNS and spent_s > SLOW_BUDGET_S
    if count >= MAX_RUNS or spent_s > (_MANY_RUNS_BUDGET_S if count >= _MANY_RUNS else _BUDGET_S):
        return True
    if spent_s < _MIN_SECONDS or count % 10:
        return False
    ordered, rank = sorted(times_ms), max(0, math.floor(count / 2 - math.sqrt(count)) - 1)
    return ordered[-1 - rank] - ordered[rank] < _TARGET_PRECISION * statistics.median(ordered)


def let_threads_rest() -> None:
    """A session's threads spin for a while after its run, and would slow another session's."""
    for _ in range(_MAX_SLEEPS):
        before_s = time.process_time()
        time.sleep(_SLEEP_S)
        if time.process_time() - before_s < _SLEEP_S / 2:
            return


def batch_ms(run: Call, wait: Call, count: int) -> float:
    """The time to queue `count` runs and see them all done."""
    began = time.perf_counter()
    for _ in range(count):
        run()
    wait()
    return (time.perf_counter() - began) * 1000


def slopes_ms(run: Call, wait: Call, seconds: float) -> list[float]:
    """What one more queued run adds to a batch. The cost of submitting and waiting is in both batches, and cancels."""
    short_ms, extra = [batch_ms(run, wait, 1)], 2
    end = time.perf_counter() + seconds
    while (first_ms := batch_ms(run, wait, 1 + extra)) < max(2.5 * short_ms[0], _MIN_BATCH_MS) and extra < _MAX_QUEUED:
        extra = 1 + extra if short_ms[0] > 10 * _MIN_BATCH_MS else 2 * extra
        short_ms[0] = min(short_ms[0], batch_ms(run, wait, 1))
    long_ms = [first_ms]
    while time.perf_counter() < end or (len(long_ms) < 3 and sum(long_ms) < _SLOW_BATCHES_MS):
        short_ms.append(batch_ms(run, wait, 1))
        long_ms.append(batch_ms(run, wait, 1 + extra))
    return [(each - statistics.median(short_ms)) / extra for each in long_ms]


def best_queued_ms(run: Call, wait: Call, seconds: float) -> float:
    """A run's share of the best long batch. Unlike a slope, noise cannot make it shorter than the truth."""
    one_ms = batch_ms(run, wait, 1)
    count = max(1, min(int(10 * _MIN_BATCH_MS / one_ms), _MAX_QUEUED))
    return min(one_ms, min(repeat(lambda: batch_ms(run, wait, count), 1, seconds)) / count)
