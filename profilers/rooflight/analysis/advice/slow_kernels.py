"""Slow kernels whose cause no other rule knows."""

from collections.abc import Collection, Iterator

from rooflight import units
from rooflight.analysis.advice.finding import Finding, by_op, finding, kernels_take, time_ms, timed_kernels
from rooflight.analysis.results import Analysis, KernelResult
from rooflight.analysis.verdict import BANDWIDTH_RATIO


def find(analysis: Analysis, explained: Collection[int]) -> Iterator[Finding]:
    slow = [
        result for result in timed_kernels(analysis) if result.verdict.slow_kernel and result.index not in explained
    ]
    for op, members in by_op(slow).items():
        needed_ms = sum(map(_needed_ms, members))
        text = (
            f"{kernels_take(analysis, members, f'{op} kernel')}, {units.number(time_ms(members) / needed_ms, 2)} times "
            "what the arithmetic and the bytes need, even from DRAM. The runtime's code for this op and these shapes "
            "is the limit, for no cause that Rooflight knows. `rooflight confirm` can save it as a small model, to try "
            "another form of the op or to report it."
        )
        gain_ms = time_ms(members) - BANDWIDTH_RATIO * needed_ms
        yield finding(analysis, "below-roof", f"{op} is a slow kernel", text, gain_ms, members)


def _needed_ms(result: KernelResult) -> float:
    limits = result.verdict.limits
    return max(limits.dram_ms or 0, limits.best_ms)
