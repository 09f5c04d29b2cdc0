"""Charts the latency of every timed run, and its distribution."""

import plotly.graph_objects as go

from rooflight import units
from rooflight.analysis.times import overrun_count
from rooflight.reporting.blocks import View
from rooflight.reporting.charts import frame
from rooflight.reporting.palette import ACCENT, NEUTRAL, faded

TITLE = "Latency"
HOW_TO_READ = (
    "Each point is one run with tracing off; the band is the median's 95% interval. A step or a slope means drift."
)


def draw(view: View) -> go.Figure:
    run, latency = view.analysis.run, view.analysis.latency
    times = run.latencies_ms
    if not times:
        return frame.empty("Latency is unknown: this run holds no untraced timings.")
    runs = {
        "type": "scatter",
        "mode": "markers",
        "x": list(range(1, len(times) + 1)),
        "y": times,
        "marker": {"color": faded(ACCENT, 0.75), "size": 8 if len(times) < 200 else 4},
        "hovertemplate": "Run %{x}: %{y:.4~g} ms<extra></extra>",
    }
    histogram = {
        "type": "histogram",
        "y": times,
        "xaxis": "x2",
        "nbinsy": min(60, 8 + len(times) // 3),
        "marker": {"color": faded(ACCENT, 0.55)},
        "hovertemplate": "%{x} runs at %{y} ms<extra></extra>",
    }
    chart = frame.figure(
        [runs, histogram],
        380,
        showlegend=False,
        bargap=0.08,
        margin={"l": 8, "r": 110, "t": 24, "b": 44},
        xaxis={"title": {"text": "Run, in order"}, "domain": [0, 0.76], "showgrid": False},
        xaxis2={"title": {"text": "Runs (count)"}, "domain": [0.79, 1], "anchor": "y", "showgrid": False, "nticks": 3},
        yaxis={"title": {"text": "Latency (ms)"}},
    )
    full_width = {"xref": "paper", "x0": 0, "x1": 1, "layer": "below"}
    if latency.low is not None:
        chart.add_shape(
            full_width, type="rect", y0=latency.low, y1=latency.high, fillcolor=faded(ACCENT, 0.15), line_width=0
        )
    tail = ("p90", latency.p90) if latency.p99 is None else ("p99", latency.p99)
    lines = [("median", latency.median, "solid", "top"), (*tail, "dot", "bottom")]
    if overrun_count(run) and min(times) < (run.spec.interval_ms or 0):
        lines.append(("interval", run.spec.interval_ms, "dash", "middle"))
    for name, value, dash, side in lines:
        if value is not None:
            chart.add_shape(
                full_width, type="line", y0=value, y1=value, line={"color": NEUTRAL, "width": 1, "dash": dash}
            )
            text = f"{name} {units.ms(value)}"
            chart.add_annotation(text=text, xref="paper", x=1, y=value, xanchor="left", yanchor=side, showarrow=False)
    return chart
