"""Charts a sweep's cells as a grid."""

import plotly.graph_objects as go

from rooflight import units
from rooflight.experiments.compare.results import Cell, Sweep
from rooflight.reporting import cells
from rooflight.reporting.charts import frame
from rooflight.reporting.palette import BETTER, faded

TITLE = "Matrix"
HOW_TO_READ = (
    "Latency, output error and peak memory. The greener a cell, the nearer it is to the fastest of its size or, if "
    "only sizes vary, to the fastest per item. A star marks the best."
)


def grid(sweep: Sweep) -> dict[tuple[str, str], Cell]:
    """Arranges the cells by row and column. The columns are input sizes if those vary, and dtypes otherwise."""
    if swept := cells.swept_sizes(sweep):
        return {(cells.settings_label(cell), cells.size_label(cell, swept)): cell for cell in sweep.cells}
    return {(cells.settings_label(cell, with_dtype=False), cell.spec.dtype): cell for cell in sweep.cells}


def relative_speed(sweep: Sweep, cell: Cell) -> float | None:
    """Returns a cell's speed as a fraction of the fastest cell's at the same size, or per item if it has no rival."""
    if not cells.has_rivals(sweep) and (best := cells.best(sweep)):
        best_ms, own_ms = cells.time_per_item_ms(sweep, best), cells.time_per_item_ms(sweep, cell)
        return best_ms / own_ms if best_ms and own_ms else None
    same_size = [each.latency_ms for each in sweep.cells if each.latency_ms and cells.sizes(each) == cells.sizes(cell)]
    return min(same_size) / cell.latency_ms if cell.latency_ms else None


def draw(sweep: Sweep) -> go.Figure:
    data = grid(sweep)
    rows, columns = (list(dict.fromkeys(place[axis] for place in data)) for axis in (0, 1))
    places = [(columns.index(column), rows.index(row), cell) for (row, column), cell in data.items()]
    heat = {
        "type": "heatmap",
        "x": [x for x, _, _ in places],
        "y": [y for _, y, _ in places],
        "z": [relative_speed(sweep, cell) for _, _, cell in places],
        "zmin": 0,
        "zmax": 1,
        "colorscale": [[0, faded(BETTER, 0.03)], [0.6, faded(BETTER, 0.13)], [1, faded(BETTER, 0.36)]],
        "showscale": False,
        "xgap": 4,
        "ygap": 4,
        "hoverinfo": "skip",
    }
    text = {
        "type": "scatter",
        "mode": "text",
        "textfont": {"size": 14},
        "x": heat["x"],
        "y": heat["y"],
        "text": [_text(sweep, cell, len(columns) <= 4) for _, _, cell in places],
        "hovertext": [frame.hover(c.name, c.error or units.ms(c.latency_ms), *_figures(c)) for _, _, c in places],
        "hoverinfo": "text",
    }
    x_axis = frame.rows_axis([frame.escape(column, 40) for column in columns]) | {
        "range": [-0.5, len(columns) - 0.5],
        "side": "top",
    }
    y_axis = frame.rows_axis([frame.escape(row, 44) for row in rows]) | {"range": [len(rows) - 0.5, -0.5]}
    return frame.figure(
        [heat, text],
        50 + 66 * len(rows),
        showlegend=False,
        xaxis=x_axis,
        yaxis=y_axis,
        margin={"l": 8, "r": 8, "t": 36, "b": 8},
    )


def _text(sweep: Sweep, cell: Cell, wide: bool) -> str:
    if cell.analysis is None:
        return "<i>failed</i>"
    title = f"<b>{'★ ' if cell is cells.best(sweep) else ''}{units.ms(cell.latency_ms)}</b>"
    if wide and cells.swept_sizes(sweep):
        title += f" · {units.ms(cells.time_per_item_ms(sweep, cell))} per item"
    if cell.disturbed:
        title += " <i>(busy)</i>"
    return f"{title}<br>" + (" · " if wide else "<br>").join(_figures(cell))


def _figures(cell: Cell) -> list[str]:
    memory = cell.analysis.run.peak_memory_bytes if cell.analysis else None
    return [f"error {units.number(cell.output_error, 2)}", units.size(memory)]
