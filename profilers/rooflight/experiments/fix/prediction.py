"""What a profile's findings predict that a rewrite will gain."""

from rooflight.analysis.advice.finding import Finding
from rooflight.analysis.advice.rules import RULES
from rooflight.analysis.results import Analysis
from rooflight.records.graph import Graph


def predict_ms(analysis: Analysis, fix: str, before: Graph, after: Graph) -> float | None:
    """Adds up the fix's findings, with those too small to be advised, and counts each kernel's time once.

    A rewrite that replaces nodes gets credit only for the findings whose nodes it mostly replaced. Returns None if
    there is no such finding, or if one of them has no figure.
    """
    analysis = analysis.back_to_back or analysis  # A rewrite does not remove what a pause costs.
    present = {node.name for node in before.nodes}
    removed = present - {node.name for node in after.nodes}
    findings = [each for rule in RULES for each in rule(analysis) if each.fix == fix]
    counted: set[int] = set()
    gains_ms = []
    for finding in sorted(findings, key=lambda each: -each.weight):
        nodes = _source_nodes(analysis, finding) & present
        was_treated = not removed or 2 * len(nodes & removed) > len(nodes)
        if was_treated and counted.isdisjoint(finding.kernels):
            if finding.recoverable_ms is None:
                return None
            counted.update(finding.kernels)
            gains_ms.append(finding.recoverable_ms)
    return sum(gains_ms) if gains_ms else None


def _source_nodes(analysis: Analysis, finding: Finding) -> set[str]:
    return {name for index in finding.kernels for name in analysis.kernels[index].kernel.source_nodes}
