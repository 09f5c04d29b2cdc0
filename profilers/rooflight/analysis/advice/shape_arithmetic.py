"""Kernels that work out shapes on every inference, which fixed dimensions would fold into constants."""

from collections.abc import Iterator

from rooflight import units
from rooflight.analysis.advice.finding import Finding, block, cost_in_words, finding, measured
from rooflight.analysis.results import Analysis


def find(analysis: Analysis) -> Iterator[Finding]:
    graph = analysis.run.graph
    dims = (dim for name in graph.inputs for dim in graph.value(name).shape or ())
    open_dims = list(dict.fromkeys(dim or "unnamed" for dim in dims if not isinstance(dim, int)))
    members = [result for result in measured(analysis) if result.pattern == "shape_arithmetic"]
    if not open_dims or not members:
        return
    total = block(analysis, members)
    count = sum(result.pattern == "shape_arithmetic" for result in analysis.kernels)
    text = (
        f"{units.count(count, 'kernel')} only work out shapes, and take {cost_in_words(total)}. With the open "
        f"dimensions fixed ({', '.join(open_dims[:4])}) the runtime can fold those that follow from the inputs' "
        "shapes; the model then takes only that size."
    )
    title = "Fix the open dimensions"
    yield finding(analysis, "shape-arithmetic", title, text, total.time_ms or 0, total.kernels, "fix-dims")
