"""Charts how each op's time and verdict change with input size."""

import math
from typing import Any

import plotly.graph_objects as go

from rooflight import units
from rooflight.experiments.compare.results import Cell, Sweep
from rooflight.reporting import cells
from rooflight.reporting.blocks import Block, DisplayOptions, View
from rooflight.reporting.charts import frame
from rooflight.reporting.palette import COLOURS, NAMES, NEUTRAL, SYMBOLS, faded

TITLE = "Verdict by input size"
HOW_TO_READ = "Each line is a pattern or an op type. Where its points change colour, a different limit has taken over."
_MAX_LINES = 5
Curve = list[tuple[int, Block]]


def series(sweep: Sweep) -> dict[str, list[Cell]]:
    """Groups the measured cells that differ only in the first swept dimension, under a label of what they share."""
    swept = cells.swept_sizes(sweep)
    found: dict[str, list[Cell]] = {}
    for cell in sweep.cells if swept else ():
        if cell.analysis and cells.sizes(cell).get(swept[0], 0) > 0:
            name = ", ".join(filter(None, [cells.settings_label(cell), cells.size_label(cell, swept[1:])]))
            found.setdefault(name, []).append(cell)
    return found


def curves(chosen: list[Cell], size: str) -> dict[str, Curve]:
    """Returns a curve for rotary embedding, and for each of the blocks that are slowest at the largest size."""
    ordered = sorted(chosen, key=lambda cell: cells.sizes(cell)[size])
    views = [
        (cells.sizes(cell)[size], View(cell.analysis, DisplayOptions(rows=_MAX_LINES)))
        for cell in ordered
        if cell.analysis
    ]
    found: dict[str, Curve] = {block.group.name: [] for block in views[-1][1].top()[0]}
    for value, view in views:
        for block in view.blocks:
            if block.group.name in found and block.group.time_ms:
                found[block.group.name].append((value, block))
    return {name: curve for name, curve in found.items() if curve}


def draw(sweep: Sweep, which: str | None = None) -> go.Figure:
    choices = series(sweep)
    if not choices:
        return frame.empty("Sweep a dimension to see verdicts change with size.")
    size = cells.swept_sizes(sweep)[0]
    data = curves(choices[which or next(iter(choices))], size)
    points = [point for curve in data.values() for point in curve]
    if not points:
        return frame.empty("No op was long enough to time.")
    traces = [
        _trace(curve)
        | {
            "mode": "lines",
            "line": {"color": faded(NEUTRAL, 0.5), "width": 1.5},
            "showlegend": False,
            "hoverinfo": "skip",
        }
        for curve in data.values()
    ]
    for category, name in NAMES.items():
        if chosen := [(value, block) for value, block in points if block.category == category]:
            marker = {"color": COLOURS[category], "symbol": SYMBOLS[category], "size": 12}
            traces.append(_trace(chosen) | {"mode": "markers", "marker": marker, "name": name})
    values, times = sorted({value for value, _ in points}), [block.group.time_ms or 0 for _, block in points]
    x_axis = frame.log_axis(frame.escape(f"{size} (count)", 60), values[0] / 1.3, values[-1] * 1.15)
    return frame.figure(
        traces,
        400,
        showlegend=True,
        margin={"l": 8, "r": 300, "t": 34, "b": 44},
        annotations=_line_labels([curve[-1][1] for curve in data.values()], math.log10(max(times) / min(times) * 4)),
        xaxis=x_axis | {"tickvals": values, "ticktext": [f"{value:,}" for value in values]},
        yaxis=frame.log_axis("Time per inference (ms)", min(times) / 2, max(times) * 2),
    )


def _trace(points: Curve) -> dict[str, Any]:
    return {
        "type": "scatter",
        "x": [value for value, _ in points],
        "y": [block.group.time_ms for _, block in points],
        "hovertext": [frame.block_hover(block) for _, block in points],
        "hoverinfo": "text",
    }


def _line_labels(blocks: list[Block], decades: float) -> list[dict[str, Any]]:
    """Labels the ends of the lines, moving a label down where it would overlap the one above."""
    names: list[dict[str, Any]] = []
    for block in sorted(blocks, key=lambda block: -(block.group.time_ms or 0)):
        y = min([math.log10(block.group.time_ms or 1), *(name["y"] - decades / 19 for name in names)])
        text = f"{frame.label(block)} · {frame.escape(units.percent(block.group.share))}"
        names.append({"text": text, "xref": "paper", "x": 1, "y": y, "xanchor": "left", "showarrow": False})
    return names
