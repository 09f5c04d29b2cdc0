"""Runs every advice rule, and ranks what they find."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from rooflight.analysis.advice import (
    conversions,
    cpu_fallback,
    denormals,
    int8_arithmetic,
    kv_cache,
    listed_weights,
    memory_arena,
    nan_guards,
    padded_channels,
    reduced_intermediate,
    shape_arithmetic,
    single_thread,
    slow_fusion,
    slow_kernels,
    spinning,
    threads,
    unfused,
    weight_traffic,
)
from rooflight.analysis.advice.finding import Finding, whole_ms
from rooflight.analysis.results import Analysis

Rule = Callable[[Analysis], Iterable[Finding]]

# Each rule, with the smallest share of the latency that makes it worth showing. A remedy that is one command and keeps
# the outputs is shown early; one that costs accuracy or work must promise more.
CAUSES: dict[Rule, float] = {  # these say why particular kernels are slow
    denormals.find: 0,
    listed_weights.find: 0,
    nan_guards.find: 0.01,
    slow_fusion.find: 0.01,
    padded_channels.find: 0.02,
    reduced_intermediate.find: 0.02,
    single_thread.find: 0.02,
    unfused.find: 0.01,
    shape_arithmetic.find: 0.02,
    kv_cache.find: 0.02,
    cpu_fallback.find: 0.02,
    conversions.find: 0.02,
}
RULES: dict[Rule, float] = {
    **CAUSES,
    weight_traffic.find: 0.1,
    int8_arithmetic.find: 0.1,
    threads.find: 0.1,
    memory_arena.find: 0,
}
_MIN_UNEXPLAINED_SHARE = 0.05


def advise(analysis: Analysis) -> tuple[Finding, ...]:
    """Gives the findings, largest first. They can overlap, so their times do not add up."""
    findings = [*spinning.find(analysis)]
    explained: set[int] = set()
    for rule, min_share in RULES.items():
        for each in _apply(rule, analysis):
            if each.weight >= min_share:
                findings.append(each)
                explained.update(each.kernels if rule in CAUSES else ())
    unexplained = _apply(lambda each: slow_kernels.find(each, explained), analysis)
    findings += [each for each in unexplained if each.weight >= _MIN_UNEXPLAINED_SHARE]
    return tuple(sorted(findings, key=lambda each: -each.weight))


def _apply(rule: Rule, analysis: Analysis) -> Iterable[Finding]:
    """A rule reads a paced run's back-to-back times, as its remedy does not remove what the pauses cost.

    The shares are still of the paced latency.
    """
    steady = analysis.back_to_back
    if steady is None:
        return rule(analysis)
    scale = whole_ms(steady) / whole_ms(analysis) if whole_ms(analysis) else 0
    return [
        replace(
            each,
            text=f"{each.text} These times are for calls back to back." if each.kernels else each.text,
            share=each.share and each.share * scale,
            weight=each.weight * scale,
        )
        for each in rule(steady)
    ]
