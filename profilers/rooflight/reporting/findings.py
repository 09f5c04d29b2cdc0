"""Describes where in the model a finding is."""

from collections.abc import Sequence

from rooflight.analysis.advice.finding import Finding
from rooflight.analysis.results import Analysis
from rooflight.records.graph import Frame

_MAX_LISTED = 3


def locations(finding: Finding, analysis: Analysis | None = None) -> dict[str, str]:
    """Returns its slowest lines, the code of the first, and its nodes and shapes. The JSON report lists them all."""
    lines = lines_of(finding, analysis) if analysis else []
    found = {
        "Lines": _first_few([line.location for line in lines]),
        "Code": lines[0].code if lines else "",
        "Nodes": _first_few(finding.nodes),
        "Shapes": _first_few(finding.shapes),
    }
    return {name: text for name, text in found.items() if text}


def lines_of(finding: Finding, analysis: Analysis) -> list[Frame]:
    """Returns the source lines of a finding's kernels, the one where they take the most time first."""
    times_ms: dict[Frame, float] = {}
    for result in (analysis.kernels[index] for index in finding.kernels):
        if result.source:
            times_ms[result.source] = times_ms.get(result.source, 0) + (result.time_ms or 0)
    return sorted(times_ms, key=lambda line: -times_ms[line])


def _first_few(items: Sequence[str]) -> str:
    more = [f"and {len(items) - _MAX_LISTED:,} more"] if len(items) > _MAX_LISTED else []
    return "; ".join([*items[:_MAX_LISTED], *more])
