"""Charts the latency of each run in a comparison."""

from dataclasses import dataclass

import plotly.graph_objects as go

from rooflight import units
from rooflight.experiments.compare.results import Comparison
from rooflight.reporting.charts import frame
from rooflight.reporting.palette import BETTER, NEUTRAL, WORSE, faded

TITLE = "Latency"
HOW_TO_READ = "Shorter is faster. A bar is coloured only if it differs from A by more than drift and noise can explain."
_AXIS_TITLES = {"latency": "Median latency (ms)", "kernel time": "Kernel time (ms): a trace has no latency"}
_COLOURS = {"faster": BETTER, "slower": WORSE, "no clear difference": faded(NEUTRAL, 0.55)}


@dataclass(frozen=True)
class Row:
    name: str
    latency_ms: float | None
    note: str
    colour: str


def rows(comparison: Comparison) -> list[Row]:
    found = [Row(comparison.names[0], comparison.changes[0].before_ms, "baseline", _COLOURS["no clear difference"])]
    for name, change in zip(comparison.names[1:], comparison.changes, strict=True):
        note: str = change.verdict if change.ratio else "cannot be compared"
        if change.ratio and change.verdict != "no clear difference":
            note = f"{units.number(max(change.ratio, 1 / change.ratio))}× {change.verdict}"
        found.append(Row(name, change.after_ms, note, _COLOURS[change.verdict]))
    return found


def draw(comparison: Comparison) -> go.Figure:
    data = rows(comparison)
    ends = [row.latency_ms or 0 for row in data]
    hovers = [frame.hover(row.name, units.ms(row.latency_ms), row.note) for row in data]
    bars = frame.row_bars([row.latency_ms for row in data], [row.colour for row in data], hovers)
    notes = [f"<b>{units.ms(row.latency_ms)}</b> · {row.note}" for row in data]
    return frame.figure(
        [bars, frame.row_notes(ends, notes)],
        70 + 46 * len(data),
        showlegend=False,
        bargap=0.35,
        margin={"l": 8, "r": 8, "t": 12, "b": 44},
        xaxis={
            "title": {"text": _AXIS_TITLES[comparison.changes[0].basis]},
            "range": [0, max(ends) * 1.3 or 1],
            "fixedrange": True,
        },
        yaxis=frame.rows_axis([frame.escape(row.name, 44) for row in data]),
    )
