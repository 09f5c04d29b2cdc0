"""Casts and quantise steps that cost more than the narrow type saves."""

from collections.abc import Iterator

from rooflight import units
from rooflight.analysis.advice.finding import Finding, block, cost_in_words, finding, measured
from rooflight.analysis.costs.precision import conversion_step
from rooflight.analysis.results import Analysis, KernelResult
from rooflight.analysis.verdict import Roofs
from rooflight.records import elements

_NARROW = ("fp16", "bf16", "fp8", "int8")


def find(analysis: Analysis) -> Iterator[Finding]:
    results = measured(analysis)
    steps = [result for result in results if conversion_step(result.kernel)]
    if not steps:
        return
    roofs = Roofs(analysis.run.ceilings)
    savings = [_saved_ms(result, roofs) for result in results if not conversion_step(result.kernel)]
    if None in savings:
        return
    total, saved_ms = block(analysis, steps), sum(filter(None, savings))
    gain = f"save only about {units.ms(saved_ms)} against fp32" if saved_ms else "speed up no other kernel"
    text = (
        f"{units.count(len(steps), 'kernel')} that only cast or quantise take {cost_in_words(total)}, and "
        f"the narrow types {gain}. Use fp32 here, or a dtype that this provider computes in."
    )
    lost_ms = (total.time_ms or 0) - saved_ms
    yield finding(analysis, "conversions", "Drop the conversions", text, lost_ms, total.kernels)


def _saved_ms(result: KernelResult, roofs: Roofs) -> float | None:
    """How much longer it would take at the fp32 roof; None if it is narrow and the roofs are not known."""
    bits = elements.bits(result.stored_dtype) or 32
    narrow_data = bits < 32 and result.stored_dtype != "bool"
    if not narrow_data and result.compute_dtype not in _NARROW:
        return 0
    if "fp32" not in roofs.gflops or not roofs.gbps:
        return None
    compute_ms = (result.flops or 0) / roofs.gflops["fp32"] / 1e6
    bandwidth_ms = (result.verdict.bandwidth_ms or 0) * (32 / bits if narrow_data else 1)
    return max(0, max(compute_ms, bandwidth_ms) - (result.time_ms or 0))
