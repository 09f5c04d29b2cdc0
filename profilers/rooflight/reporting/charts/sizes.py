"""Charts the latency at each size of the samples, beside that size's first call."""

import plotly.graph_objects as go

from rooflight import units
from rooflight.analysis.sizes import ELEMENTS, by_size
from rooflight.reporting.blocks import View
from rooflight.reporting.calls import size_label
from rooflight.reporting.charts import frame
from rooflight.reporting.palette import ACCENT, NEUTRAL

TITLE = "Latency by size"
HOW_TO_READ = (
    "One session met the sizes in turn. The line is each size's median, and the gap up to its first call is what a new "
    "size costs. The session's very first call, which also pays for its start, is left out."
)


def draw(view: View) -> go.Figure:
    if (sizes := by_size(view.analysis.run)) is None:
        return frame.empty("Only one size was timed. Give samples of several sizes as the inputs.")
    new = [result for result in sizes.results if not result.is_first]
    later_calls = {
        "type": "scatter",
        "mode": "lines+markers",
        "name": "Later calls",
        "x": [result.size for result in sizes.results],
        "y": [result.latency.median for result in sizes.results],
        "line": {"color": ACCENT},
        "marker": {"size": 8},
        "hovertext": [
            frame.hover(
                size_label(sizes, result),
                f"Median of {units.count(len(result.timing.latencies_ms), 'call')}: {units.ms(result.latency.median)}",
                f"{units.count(result.timing.samples, 'sample')} of this size",
            )
            for result in sizes.results
        ],
        "hoverinfo": "text",
    }
    first_calls = {
        "type": "scatter",
        "mode": "markers",
        "name": "First call",
        "x": [result.size for result in new],
        "y": [result.timing.first_call_ms for result in new],
        "marker": {"color": NEUTRAL, "size": 9, "symbol": "diamond-open", "line": {"width": 2}},
        "hovertext": [
            frame.hover(size_label(sizes, result), f"First call: {units.ms(result.timing.first_call_ms)}")
            for result in new
        ],
        "hoverinfo": "text",
    }
    title = "Elements in the inputs that vary" if sizes.dimension == ELEMENTS else frame.escape(sizes.dimension, 60)
    return frame.figure(
        [later_calls, first_calls],
        340,
        showlegend=True,
        xaxis={"title": {"text": title}},
        yaxis={"title": {"text": "Latency (ms)"}, "rangemode": "tozero"},
    )
