"""Runs every advice rule, and ranks what they find."""

from collections.abc import Callable, Iterable

from rooflight.advice import decomposed
from rooflight.advice.finding import Finding
from rooflight.analysis.results import Analysis

RULES: tuple[Callable[[Analysis], Iterable[Finding]], ...] = (decomposed.find,)
LEAST_SHARE = 0.02  # of the latency: a smaller gain is lost in the noise of measuring it


def advise(analysis: Analysis) -> tuple[Finding, ...]:
    """Largest first. Findings can overlap, so their times do not add up."""
    findings = (finding for rule in RULES for finding in rule(analysis) if (finding.share or 0) >= LEAST_SHARE)
    return tuple(sorted(findings, key=lambda finding: -finding.recoverable_ms))
