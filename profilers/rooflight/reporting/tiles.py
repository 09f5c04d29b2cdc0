"""The headline figures at the top of a page or a card."""

from collections.abc import Callable
from typing import NamedTuple

from rooflight import units
from rooflight.analysis.results import Analysis, KernelResult
from rooflight.limits import MIN_CALLS_FOR_P99
from rooflight.records.ceilings import Ceilings
from rooflight.records.run import Accuracy, Run
from rooflight.reporting.output_error import error_basis


class Tile(NamedTuple):
    name: str
    figure: str
    note: str = ""


def tokens_per_s(analysis: Analysis) -> float | None:
    decoding, latency_ms = analysis.run.decoding, analysis.latency.median
    return decoding.batch * decoding.new_tokens / latency_ms * 1000 if decoding and latency_ms else None


def headline(analysis: Analysis) -> list[Tile]:
    run = analysis.run
    kernel_count = sum(kernel.counted for kernel in analysis.kernels)
    return [
        _latency_tile(analysis),
        *([] if analysis.latency.p99 is None else [_p99_tile(analysis)]),
        *([] if run.cpu_cores is None else [_cpu_tile(run)]),
        Tile("Kernel time", units.ms(analysis.kernel_ms or None), f"in {units.count(kernel_count, 'kernel')}"),
        _total_tile(analysis, "Memory traffic", lambda kernel: kernel.bytes, units.size),
        _error_tile(run.accuracy)
        if run.accuracy
        else _total_tile(analysis, "Arithmetic", lambda k: k.flops, units.flops),
    ]


def summary(analysis: Analysis) -> list[Tile]:
    """Returns the headline figures for a report that stands alone, with a decoder's rate and the peak memory."""
    found = headline(analysis)
    if rate := tokens_per_s(analysis):
        found.insert(1, Tile("Tokens a second", units.number(rate)))
    return [*found, Tile("Peak memory", units.size(analysis.run.peak_memory_bytes), "of the process")]


def _latency_tile(analysis: Analysis) -> Tile:
    timed, runs = analysis.latency, len(analysis.run.latencies_ms)
    note = f"{units.count(runs, 'run')}: too few for an interval" if runs else "not recorded in a trace"
    if timed.low is not None:
        note = f"95% interval: {units.ms(timed.low)} to {units.ms(timed.high)}"
    return Tile("Latency", units.ms(timed.median), note)


def _p99_tile(analysis: Analysis) -> Tile:
    p99_ms, runs = analysis.latency.p99, units.count(len(analysis.run.latencies_ms), "run")
    return Tile("99th percentile", units.ms(p99_ms), f"of {runs}" if p99_ms else f"needs {MIN_CALLS_FOR_P99} runs")


def _cpu_tile(run: Run) -> Tile:
    if run.cpu_cores is None:
        return Tile("CPU use", units.UNKNOWN, "not recorded")
    note = f"at one call every {units.ms(run.spec.interval_ms)}" if run.pacing else "with calls back to back"
    return Tile("CPU use", units.cores(run.cpu_cores), note)


def _error_tile(accuracy: Accuracy) -> Tile:
    if accuracy.non_finite:
        return Tile("Output error", "NaN or Inf", f"in {units.count(accuracy.non_finite, 'value')}")
    if accuracy.output_error is None:
        return Tile("Output error", units.UNKNOWN, "not comparable")
    return Tile("Output error", units.number(accuracy.output_error, 2), error_basis(accuracy))


def phase(analysis: Analysis) -> list[Tile]:
    return [Tile("Tokens a second", units.number(tokens_per_s(analysis))), _latency_tile(analysis)._replace(note="")]


def latency(analysis: Analysis) -> list[Tile]:
    times, steady = analysis.run.latencies_ms, analysis.back_to_back
    return [
        _latency_tile(analysis),
        *([Tile("Back to back", units.ms(steady.latency.median), "with no pauses")] if steady else []),
        Tile("90th percentile", units.ms(analysis.latency.p90), f"of {units.count(len(times), 'run')}"),
        _p99_tile(analysis),
        Tile("Fastest", units.ms(min(times, default=None))),
        Tile("Slowest", units.ms(max(times, default=None))),
        Tile("First run", units.ms(analysis.run.startup.first_run_ms), "warm-up, not counted"),
        _cpu_tile(analysis.run),
    ]


def ceilings(known: Ceilings) -> list[Tile]:
    memory = [Tile(level.name, units.number(level.gbps), "GB/s") for level in known.levels]
    arithmetic = [Tile(dtype, units.number(peak), "GFLOP/s") for dtype, peak in known.gflops.items()]
    return memory + arithmetic


def _total_tile(
    analysis: Analysis, name: str, amount: Callable[[KernelResult], int | None], show: Callable[[int], str]
) -> Tile:
    """Sums a figure over the kernels. If it is unknown for some, the sum is shown as a lower bound, or as unknown."""
    kernels = [kernel for kernel in analysis.kernels if kernel.counted]
    known = [kernel for kernel in kernels if amount(kernel) is not None]
    share = analysis.share(sum(kernel.time_ms or 0 for kernel in known)) or 0
    figure = show(sum(amount(kernel) or 0 for kernel in known))
    if share >= 0.99 or 0 < len(known) == len(kernels):
        return Tile(name, figure, "modelled, per inference")
    return Tile(name, f"≥ {figure}" if share >= 0.5 else units.UNKNOWN, f"known for {units.percent(share)} of the time")
