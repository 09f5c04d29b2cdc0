"""Matrix products that wait for their weights, which a narrower dtype would shrink."""

from collections.abc import Iterator

from rooflight import units
from rooflight.analysis.advice.finding import Finding, block, cost_in_words, finding, measured
from rooflight.analysis.results import Analysis, KernelResult
from rooflight.records import elements

_NARROW_BITS = 8
_LEAST_FLOPS_A_WEIGHT = 2  # a product's; a table that is looked up, or a constant that is added, has fewer


def find(analysis: Analysis) -> Iterator[Finding]:
    waiting, weight_bytes, saved_bytes, saved_ms = [], 0, 0, 0.0
    for result in measured(analysis):
        nbytes, bits = _weights(result)
        if result.verdict.bound != "bandwidth" or bits <= _NARROW_BITS or not result.bytes or not result.time_ms:
            continue
        if 2 * nbytes < result.bytes or (result.flops or 0) < _LEAST_FLOPS_A_WEIGHT * nbytes * 8 // bits:
            continue
        fewer = nbytes * (bits - _NARROW_BITS) // bits
        waiting.append(result)
        weight_bytes += nbytes
        saved_bytes += fewer
        # Time falls in step with the bytes, until the arithmetic becomes the limit.
        saved_ms += max(
            0, min(result.time_ms * fewer / result.bytes, result.time_ms - (result.verdict.compute_ms or 0))
        )
    if waiting:
        total = block(analysis, waiting)
        text = (
            f"Bandwidth-bound kernels read {units.size(weight_bytes)} of weights each inference, at "
            f"{units.gbps(total.gbps)}, and take {cost_in_words(total)}. In int8 they would read "
            f"{units.size(weight_bytes - saved_bytes)}, and in int4 about half that, at some cost in accuracy."
        )
        yield finding(analysis, "weight-traffic", "Narrow the weights", text, saved_ms, total.kernels, "narrow-dtype")


def _weights(result: KernelResult) -> tuple[int, int]:
    """The bytes read from its largest weight in one inference, and that weight's bits an element."""
    reads = zip(result.kernel.inputs, result.cost.reads, strict=True)
    sizes = [
        (moved, elements.bits(tensor.dtype) or 0) for tensor, moved in reads if tensor and tensor.constant and moved
    ]
    nbytes, bits = max(sizes, default=(0, 0))
    return round(nbytes * result.kernel.calls) if result.bytes else 0, bits
