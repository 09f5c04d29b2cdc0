"""Casts and quantize steps that cost more than the low-precision type saves."""

from collections.abc import Iterator

from rooflight import units
from rooflight.analysis.advice.finding import (
    Finding,
    finding,
    time_in_words,
    time_ms,
    timed_kernels,
)
from rooflight.analysis.costs.precision import conversion_step
from rooflight.analysis.results import Analysis, KernelResult
from rooflight.analysis.roofline import Roofline
from rooflight.records import elements

_LOW_PRECISION = ("fp16", "bf16", "fp8", "int8")


def find(analysis: Analysis) -> Iterator[Finding]:
    results = timed_kernels(analysis)
    steps = [result for result in results if conversion_step(result.kernel)]
    if not steps:
        return
    roofline = Roofline(analysis.run.ceilings)
    savings = [_saved_ms(result, roofline) for result in results if not conversion_step(result.kernel)]
    if None in savings:
        return
    saved_ms = sum(filter(None, savings))
    gain = f"save only about {units.ms(saved_ms)} against fp32" if saved_ms else "speed up no other kernel"
    text = (
        f"{units.count(len(steps), 'kernel')} that only cast or quantize take {time_in_words(analysis, steps)}, and "
        f"the low-precision types {gain}. Use fp32 here, or a dtype that this provider computes in."
    )
    lost_ms = time_ms(steps) - saved_ms
    yield finding(analysis, "conversions", "Drop the conversions", text, lost_ms, steps)


def _saved_ms(result: KernelResult, roofline: Roofline) -> float | None:
    """Gives how much longer it would take at the fp32 peaks, or None if that matters and they are not known."""
    bits = elements.bits(result.stored_dtype) or 32
    small_data = bits < 32 and result.stored_dtype != "bool"
    if not small_data and result.compute_dtype not in _LOW_PRECISION:
        return 0
    if "fp32" not in roofline.gflops or not roofline.levels:
        return None
    compute_ms = (result.flops or 0) / roofline.gflops["fp32"] / 1e6
    bandwidth_ms = (result.verdict.limits.bandwidth_ms or 0) * (32 / bits if small_data else 1)
    return max(0, max(compute_ms, bandwidth_ms) - (result.time_ms or 0))
