"""Matrix products that wait for their weights, which quantization would shrink."""

from collections.abc import Iterator

from rooflight import units
from rooflight.analysis.advice.finding import (
    Finding,
    finding,
    moved_bytes,
    time_in_words,
    time_ms,
    timed_kernels,
)
from rooflight.analysis.results import Analysis, KernelResult
from rooflight.records import elements

_QUANTIZED_BITS = 8
_MIN_FLOPS_PER_WEIGHT = 2  # a product's; a table that is looked up, or a constant that is added, has fewer


def find(analysis: Analysis) -> Iterator[Finding]:
    waiting, weight_bytes, saved_bytes, saved_ms = [], 0, 0, 0.0
    for result in timed_kernels(analysis):
        nbytes, bits = _weights(result)
        if result.verdict.bound != "bandwidth" or bits <= _QUANTIZED_BITS or not result.bytes or not result.time_ms:
            continue
        if 2 * nbytes < result.bytes or (result.flops or 0) < _MIN_FLOPS_PER_WEIGHT * nbytes * 8 // bits:
            continue
        fewer = nbytes * (bits - _QUANTIZED_BITS) // bits
        waiting.append(result)
        weight_bytes += nbytes
        saved_bytes += fewer
        # Time falls in step with the bytes, until the arithmetic becomes the limit.
        saved_ms += max(
            0, min(result.time_ms * fewer / result.bytes, result.time_ms - (result.verdict.limits.compute_ms or 0))
        )
    if waiting:
        text = (
            f"Bandwidth-bound kernels read {units.size(weight_bytes)} of weights each inference, at "
            f"{units.gbps(moved_bytes(waiting) / time_ms(waiting) / 1e6)}, and take "
            f"{time_in_words(analysis, waiting)}. In int8 they would read "
            f"{units.size(weight_bytes - saved_bytes)}, and in int4 about half that, at some cost in accuracy."
        )
        yield finding(analysis, "weight-traffic", "Quantize the weights", text, saved_ms, waiting, "narrow-dtype")


def _weights(result: KernelResult) -> tuple[int, int]:
    """Gives the bytes read from its largest weight in one inference, and that weight's bits an element."""
    reads = zip(result.kernel.inputs, result.cost.reads, strict=True)
    sizes = [
        (moved, elements.bits(tensor.dtype) or 0) for tensor, moved in reads if tensor and tensor.constant and moved
    ]
    nbytes, bits = max(sizes, default=(0, 0))
    return round(nbytes * result.kernel.calls) if result.bytes else 0, bits
