"""Says "faster" or "slower" only where drift and noise cannot explain the difference."""

import math
import statistics
from collections.abc import Sequence

from rooflight.analysis.results import Latency
from rooflight.experiments.compare.results import Change, Verdict

DRIFT = 0.30  # between two processes that ran the same model at different times, on a shared machine
LEAST_DIFFERENCE = 0.03  # where a process's buffers happen to lie is worth this much, however long it is timed
_STUDENT_95 = (12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31)  # by degrees of freedom
Turns = Sequence[Sequence[float]]  # a side's median latency, by round and then by turn


def between_runs(before: Latency, after: Latency) -> Change:
    """For runs that were measured apart. Their own intervals know nothing of drift."""
    return _change(before.median, after.median, math.hypot(DRIFT, _half_width(before), _half_width(after)))


def between_turns(before: Turns, after: Turns) -> Change:
    """For two or more rounds of a race. Turns in a round share their processes, so a round is one observation."""
    logs = [
        statistics.median(math.log(b / a) for a, b in zip(first, second, strict=True))
        for first, second in zip(before, after, strict=True)
    ]
    student = _STUDENT_95[min(len(logs) - 2, len(_STUDENT_95) - 1)]
    allowance = math.expm1(student * statistics.stdev(logs) / math.sqrt(len(logs))) + LEAST_DIFFERENCE
    before_ms = statistics.median(ms for turns in before for ms in turns)
    # Each turn is set against its neighbour, which cancels drift; two separate medians would not.
    return _change(before_ms, before_ms * math.exp(statistics.fmean(logs)), allowance)


def _half_width(latency: Latency) -> float:
    if latency.low is None or latency.high is None or not latency.median:
        return 0
    return (latency.high - latency.low) / 2 / latency.median


def _change(before_ms: float | None, after_ms: float | None, allowance: float) -> Change:
    verdict: Verdict = "no clear difference"
    if before_ms and after_ms and max(before_ms / after_ms, after_ms / before_ms) > 1 + allowance:
        verdict = "slower" if after_ms > before_ms else "faster"
    return Change(before_ms, after_ms, allowance, verdict)
