"""A KV cache that is copied whole for every new token."""

from collections.abc import Iterator

from rooflight import units
from rooflight.analysis.advice.finding import (
    Finding,
    finding,
    moved_bytes,
    time_in_words,
    timed_kernels,
)
from rooflight.analysis.results import Analysis, KernelResult


def find(analysis: Analysis) -> Iterator[Finding]:
    results = timed_kernels(analysis)
    if copies := [result for result in results if result.pattern == "kv_cache_copy"]:
        text = (
            f"Appending to the KV cache copies it: {units.size(moved_bytes(copies))} and "
            f"{time_in_words(analysis, copies)}, growing with "
            "every token. Export with GroupQueryAttention, which can append in place."
        )
        saved_ms = sum((result.time_ms or 0) * _old_share(result) for result in copies)
        yield finding(analysis, "kv-cache-copy", "Stop copying the KV cache", text, saved_ms, copies)
    if inside := [result for result in results if _copied_bytes(result)]:
        text = (
            f"Attention takes {time_in_words(analysis, inside)}, and {units.size(sum(map(_copied_bytes, inside)))} of "
            "the "
            f"{units.size(moved_bytes(inside))} that it moves is the past cache being written out again. "
            "Bind past and present to one buffer."
        )
        # Only the part of its time that memory explains can go.
        saved_ms = sum(
            min(result.time_ms or 0, result.verdict.limits.bandwidth_ms or 0)
            * _copied_bytes(result)
            / (result.bytes or 1)
            for result in inside
        )
        yield finding(
            analysis, "kv-cache-share", "Share the KV buffer", text, saved_ms, inside, settings={"share_kv": True}
        )


def _old_share(result: KernelResult) -> float:
    """How much of what a copy reads is the old cache. In a prefill none is, and the new rows must be written anyway."""
    reads = [nbytes or 0 for nbytes in result.cost.reads]
    return reads[0] / sum(reads) if any(reads) else 0


def _copied_bytes(result: KernelResult) -> int:
    if result.kernel.op != "GroupQueryAttention" or result.cost.aliases or not result.bytes:
        return 0
    reads = zip(result.kernel.inputs[:5], result.cost.reads, strict=False)
    return sum(nbytes or 0 for tensor, nbytes in reads if tensor and len(tensor.shape or ()) == 4)
