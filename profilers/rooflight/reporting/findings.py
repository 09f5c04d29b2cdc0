"""Where a finding lies, in a few lines."""

from collections.abc import Sequence

from rooflight.analysis.advice.finding import Finding

_MAX_LISTED = 3


def locations(finding: Finding) -> dict[str, str]:
    """Returns its slowest nodes and shapes. The JSON report lists them all."""
    found = {"Nodes": _first_few(finding.nodes), "Shapes": _first_few(finding.shapes)}
    return {name: text for name, text in found.items() if text}


def _first_few(items: Sequence[str]) -> str:
    more = [f"and {len(items) - _MAX_LISTED:,} more"] if len(items) > _MAX_LISTED else []
    return "; ".join([*items[:_MAX_LISTED], *more])
