"""Weights so small that they are denormal numbers, which many CPUs multiply in microcode."""

from collections.abc import Iterator

from rooflight import units
from rooflight.analysis.advice.finding import Finding, finding, kernels_take, timed_kernels
from rooflight.analysis.results import Analysis, KernelResult


def find(analysis: Analysis) -> Iterator[Finding]:
    shares, graph = analysis.run.denormal_weights, analysis.run.graph
    readers = {node.name for name in shares for node in graph.consumers.get(name, ())}
    members = [result for result in timed_kernels(analysis) if not readers.isdisjoint(result.kernel.source_nodes)]
    if not members:
        return
    worst = max(shares, key=lambda name: shares[name])
    node = next((node.name for node in graph.consumers.get(worst, ())), "")
    others = f", and {units.count(len(shares) - 1, 'other weight')} in part" if len(shares) > 1 else ""
    cause = f"{units.percent(shares[worst])} of the weight '{worst}' of '{node}' is denormal (under 1.2e-38){others}."
    if slow := [result for result in members if result.verdict.slow_kernel]:
        gain_ms = sum((result.time_ms or 0) - _healthy_ms(result) for result in slow)
        effect = f"Multiplying denormals is slow: {kernels_take(analysis, slow)}."
    else:
        gain_ms = 0
        effect = "That did not make a slow kernel here, but Intel CPUs multiply denormals many times as slowly."
    text = f"{cause} {effect} Setting them to zero changes no output that matters."
    yield finding(analysis, "denormal-weights", "Zero the denormal weights", text, gain_ms, members, "zero-denormals")


def _healthy_ms(result: KernelResult) -> float:
    """Experiments run on made-up weights, which have no denormals. Without one, a good kernel reaches half the peak."""
    if result.experiment:
        return min(result.time_ms or 0, result.experiment.warm.op_ms * result.kernel.calls)
    return 2 * result.verdict.limits.best_ms
