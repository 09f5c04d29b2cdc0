"""Compute-bound matrix products and convolutions, on a provider whose int8 arithmetic was measured to be faster."""

from collections.abc import Iterator

from rooflight import units
from rooflight.analysis.advice.finding import Finding, finding, kernels_take, timed_kernels
from rooflight.analysis.results import Analysis, KernelResult
from rooflight.records.ops import CONV_OPS, LINEAR_OPS

_MIN_PEAK_RATIO = 1.25


def find(analysis: Analysis) -> Iterator[Finding]:
    peaks = analysis.run.ceilings.gflops
    fp32, int8 = peaks.get("fp32", 0), peaks.get("int8", 0)
    members = quantizable_layers(analysis)
    if not members or not 0 < _MIN_PEAK_RATIO * fp32 <= int8:
        return
    text = (
        f"{kernels_take(analysis, members, 'compute-bound fp32 layer')}. This provider was measured at "
        f"{units.number(int8)} GFLOP/s in int8 and {units.number(fp32)} in fp32. The gain is for all of them in int8, "
        "which costs accuracy; within an error budget, the fix quantizes those that cost least."
    )
    gain_ms = sum(_saved_ms(result, fp32 / int8) for result in members)
    yield finding(analysis, "int8-arithmetic", "Compute in int8", text, gain_ms, members, "narrow-dtype")


def quantizable_layers(analysis: Analysis) -> list[KernelResult]:
    """Gives the fp32 kernels that multiply by a constant weight, and that their arithmetic limits."""
    graph = analysis.run.graph
    layers = {
        node.name
        for node in graph.nodes
        if node.op in LINEAR_OPS | CONV_OPS and any(graph.value(name).constant for name in node.inputs[1:2])
    }
    return [
        result
        for result in timed_kernels(analysis)
        if result.verdict.category == "compute"
        and result.compute_dtype == "fp32"
        and (result.verdict.limits.compute_ms or 0) > (result.verdict.limits.memory_ms or 0)
        and not layers.isdisjoint(result.kernel.source_nodes)
    ]


def _saved_ms(result: KernelResult, time_ratio: float) -> float:
    """The arithmetic shrinks by the ratio of the peaks, and quantizing and rescaling add a pass over the operands."""
    return max(0, (result.time_ms or 0) * (1 - time_ratio) - (result.verdict.limits.memory_ms or 0))
