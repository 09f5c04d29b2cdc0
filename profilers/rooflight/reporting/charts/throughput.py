"""Charts a throughput search's items a second against p99."""

from typing import Any

import plotly.graph_objects as go

from rooflight import units
from rooflight.experiments.throughput.results import Throughput, layout_label
from rooflight.records.serving import LoadCell
from rooflight.reporting import throughput_facts
from rooflight.reporting.charts import frame
from rooflight.reporting.charts.series import series_style
from rooflight.reporting.palette import FAINT, NEUTRAL

TITLE = "Items a second against p99"
HOW_TO_READ = (
    "Up and left is better. A line joins the batches of one arrangement of callers and threads, and the best setting "
    "is ringed. A hollow point had too few calls for a p99, and stands at its slowest call."
)


def series(result: Throughput) -> dict[str, list[LoadCell]]:
    found: dict[str, list[LoadCell]] = {}
    for cell in result.cells:
        dtype = f"{cell.setting.dtype}, " if len(result.variants) > 1 else ""
        found.setdefault(dtype + layout_label(cell.setting, result.has_streams), []).append(cell)
    return found


def draw(result: Throughput) -> go.Figure:
    traces = [_trace(result, index, name, cells) for index, (name, cells) in enumerate(series(result).items())]
    times_ms = [cell.tail_ms for cell in result.cells] + ([result.max_p99_ms] if result.max_p99_ms else [])
    left, right = min(times_ms) / 1.3, max(times_ms) * 1.3
    top = max(cell.items_per_s for cell in result.cells) * 1.15
    if best := result.best:
        ring = {"symbol": "circle-open", "size": 26, "color": NEUTRAL, "line": {"width": 2}}
        point = {"type": "scatter", "x": [best.tail_ms], "y": [best.items_per_s], "hoverinfo": "skip"}
        text = {"text": [f"<b>best: batch {best.setting.batch:,}</b>"], "textposition": "top center"}
        traces.append(point | text | {"mode": "markers+text", "marker": ring, "showlegend": False, "cliponaxis": False})
    if limit := result.max_p99_ms:
        area = {"x": [limit, right, right, limit], "y": [0, 0, top, top], "fill": "toself", "fillcolor": FAINT}
        name = f"over the limit of {units.ms(limit)}"
        traces.insert(0, area | {"type": "scatter", "mode": "none", "name": name, "hoverinfo": "skip"})
    return frame.figure(
        traces,
        460,
        showlegend=True,
        xaxis=frame.log_axis("p99 latency of a batch (ms)", left, right),
        yaxis={"title": {"text": "Items a second"}, "range": [0, top]},
    )


def _trace(result: Throughput, index: int, name: str, cells: list[LoadCell]) -> dict[str, Any]:
    colour, symbol = series_style(index)
    symbols = [symbol if cell.p99_ms else f"{symbol}-open" for cell in cells]
    return {
        "type": "scatter",
        "mode": "lines+markers",
        "name": frame.escape(name),
        "x": [cell.tail_ms for cell in cells],
        "y": [cell.items_per_s for cell in cells],
        "marker": {"color": colour, "symbol": symbols, "size": 10, "line": {"color": colour, "width": 1.5}},
        "line": {"color": colour, "width": 1.5},
        "hovertext": [
            frame.hover(
                throughput_facts.name(result, cell),
                f"{units.number(cell.items_per_s)} items a second, with {throughput_facts.tail(cell)}",
                f"{cell.cpu_cores:.1f} cores, {units.size(cell.peak_memory_bytes)}",
                ", ".join(throughput_facts.flags(result, cell)),
            )
            for cell in cells
        ],
        "hoverinfo": "text",
    }
