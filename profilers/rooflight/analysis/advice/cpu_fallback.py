"""Nodes that an accelerator left to the CPU, and the copies to and from them."""

from collections.abc import Iterator

from rooflight.analysis.advice.finding import (
    Finding,
    finding,
    time_in_words,
    time_ms,
    timed_kernels,
)
from rooflight.analysis.groups import group_by
from rooflight.analysis.results import Analysis
from rooflight.analysis.warnings import fell_back


def find(analysis: Analysis) -> Iterator[Finding]:
    results = timed_kernels(analysis)  # which leaves out a copy's host time: that holds the wait for the device's work
    on_cpu = [result for result in results if fell_back(analysis, result) and not result.kernel.op.startswith("Memcpy")]
    if not on_cpu:
        return
    copies = [result for result in results if result.kernel.op.startswith("Memcpy")]
    members = [*on_cpu, *copies]
    ops = ", ".join(group.name for group in group_by(analysis, "op", (result.index for result in on_cpu))[:3])
    note = max(on_cpu, key=lambda result: result.time_ms or 0).kernel.note
    reason = f" ({note.rstrip('.')})" if note else ""
    with_copies = f"With {len(copies):,} copies to and from the device, that" if copies else "That"
    text = (
        f"{analysis.run.provider.used} left {ops} to the CPU{reason}. {with_copies} takes "
        f"{time_in_words(analysis, members)}, "
        "which is the most that can be gained. Export with an opset, dtype and ops that the provider has kernels for."
    )
    yield finding(analysis, "cpu-fallback", "Keep the model on the device", text, time_ms(members), members)
