"""Charts a sweep's latency against its output error, with the Pareto front."""

import math
from typing import Any

import plotly.graph_objects as go

from rooflight import units
from rooflight.experiments.compare.results import Cell, Sweep
from rooflight.reporting import cells
from rooflight.reporting.charts import frame, labels
from rooflight.reporting.charts.labels import LabelLayout
from rooflight.reporting.output_error import metric_label
from rooflight.reporting.palette import BETTER, NEUTRAL, faded

TITLE = "Latency against output error"
HOW_TO_READ = (
    "Down and left is better. Green cells are Pareto-optimal: no cell of their size is both faster and more accurate."
)


def points(sweep: Sweep) -> list[tuple[Cell, float, float]]:
    """Returns (cell, latency, output error) for each cell where both are known."""
    known = ((cell, cell.latency_ms, cell.output_error) for cell in sweep.cells)
    return [
        (cell, time_ms, error)
        for cell, time_ms, error in known
        if time_ms and error is not None and math.isfinite(error)
    ]


def draw(sweep: Sweep) -> go.Figure:
    data = points(sweep)
    if not data:
        return frame.empty("No cell has both a latency and an output error.")
    if len({cells.settings_label(cell) for cell, _, _ in data}) < 2:
        return frame.empty("Sweep two or more dtypes or providers to compare latency with output error.")
    errors = [error for _, _, error in data if error] or [1e-3]
    # A log axis has no zero, so results with no error are drawn at a labelled tick a decade below the rest.
    zero_position = 10.0 ** (math.floor(math.log10(min(errors))) - 1)
    times = [time_ms for _, time_ms, _ in data]
    runs = (cell.analysis.run for cell, _, _ in data if cell.analysis)
    metric = next(metric_label(run.accuracy) for run in runs if run.accuracy)
    y_axis = frame.log_axis(f"Output error ({metric})", zero_position / 3, max(errors) * 8)
    for index, tick in enumerate(y_axis["tickvals"]):
        if tick < zero_position * 9:
            y_axis["ticktext"][index] = "exactly 0" if math.isclose(tick, zero_position) else ""
    swept = cells.swept_sizes(sweep)
    fronts: dict[str, list[Cell]] = {}
    for cell in sweep.front:
        fronts.setdefault(cells.size_label(cell, swept), []).append(cell)
    layout = LabelLayout(min(times) / 1.5, max(times) * 1.5, zero_position / 3, max(errors) * 8)
    for _, time_ms, error in data:
        layout.reserve(time_ms, error or zero_position, 6)
    for cell, time_ms, error in sorted(data, key=lambda point: point[0] not in sweep.front):
        name = frame.escape(cell.name if swept else cells.settings_label(cell), 60)
        layout.place(
            name, [(time_ms, error or zero_position)], [labels.ABOVE, labels.RIGHT, labels.BELOW, labels.LEFT], gap_px=8
        )
    traces = [
        _trace([cell for cell, _, _ in data if cell not in sweep.front], zero_position, faded(NEUTRAL, 0.7), "markers")
    ]
    traces += [_trace(front, zero_position, BETTER, "lines+markers") for front in fronts.values()]
    x_axis = frame.log_axis("Median latency (ms)", layout.left, layout.right)
    return frame.figure(traces, 440, showlegend=False, annotations=layout.annotations, xaxis=x_axis, yaxis=y_axis)


def _trace(data: list[Cell], zero_position: float, colour: str, mode: str) -> dict[str, Any]:
    return {
        "type": "scatter",
        "mode": mode,
        "x": [cell.latency_ms for cell in data],
        "y": [cell.output_error or zero_position for cell in data],
        "marker": {"color": colour, "size": 11},
        "line": {"color": colour, "width": 1.5, "shape": "hv", "dash": "dot"},
        "hovertext": [
            frame.hover(c.name, units.ms(c.latency_ms), f"error {units.number(c.output_error)}") for c in data
        ],
        "hoverinfo": "text",
    }
