"""Looks in two saved runs for signs that the machine itself changed speed between them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

from rooflight import units
from rooflight.analysis.results import Analysis
from rooflight.records.run import Run

MAX_DRIFT = 2.0  # A larger change is taken to be the model's, whatever the signs.
MIN_UNCHANGED_KERNELS = 5
MIN_UNCHANGED_SHARE = 0.1  # of the first run's kernel time


@dataclass(frozen=True)
class Drift:
    factor: float = 1.0  # by which the machine's speed may have changed, either way, beyond the usual allowance
    sign: str = ""  # in words


def suspected_drift(before: Analysis, after: Analysis) -> Drift:
    """Returns the largest drift of which there is a sign."""
    largest = max(_signs(before, after), key=lambda drift: drift.factor, default=Drift())
    return Drift(min(largest.factor, MAX_DRIFT), largest.sign)


def _signs(before: Analysis, after: Analysis) -> Iterator[Drift]:
    if before.run.was_disturbed or after.run.was_disturbed:
        yield Drift(MAX_DRIFT, "the machine was busy during one of the runs")
    machines = [(each.run.spec.on, each.run.environment and each.run.environment.cpu) for each in (before, after)]
    if machines[0] != machines[1]:
        yield Drift(MAX_DRIFT, "the runs come from different machines")
    if ratio := unchanged_kernels_ratio(before, after):
        yield Drift(max(ratio, 1 / ratio), f"kernels that are the same in both runs took {_times(ratio)} as long")
    before_ms, after_ms = before.latency.median, after.latency.median
    if before_ms and after_ms and after.kernel_ms and before.kernel_ms > before_ms / 2:
        # Kernels and latency are timed at different moments, so they part when the machine's speed changes.
        kernel_ratio = after.kernel_ms / before.kernel_ms
        gap = after_ms / before_ms / kernel_ratio
        yield Drift(max(gap, 1 / gap), f"the kernels took {_times(kernel_ratio)} as long")


def _settings(run: Run) -> object:
    return run.provider, run.spec.threads, run.spec.options, run.spec.optimization, run.spec.interval_ms


def unchanged_kernels_ratio(before: Analysis, after: Analysis) -> float | None:
    """Returns the median ratio of times, weighted by time, of the kernels that do the same work in both runs.

    It is unknown if they are few, or if the runs' settings differ, as those can change any kernel's time.
    """
    if _settings(before.run) != _settings(after.run):
        return None
    old, new = _times_by_work(before), _times_by_work(after)
    shared = sorted((fmean(new[work]) / fmean(old[work]), old[work]) for work in old.keys() & new.keys())
    total_ms = sum(sum(times_ms) for _, times_ms in shared)
    count = sum(len(times_ms) for _, times_ms in shared)
    if count < MIN_UNCHANGED_KERNELS or total_ms < MIN_UNCHANGED_SHARE * before.kernel_ms:
        return None
    passed_ms = 0.0
    for ratio, times_ms in shared:
        passed_ms += sum(times_ms)
        if passed_ms >= total_ms / 2:
            return ratio
    return None


def _times_by_work(analysis: Analysis) -> dict[object, list[float]]:
    times_ms: dict[object, list[float]] = defaultdict(list)
    for result in analysis.kernels:
        kernel = result.kernel
        if result.counted and result.time_ms and not result.unresolved and kernel.timing != "host":
            operands = tuple(each and (each.dtype, each.shape) for each in (*kernel.inputs, *kernel.outputs))
            times_ms[kernel.op, kernel.provider, operands, result.flops].append(result.time_ms)
    return times_ms


def _times(ratio: float) -> str:
    return f"{units.number(ratio)}×"
