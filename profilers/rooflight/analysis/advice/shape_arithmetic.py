"""Kernels that work out shapes on every inference, which static dimensions would fold into constants."""

from collections.abc import Iterator

from rooflight import units
from rooflight.analysis.advice.finding import (
    Finding,
    finding,
    time_in_words,
    time_ms,
    timed_kernels,
)
from rooflight.analysis.results import Analysis


def find(analysis: Analysis) -> Iterator[Finding]:
    graph = analysis.run.graph
    dims = (dim for name in graph.inputs for dim in graph.value(name).shape or ())
    dynamic = list(dict.fromkeys(dim or "unnamed" for dim in dims if not isinstance(dim, int)))
    members = [result for result in timed_kernels(analysis) if result.pattern == "shape_arithmetic"]
    if not dynamic or not members or analysis.run.decoding:  # a decoder's cache must be free to grow
        return
    count = sum(result.pattern == "shape_arithmetic" for result in analysis.kernels)
    text = (
        f"{units.count(count, 'kernel')} only work out shapes, and take {time_in_words(analysis, members)}. With the "
        "dynamic "
        f"dimensions made static ({', '.join(dynamic[:4])}) the runtime can fold those that follow from the inputs' "
        "shapes; the model then takes only that size."
    )
    title = "Make the dimensions static"
    yield finding(analysis, "shape-arithmetic", title, text, time_ms(members), members, "fix-dims")
