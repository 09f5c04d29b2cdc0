"""A pattern that runs as several kernels, where one fused pass would move fewer bytes."""

from collections.abc import Iterator

from rooflight import units
from rooflight.analysis.advice.finding import Finding, cost_in_words, finding, measured
from rooflight.analysis.results import Analysis

_FIXES = {
    "rotary_embedding": "fuse-rotary",
    "rms_norm": "fuse-transformer",
    "layer_norm": "fuse-transformer",
    "attention": "fuse-transformer",
}
_SPLIT = 2.5  # kernels a match, on average; under it the runtime has fused it (OpenVINO runs any layer norm as two)


def find(analysis: Analysis) -> Iterator[Finding]:
    usable = {result.index: result for result in measured(analysis)}
    for pattern in analysis.patterns:
        block, count = pattern.total, len(pattern.matches)
        moving = [index for index in block.kernels if analysis.kernels[index].bytes]
        if pattern.form != "decomposed" or pattern.kind not in _FIXES or len(moving) < _SPLIT * count:
            continue
        if not block.bytes or not pattern.fused_bytes or pattern.fused_bytes >= block.bytes:
            continue
        # Fusing keeps the matrix products' time, and cuts the rest in step with the bytes.
        members = [usable[index] for index in block.kernels if index in usable]
        glue_ms = sum(r.time_ms or 0 for r in members if "MatMul" not in r.kernel.op and r.kernel.op != "Einsum")
        name = block.name.partition(" (")[0]
        text = (
            f"{name} is spelled out {units.count(count, 'time')}, in {len(block.kernels):,} kernels that take "
            f"{cost_in_words(block)} and move {units.size(block.bytes)}. "
            f"Fused, it would move {units.size(pattern.fused_bytes)}."
        )
        saved_ms = glue_ms * (1 - pattern.fused_bytes / block.bytes)
        rule = f"decomposed-{pattern.kind.replace('_', '-')}"
        title = f"Fuse the {name if name.startswith('RMS') else name.lower()}"
        yield finding(analysis, rule, title, text, saved_ms, block.kernels, _FIXES[pattern.kind])
