"""Reasons to trust a run's figures less."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from rooflight import units
from rooflight.analysis.results import ABOVE_ROOF, Analysis, KernelResult
from rooflight.analysis.times import latency_of
from rooflight.backends.registry import is_fallback_provider

_WIDE_INTERVAL = 0.1  # of the median latency, as are the next two
_DRIFT = 0.1
_LARGE_REMAINDER = 0.15
_ABOVE_ROOF_SHARE = 0.02  # of the kernel time, as is the next
_GAP_SHARE = 0.05


def warnings_of(analysis: Analysis) -> tuple[str, ...]:
    """The run's own, then those that its figures give."""
    found = (*_instability(analysis), *_remainder(analysis), *_kernels(analysis))
    return tuple(dict.fromkeys((*map(str, analysis.run.warnings), *found)))


def fell_back(analysis: Analysis, result: KernelResult) -> bool:
    """Whether it ran on the CPU although the session has another provider."""
    return is_fallback_provider(result.kernel.provider) and not is_fallback_provider(analysis.run.provider.used)


def above_roof(analysis: Analysis) -> list[KernelResult]:
    """The kernels that beat their roof, if together they take enough time to matter."""
    found = [result for result in analysis.kernels if result.counted and _is_above_roof(result)]
    return found if (analysis.share(sum(result.time_ms or 0 for result in found)) or 0) >= _ABOVE_ROOF_SHARE else []


def _is_above_roof(result: KernelResult) -> bool:
    return (result.verdict.efficiency or 0) > ABOVE_ROOF


def _instability(analysis: Analysis) -> Iterator[str]:
    latency, samples = analysis.latency, analysis.run.latencies_ms
    if not latency.median or latency.low is None or latency.high is None:
        return
    remedy = "Close other programs, or ask for more runs with --runs."
    first, second = latency_of(samples[: len(samples) // 2]), latency_of(samples[len(samples) // 2 :])
    if latency.high - latency.low > _WIDE_INTERVAL * latency.median:
        interval = f"{units.ms(latency.low)} to {units.ms(latency.high)}"
        yield f"Unstable run: the median latency lies anywhere from {interval}. {remedy}"
    elif first.low and first.median and second.median and abs(first.median - second.median) > _DRIFT * latency.median:
        yield f"Unstable run: the latency drifted from {units.ms(first.median)} to {units.ms(second.median)}. {remedy}"


def _remainder(analysis: Analysis) -> Iterator[str]:
    latency_ms, left_ms = analysis.latency.median, analysis.unattributed_ms
    timings = {result.kernel.timing for result in analysis.kernels if result.counted and result.time_ms is not None}
    if not latency_ms or left_ms is None or abs(left_ms) <= _LARGE_REMAINDER * latency_ms or timings <= {"host"}:
        return
    if "isolated" in timings:
        cause = "Ops replayed alone miss the fusion, overlap and cache state of the whole model."
    elif left_ms > 0:
        cause = "The rest is spent between kernels, in copies and allocation, or was lost to other programs."
    else:
        cause = "The traced inferences ran slower than the untraced ones, so trust shares more than times."
    total = f"{units.ms(analysis.kernel_ms)}, {units.percent(analysis.kernel_ms / latency_ms)}"
    yield f"Kernel times add up to {total} of the {units.ms(latency_ms)} latency. {cause}"


def _kernels(analysis: Analysis) -> Iterator[str]:
    counted = [result for result in analysis.kernels if result.counted]

    def holding(least_share: float, holds: Callable[[KernelResult], bool]) -> str | None:
        found = [result for result in counted if holds(result)]
        share = analysis.share(sum(result.time_ms or 0 for result in found)) or 0
        if not found or share < least_share:
            return None
        return f"{_count(found)} with {units.percent(share)} of the kernel time ({_leading_ops(found)})"

    if these := holding(0, lambda result: result.kernel.timing == "host" and result.time_ms is not None):
        yield f"Host times only: {these}. They measure queueing the work, not doing it, so have no GB/s or verdict."
    if these := holding(0, lambda result: fell_back(analysis, result)):
        yield f"Fell back from {analysis.run.provider.used} to the CPU: {these}."
    if these := holding(_ABOVE_ROOF_SHARE, _is_above_roof):
        yield f"Above the roof: {these}. The data was in a nearer cache than modelled, or a ceiling is too low."
    if these := holding(_GAP_SHARE, lambda result: result.bytes is None or result.flops is None):
        yield f"No cost, and so no verdict: {these}."
    traceable = bool(analysis.run.graph.nodes)
    if these := holding(_GAP_SHARE, lambda r: traceable and not r.kernel.source_nodes and not r.kernel.added):
        yield f"Not traced to the model's nodes: {these}. Patterns and modules miss that time."
    if untimed := [result for result in counted if result.time_ms is None]:
        yield f"No time, and so left out of every total: {_count(untimed)} ({_leading_ops(untimed)})."


def _count(results: Sequence[KernelResult]) -> str:
    return units.count(len(results), "kernel")


def _leading_ops(results: Sequence[KernelResult]) -> str:
    times: Counter[str] = Counter()
    for result in results:
        times[result.kernel.op] += round((result.time_ms or 0) * 1e6)
    return ", ".join(op for op, _ in times.most_common(3)) + ", …" * (len(times) > 3)
