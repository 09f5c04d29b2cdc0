"""Runs every advice rule, and ranks what they find."""

from collections.abc import Callable, Iterable

from rooflight.analysis.advice import (
    below_roof,
    conversions,
    cpu_fallback,
    decomposed,
    kv_cache,
    shape_arithmetic,
    threads,
    weight_traffic,
)
from rooflight.analysis.advice.finding import Finding
from rooflight.analysis.results import Analysis

# Each rule, with the least share of the latency that makes it worth telling. A remedy that is one command and
# keeps the outputs is worth telling early; one that costs accuracy or work, or rests on a roof, must promise more.
RULES: dict[Callable[[Analysis], Iterable[Finding]], float] = {
    decomposed.find: 0.01,
    shape_arithmetic.find: 0.02,
    kv_cache.find: 0.02,
    cpu_fallback.find: 0.02,
    conversions.find: 0.02,
    below_roof.find: 0.05,
    weight_traffic.find: 0.1,
    threads.find: 0.1,
}


def advise(analysis: Analysis) -> tuple[Finding, ...]:
    """Largest first. Findings can overlap, so their times do not add up."""
    findings = (each for rule, least in RULES.items() for each in rule(analysis) if (each.share or 0) >= least)
    return tuple(sorted(findings, key=lambda finding: -finding.recoverable_ms))
