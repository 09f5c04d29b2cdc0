"""Achieved bandwidth against the ceilings."""

import math
from typing import Any

import plotly.graph_objects as go

from rooflight import units
from rooflight.records.ceilings import DRAM, MemoryLevel
from rooflight.reporting.blocks import Block, View
from rooflight.reporting.charts import frame
from rooflight.reporting.palette import CLEAR, FAINT, INK, WORSE, colour_of

TITLE = "Bandwidth per op"
HOW_TO_READ = "Modelled bytes over measured time. A grey track ends at the most that the op's memory allows."
_LINEAR_REACH = 8  # times the DRAM ceiling; past it, a linear axis would squash the bars that matter


def track(block: Block) -> float | None:
    return block.ceiling_gbps if block.group.gbps and block.bound == "bandwidth" else None


def note(block: Block) -> str:
    if not block.group.gbps:
        return block.rate
    flags = (
        f"<span style='color:{WORSE}'>above roof</span>"
        if block.is_above_peak
        else "isolated" * ("isolated" in block.timings)
    )
    return f"{block.rate} {flags}".strip()


def draw(view: View) -> go.Figure:
    blocks, rest = view.top()
    if not blocks:
        return frame.empty("No kernels to show.")
    ceilings = view.analysis.run.ceilings
    rates, tracks = [block.group.gbps or None for block in blocks], list(map(track, blocks))
    reach = max(filter(None, [*rates, *tracks, ceilings.dram_gbps]), default=1)
    # A far-off L1 would squash every bar.
    levels = [level for level in frame.distinct_levels(ceilings) if level.gbps <= reach * 1.2]
    right = max([reach, *(level.gbps for level in levels)]) * 1.06
    across: dict[str, Any] = {"title": {"text": "Achieved bandwidth (GB/s)"}, "range": [0, right]}
    if ceilings.dram_gbps and reach > _LINEAR_REACH * ceilings.dram_gbps > 0:
        across = frame.log_axis("Achieved bandwidth (GB/s, log scale)", ceilings.dram_gbps / 30, right)
    hovers, picks = list(map(frame.describe, blocks)), {"customdata": [block.members[0].index for block in blocks]}
    colours = [colour_of(block.bound, view.lens.highlight) for block in blocks]
    spare = [""] * bool(rest)  # as many rows as the time chart has, so that the two line up side by side
    return frame.figure(
        [
            frame.row_bars([right] * len(blocks), CLEAR, hovers) | picks,  # makes the whole row easy to point at
            frame.row_bars(tracks, FAINT, hovers) | picks | {"name": "ceiling"},
            frame.row_bars(rates, colours, hovers) | picks | {"name": "achieved"},
            {"type": "scatter", "x": [None], "y": [0], "yaxis": "y2"},  # an axis is drawn only if it has a trace
        ],
        frame.rows_height(len(blocks) + len(spare)),
        barmode="overlay",
        bargap=0.3,
        showlegend=False,
        shapes=list(map(_line, levels)),
        annotations=_names(levels, across),
        xaxis=across | {"fixedrange": True, "showgrid": False},
        yaxis=frame.rows_axis([*map(frame.label, blocks), *spare]),
        yaxis2=frame.rows_axis([*map(note, blocks), *spare])
        | {"overlaying": "y", "side": "right", "tickmode": "array"},
    )


def _line(level: MemoryLevel) -> dict[str, Any]:
    style = {"color": INK, "width": 1, "dash": "dash" if level.name == DRAM else "dot"}
    return {"type": "line", "x0": level.gbps, "x1": level.gbps, "yref": "paper", "y0": 0, "y1": 1, "line": style}


def _names(levels: list[MemoryLevel], axis: dict[str, Any]) -> list[dict[str, Any]]:
    """Above their lines, on alternate tiers. One that would still collide is left out."""
    names: list[dict[str, Any]] = []
    room = (axis["range"][1] - axis["range"][0]) / 6
    for level in levels:
        x = math.log10(level.gbps) if axis.get("type") == "log" else level.gbps
        for shift in sorted({0, 14} - {name["yshift"] for name in names if x - name["x"] < room})[:1]:
            text = f"{frame.plain(level.name, 12)} {units.number(level.gbps, 2)}"
            place = {"x": x, "y": 1, "yref": "paper", "xanchor": "center", "yanchor": "bottom", "yshift": shift}
            names.append(place | {"text": text, "showarrow": False, "font": {"size": 12}})
    return names
