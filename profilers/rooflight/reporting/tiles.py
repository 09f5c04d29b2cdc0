"""The large figures that lead a page or a card."""

from collections.abc import Callable
from typing import NamedTuple

from rooflight import units
from rooflight.analysis.memory import live_activations
from rooflight.analysis.results import Analysis, KernelResult
from rooflight.records.ceilings import Ceilings
from rooflight.records.run import Accuracy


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
        _median(analysis),
        Tile("Kernel time", units.ms(analysis.kernel_ms or None), f"in {units.count(kernel_count, 'kernel')}"),
        _total(analysis, "Traffic", lambda kernel: kernel.bytes, units.size),
        _error(run.accuracy) if run.accuracy else _total(analysis, "Arithmetic", lambda k: k.flops, units.flops),
    ]


def _median(analysis: Analysis) -> Tile:
    timed, runs = analysis.latency, len(analysis.run.latencies_ms)
    note = f"{units.count(runs, 'run')}: too few for an interval" if runs else "not in a trace"
    if timed.low is not None:
        note = f"95%: {units.ms(timed.low)} to {units.ms(timed.high)}"
    return Tile("Latency", units.ms(timed.median), note)


def _error(accuracy: Accuracy) -> Tile:
    if accuracy.non_finite:
        return Tile("Output error", "NaN or Inf", f"in {units.count(accuracy.non_finite, 'value')}")
    if accuracy.relative_l2 is None:
        return Tile("Output error", units.UNKNOWN, "not comparable")
    return Tile("Output error", units.number(accuracy.relative_l2, 2), "relative L2")


def phase(analysis: Analysis) -> list[Tile]:
    return [Tile("Tokens a second", units.number(tokens_per_s(analysis))), _median(analysis)._replace(note="")]


def latency(analysis: Analysis) -> list[Tile]:
    times = analysis.run.latencies_ms
    return [
        _median(analysis),
        Tile("90th percentile", units.ms(analysis.latency.p90), f"of {units.count(len(times), 'run')}"),
        Tile("Fastest", units.ms(min(times, default=None))),
        Tile("Slowest", units.ms(max(times, default=None))),
        Tile("First run", units.ms(analysis.run.startup.first_run_ms), "warm-up, not counted"),
    ]


def memory(analysis: Analysis) -> list[Tile]:
    return [
        Tile("Weights", units.size(analysis.run.model.weight_bytes), "of the model as given"),
        Tile("Activations", units.size(max(live_activations(analysis), default=None)), "modelled, at their peak"),
        Tile("Worker's peak", units.size(analysis.run.peak_memory_bytes), "measured, with the runtime and the tracer"),
    ]


def ceilings(known: Ceilings) -> list[Tile]:
    memory = [Tile(level.name, units.number(level.gbps), "GB/s") for level in known.levels]
    arithmetic = [Tile(dtype, units.number(peak), "GFLOP/s") for dtype, peak in known.gflops.items()]
    return memory + arithmetic


def _total(
    analysis: Analysis, name: str, amount: Callable[[KernelResult], int | None], show: Callable[[int], str]
) -> Tile:
    """A sum that misses much of the model is not passed off as the whole."""
    kernels = [kernel for kernel in analysis.kernels if kernel.counted]
    known = [kernel for kernel in kernels if amount(kernel) is not None]
    share = analysis.share(sum(kernel.time_ms or 0 for kernel in known)) or 0
    figure = show(sum(amount(kernel) or 0 for kernel in known))
    if share >= 0.99 or 0 < len(known) == len(kernels):
        return Tile(name, figure, "modelled, per inference")
    return Tile(name, f"≥ {figure}" if share >= 0.5 else units.UNKNOWN, f"known for {units.percent(share)} of the time")
