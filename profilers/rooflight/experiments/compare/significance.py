"""Decides whether a difference in latency is larger than drift and noise can explain."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace

from rooflight.analysis.results import Analysis, Latency
from rooflight.experiments.compare.results import Change, Verdict

# How far one model's latency can differ between two processes that ran at different times on a shared machine.
DRIFT = 0.30
# How far it can differ through where a process's buffers land in memory. Timing for longer does not average it out.
NOISE_FLOOR = 0.03

Turns = Sequence[Sequence[float]]  # one side's median latencies in ms, by round and then by turn


def between_runs(before: Latency, after: Latency) -> Change:
    """Compares runs that were measured at different times.

    A run's own confidence interval does not cover drift, so a fixed allowance for drift is combined with it.
    """
    allowance = math.hypot(DRIFT, _relative_half_width(before), _relative_half_width(after))
    return _change(before.median, after.median, allowance, interleaved=False)


def between_kernel_times(before: Analysis, after: Analysis) -> Change:
    """Compares runs of which at least one has no latency."""
    return replace(_change(_kernel_ms(before), _kernel_ms(after), DRIFT, interleaved=False), basis="kernel time")


def between_turns(before: Turns, after: Turns) -> Change:
    """Compares two sides of an interleaved A/B benchmark of two or more rounds, by a t interval on their log ratio.

    The turns of a round run in the same processes and are not independent, so each round is one observation.
    """
    from scipy.special import stdtrit  # SciPy is slow to import, and most commands do not need it

    # Dividing each turn by its neighbour cancels drift, which a ratio of two overall medians would not.
    log_ratios = [
        statistics.median(math.log(after_ms / before_ms) for before_ms, after_ms in zip(*turns, strict=True))
        for turns in zip(before, after, strict=True)
    ]
    t_critical = float(stdtrit(len(log_ratios) - 1, 0.975))  # two-sided 95%
    standard_error = statistics.stdev(log_ratios) / math.sqrt(len(log_ratios))
    allowance = math.expm1(t_critical * standard_error) + NOISE_FLOOR
    before_ms = statistics.median(time_ms for turns in before for time_ms in turns)
    return _change(before_ms, before_ms * math.exp(statistics.fmean(log_ratios)), allowance, interleaved=True)


def _kernel_ms(analysis: Analysis) -> float | None:
    """It is unknown if a kernel's time covers only enqueueing its work."""
    enqueued = any(result.counted and result.kernel.timing == "host" for result in analysis.kernels)
    return None if enqueued else analysis.kernel_ms or None


def _relative_half_width(latency: Latency) -> float:
    if latency.low is None or latency.high is None or not latency.median:
        return 0
    return (latency.high - latency.low) / 2 / latency.median


def _change(before_ms: float | None, after_ms: float | None, allowance: float, *, interleaved: bool) -> Change:
    verdict: Verdict = "no clear difference"
    if before_ms and after_ms and max(before_ms / after_ms, after_ms / before_ms) > 1 + allowance:
        verdict = "slower" if after_ms > before_ms else "faster"
    return Change(before_ms, after_ms, allowance, verdict, interleaved)
