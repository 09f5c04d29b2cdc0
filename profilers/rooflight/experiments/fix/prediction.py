"""What the advice expects of each fix."""

from rooflight.analysis.advice.rules import RULES
from rooflight.analysis.results import Analysis


def predicted_ms(analysis: Analysis) -> dict[str, float]:
    """By fix id. It includes findings too small to be advised, and counts each kernel's time once."""
    findings = sorted((finding for rule in RULES for finding in rule(analysis)), key=lambda each: -each.weight)
    totals: dict[str, float] = {}
    counted: dict[str, set[int]] = {}
    for finding in findings:
        if (
            finding.fix
            and finding.recoverable_ms
            and counted.setdefault(finding.fix, set()).isdisjoint(finding.kernels)
        ):
            counted[finding.fix].update(finding.kernels)
            totals[finding.fix] = totals.get(finding.fix, 0) + finding.recoverable_ms
    return totals
