"""Speed against error."""

import math
from typing import Any

import plotly.graph_objects as go

from rooflight import units
from rooflight.experiments.compare.results import Cell, Sweep
from rooflight.reporting import cells
from rooflight.reporting.charts import frame
from rooflight.reporting.charts.plane import Plane
from rooflight.reporting.palette import BETTER, INK, faded

TITLE = "Speed against error"
HOW_TO_READ = "Down and left is better. Green cells are the front: nothing of their size is both faster and more exact."


def points(sweep: Sweep) -> list[tuple[Cell, float, float]]:
    """Each cell whose latency and error are known, with the two."""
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
    if len({cells.setting(cell) for cell, _, _ in data}) < 2:
        return frame.empty("Sweep two or more dtypes or providers to weigh speed against error.")
    errors = [error for _, _, error in data if error] or [1e-3]
    # A log axis has no zero, so exact results get a line of their own, and a label, a decade below the rest.
    exact = 10.0 ** (math.floor(math.log10(min(errors))) - 1)
    times = [time_ms for _, time_ms, _ in data]
    up = frame.log_axis("Output error (relative L2)", exact / 3, max(errors) * 8)
    up["ticktext"] = [
        "exactly 0" if math.isclose(tick, exact) else text * (tick > exact * 9)
        for tick, text in zip(up["tickvals"], up["ticktext"], strict=True)
    ]
    swept = cells.swept_sizes(sweep)
    fronts: dict[str, list[Cell]] = {}
    for cell in sweep.front:
        fronts.setdefault(cells.size_label(cell, swept), []).append(cell)
    plane = Plane(min(times) / 1.5, max(times) * 1.5, exact / 3, max(errors) * 8)
    for _, time_ms, error in data:
        plane.keep_clear(time_ms, error or exact, 6)
    for cell, time_ms, error in sorted(data, key=lambda point: point[0] not in sweep.front):
        name = frame.plain(cell.name if swept else cells.setting(cell), 60)
        plane.write(name, [(time_ms, error or exact)], ["above", "right", "below", "left"], None, 8)
    traces = [_trace([cell for cell, _, _ in data if cell not in sweep.front], exact, faded(INK, 0.7), "markers")]
    traces += [_trace(front, exact, BETTER, "lines+markers") for front in fronts.values()]
    across = frame.log_axis("Median latency (ms)", plane.left, plane.right)
    return frame.figure(traces, 440, showlegend=False, annotations=plane.labels, xaxis=across, yaxis=up)


def _trace(data: list[Cell], exact: float, colour: str, mode: str) -> dict[str, Any]:
    return {
        "type": "scatter",
        "mode": mode,
        "x": [cell.latency_ms for cell in data],
        "y": [cell.output_error or exact for cell in data],
        "marker": {"color": colour, "size": 11},
        "line": {"color": colour, "width": 1.5, "shape": "hv", "dash": "dot"},
        "hovertext": [
            frame.hover(c.name, units.ms(c.latency_ms), f"error {units.number(c.output_error)}") for c in data
        ],
        "hoverinfo": "text",
    }
