"""A pattern that runs as several kernels, where one fused pass would move fewer bytes."""

from collections.abc import Iterator

from rooflight import units
from rooflight.analysis.advice.finding import Finding, finding, time_in_words, time_ms, timed_kernels
from rooflight.analysis.pattern_totals import pattern_name
from rooflight.analysis.results import Analysis
from rooflight.backends.registry import PROVIDERS
from rooflight.records.ops import BATCHED_MATMUL_OPS


def find(analysis: Analysis) -> Iterator[Finding]:
    timed = {result.index: result for result in timed_kernels(analysis)}
    for pattern in analysis.patterns:
        group = pattern.total
        if pattern.runs_fused or not group.bytes or not pattern.fused_bytes or pattern.fused_bytes >= group.bytes:
            continue
        members = [timed[index] for index in group.kernels if index in timed]
        name = pattern_name(pattern.kind)
        text = (
            f"{name} runs unfused {units.count(len(pattern.matches), 'time')}, in {len(group.kernels):,} kernels that "
            f"take {time_in_words(analysis, members)} and move {units.size(group.bytes)}. "
            f"Fused, it would move {units.size(pattern.fused_bytes)}."
        )
        # Fusing keeps the matrix products' time.
        at_stake = [result for result in members if result.kernel.op not in BATCHED_MATMUL_OPS]
        # Rotary embedding only moves data. Fused attention and norms have kernels of their own, of unknown speed.
        is_rotary = pattern.kind == "rotary_embedding"
        gain_ms = time_ms(at_stake) * (1 - pattern.fused_bytes / group.bytes) if is_rotary else None
        rule = f"decomposed-{pattern.kind.replace('_', '-')}"
        title = f"Fuse the {name if name.startswith('RMS') else name.lower()}"
        yield finding(
            analysis, rule, title, text, gain_ms, at_stake, _fix_for(pattern.kind, analysis.run.provider.used)
        )


def _fix_for(kind: str, provider: str) -> str | None:
    if kind == "rotary_embedding":
        return "fuse-rotary"
    return "fuse-transformer" if provider in PROVIDERS and PROVIDERS[provider].runs_onnxruntime_fusions else None
