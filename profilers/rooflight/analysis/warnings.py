"""Reasons to trust a run's figures less."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from rooflight import units
from rooflight.analysis.results import ABOVE_PEAK, Analysis, KernelResult
from rooflight.analysis.times import latency_of, overrun_count
from rooflight.backends.registry import is_fallback_provider
from rooflight.records.diagnostics import Diagnostic, diagnostic

# These three are shares of the median latency.
_WIDE_INTERVAL = 0.1
_DRIFT = 0.1
_LARGE_REMAINDER = 0.15
_LATE = 1.05  # times the interval
# These two are shares of the kernel time.
_ABOVE_PEAK_SHARE = 0.02
_GAP_SHARE = 0.05
_STEADY_IT = " Close other programs, or ask for more runs with {--runs}."


def warnings_of(analysis: Analysis) -> tuple[Diagnostic, ...]:
    """Gives the run's own warnings, then those that its figures call for."""
    found = (
        *analysis.run.warnings,
        *_pacing(analysis),
        *_instability(analysis),
        *_remainder(analysis),
        *_kernel_warnings(analysis),
    )
    return tuple({str(warning): warning for warning in found}.values())


def fell_back(analysis: Analysis, result: KernelResult) -> bool:
    """Whether the kernel ran on the CPU although the session has another provider."""
    return is_fallback_provider(result.kernel.provider) and not is_fallback_provider(analysis.run.provider.used)


def above_peak(analysis: Analysis) -> list[KernelResult]:
    """Gives the kernels that beat a ceiling, if together they take enough time to matter."""
    found = [result for result in analysis.kernels if result.counted and _is_above_peak(result)]
    return found if (analysis.share(sum(result.time_ms or 0 for result in found)) or 0) >= _ABOVE_PEAK_SHARE else []


def _is_above_peak(result: KernelResult) -> bool:
    return (result.verdict.efficiency or 0) > ABOVE_PEAK


def _pacing(analysis: Analysis) -> Iterator[Diagnostic]:
    run = analysis.run
    if not run.pacing or not (interval_ms := run.spec.interval_ms):
        return
    if overruns := overrun_count(run):
        yield diagnostic(
            "calls-overran",
            "{overruns:count} of {calls:count} calls took longer than the interval of {interval:ms}, and the slowest "
            "{slowest:ms}. The next call then began at once. The latencies leave out the time that a caller would "
            "have queued. Raise {--interval}, or make the model faster.",
            overruns=overruns,
            calls=len(run.latencies_ms),
            interval=interval_ms,
            slowest=max(run.latencies_ms),
        )
    elif run.pacing.actual_interval_ms > _LATE * interval_ms:
        yield diagnostic(
            "interval-not-kept",
            "Calls came every {actual:ms}, not every {interval:ms}, as the system did not wake the worker in time. "
            "Close other programs, or raise {--interval}.",
            actual=run.pacing.actual_interval_ms,
            interval=interval_ms,
        )
    if any(kernel.timing == "isolated" for kernel in run.kernels):
        template = "Ops that were replayed alone ran back to back, so their times leave out what the pauses cost."
        yield diagnostic("replays-not-paced", template)


def _instability(analysis: Analysis) -> Iterator[Diagnostic]:
    latency, samples = analysis.latency, analysis.run.latencies_ms
    if not latency.median or latency.low is None or latency.high is None:
        return
    first, second = latency_of(samples[: len(samples) // 2]), latency_of(samples[len(samples) // 2 :])
    if latency.high - latency.low > _WIDE_INTERVAL * latency.median:
        template = "Unstable run: the median latency lies anywhere from {low:ms} to {high:ms}." + _STEADY_IT
        yield diagnostic("latency-unstable", template, low=latency.low, high=latency.high)
    elif first.low and first.median and second.median and abs(first.median - second.median) > _DRIFT * latency.median:
        template = "Unstable run: the latency drifted from {first:ms} to {second:ms}." + _STEADY_IT
        yield diagnostic("latency-drifted", template, first=first.median, second=second.median)


def _remainder(analysis: Analysis) -> Iterator[Diagnostic]:
    latency_ms, left_ms = analysis.latency.median, analysis.unattributed_ms
    timings = {result.kernel.timing for result in analysis.kernels if result.counted and result.time_ms is not None}
    if not latency_ms or left_ms is None or abs(left_ms) <= _LARGE_REMAINDER * latency_ms or timings <= {"host"}:
        return
    if "isolated" in timings:
        cause = "Ops replayed alone miss the fusion, overlap and cache state of the whole model."
    elif left_ms > 0 and analysis.run.pacing:
        cause = "The rest is spent in starting each call and between kernels, or was lost to other programs."
    elif left_ms > 0:
        cause = "The rest is spent between kernels, in copies and allocation, or was lost to other programs."
    else:
        cause = "The traced inferences ran slower than the untraced ones, so trust shares more than times."
    yield diagnostic(
        "kernels-do-not-add-up",
        "Kernel times add up to {total:ms}, {share:percent} of the {latency:ms} latency. " + cause,
        total=analysis.kernel_ms,
        share=analysis.kernel_ms / latency_ms,
        latency=latency_ms,
    )


def _kernel_warnings(analysis: Analysis) -> Iterator[Diagnostic]:
    counted = [result for result in analysis.kernels if result.counted]

    def summarise(min_share: float, applies: Callable[[KernelResult], bool]) -> str | None:
        found = [result for result in counted if applies(result)]
        share = analysis.share(sum(result.time_ms or 0 for result in found)) or 0
        if not found or share < min_share:
            return None
        count = units.count(len(found), "kernel")
        return f"{count} with {units.percent(share)} of the kernel time ({_leading_ops(found)})"

    if kernels := summarise(0, lambda result: result.kernel.timing == "host" and result.time_ms is not None):
        template = "Host times only: {kernels}. They measure queueing, not work, so have no GB/s or verdict."
        yield diagnostic("host-times-only", template, kernels=kernels)
    if kernels := summarise(0, lambda result: fell_back(analysis, result)):
        template = "Fell back from {provider} to the CPU: {kernels}."
        yield diagnostic("cpu-fallback", template, provider=analysis.run.provider.used, kernels=kernels)
    if kernels := summarise(_ABOVE_PEAK_SHARE, _is_above_peak):
        template = "Above the peak: {kernels}. The data was in a nearer cache than modelled, or a ceiling is too low."
        yield diagnostic("above-peak", template, kernels=kernels)
    if kernels := summarise(_GAP_SHARE, lambda result: result.bytes is None or result.flops is None):
        yield diagnostic(
            "cost-unknown", "Bytes or FLOPs are unknown, so there is no verdict: {kernels}.", kernels=kernels
        )
    has_graph = bool(analysis.run.graph.nodes)
    if kernels := summarise(_GAP_SHARE, lambda r: has_graph and not r.kernel.source_nodes and not r.kernel.added):
        template = "Not traced to the model's nodes: {kernels}. Patterns and modules miss that time."
        yield diagnostic("source-nodes-unknown", template, kernels=kernels)
    if untimed := [result for result in counted if result.time_ms is None]:
        template = "No time, and so left out of every total: {kernels} ({ops})."
        yield diagnostic(
            "time-unknown", template, kernels=units.count(len(untimed), "kernel"), ops=_leading_ops(untimed)
        )


def _leading_ops(results: Sequence[KernelResult]) -> str:
    times_ns: Counter[str] = Counter()
    for result in results:
        times_ns[result.kernel.op] += round((result.time_ms or 0) * 1e6)
    ops = [op for op, _ in times_ns.most_common(3)]
    return ", ".join([*ops, "…"] if len(times_ns) > 3 else ops)
