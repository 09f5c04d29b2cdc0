"""Charts the speed against the error of each model that the precision search measured."""

from typing import Any

import plotly.graph_objects as go

from rooflight import units
from rooflight.experiments.fix.results import CurvePoint, FixReport
from rooflight.reporting.charts import frame
from rooflight.reporting.fix_facts import is_pareto_optimal
from rooflight.reporting.palette import ACCENT, BETTER, NEUTRAL, faded

TITLE = "Speed against error"
HOW_TO_READ = (
    "Up and left is better. Errors are from the search's own samples, and speeds from its short races against the "
    "model before any layer's precision was lowered."
)


def draw(report: FixReport) -> go.Figure:
    if not report.curve:
        return frame.empty("No lower precision was measured. That takes an error budget.")
    optimal = [point for point in report.curve if is_pareto_optimal(point, report)]
    beaten = [point for point in report.curve if point not in optimal]
    written = [point for point in report.curve if point.chosen]
    traces = [
        _trace("Pareto-optimal", optimal, report, {"color": BETTER, "size": 11}) | {"mode": "lines+markers"},
        _trace("Beaten", beaten, report, {"color": faded(NEUTRAL, 0.7), "size": 9}),
        _trace(
            "Written", written, report, {"color": ACCENT, "size": 21, "symbol": "circle-open", "line": {"width": 3}}
        ),
    ]
    budget = report.allowed_error
    dotted = {"color": NEUTRAL, "width": 1, "dash": "dot"}
    label = {"text": f"budget {budget:g}", "x": budget, "y": 0.04, "yref": "paper", "xanchor": "left"}
    largest_error = max(budget, *(point.error for point in report.curve)) or 1
    return frame.figure(
        [trace for trace in traces if trace["x"]],
        380,
        showlegend=True,
        shapes=[
            {"type": "line", "x0": budget, "x1": budget, "yref": "paper", "y0": 0, "y1": 1, "line": dotted},
            {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": 1, "y1": 1, "line": dotted},
        ],
        annotations=[label | {"showarrow": False}],
        xaxis={"title": {"text": "Output error"}, "range": [-0.03 * largest_error, 1.2 * largest_error]},
        yaxis={"title": {"text": "Speed"}, "ticksuffix": "×"},
    )


def _trace(name: str, points: list[CurvePoint], report: FixReport, marker: dict[str, Any]) -> dict[str, Any]:
    """Each point's `customdata` is its index in the curve, for a click on it."""
    return {
        "type": "scatter",
        "mode": "markers",
        "name": name,
        "x": [point.error for point in points],
        "y": [point.speedup for point in points],
        "customdata": [[report.curve.index(point)] for point in points],
        "marker": marker,
        "line": {"color": marker["color"], "width": 1.5},
        "hovertext": [
            frame.hover(
                f"{point.speedup:.2f}× at an error of {units.number(point.error, 2)}",
                point.change,
                f"Error budget: {point.budget:g}",
            )
            for point in points
        ],
        "hoverinfo": "text",
    }
