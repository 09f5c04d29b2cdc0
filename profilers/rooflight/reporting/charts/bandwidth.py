"""Charts each op's achieved bandwidth against the peak bandwidth of each memory level."""

import math
from typing import Any

import plotly.graph_objects as go

from rooflight import units
from rooflight.records.ceilings import DRAM, MemoryLevel
from rooflight.reporting.blocks import Block, View
from rooflight.reporting.charts import frame
from rooflight.reporting.palette import FAINT, NEUTRAL, TRANSPARENT, WORSE, colour_of

TITLE = "Bandwidth per op"
HOW_TO_READ = "Modelled bytes over measured time. A grey bar ends at the peak of the memory in use."
_LOG_AXIS_FROM = 8  # times the DRAM bandwidth; beyond that, a linear axis would squash the bars that matter


def peak_gbps(block: Block) -> float | None:
    return block.ceiling_gbps if block.group.gbps and block.category == "bandwidth" else None


def note(block: Block) -> str:
    if not block.group.gbps:
        return block.rate
    if block.is_above_peak:
        return f"{block.rate} <span style='color:{WORSE}'>above peak</span>"
    return f"{block.rate} isolated" if "isolated" in block.timings else block.rate


def draw(view: View) -> go.Figure:
    blocks, rest = view.top()
    if not blocks:
        return frame.empty("No kernels to show.")
    ceilings = view.analysis.run.ceilings
    rates, peaks = [block.group.gbps or None for block in blocks], list(map(peak_gbps, blocks))
    highest_gbps = max(filter(None, [*rates, *peaks, ceilings.dram_gbps]), default=1)
    # Leave out caches that are much faster than any op, or they would squash every bar.
    levels = [level for level in frame.distinct_levels(ceilings) if level.gbps <= highest_gbps * 1.2]
    right = max([highest_gbps, *(level.gbps for level in levels)]) * 1.06
    x_axis: dict[str, Any] = {"title": {"text": "Achieved bandwidth (GB/s)"}, "range": [0, right]}
    if ceilings.dram_gbps and highest_gbps > _LOG_AXIS_FROM * ceilings.dram_gbps > 0:
        x_axis = frame.log_axis("Achieved bandwidth (GB/s, log scale)", ceilings.dram_gbps / 30, right)
    hovers, click_targets = (
        list(map(frame.block_hover, blocks)),
        {"customdata": [block.members[0].index for block in blocks]},
    )
    colours = [colour_of(block.category, view.display_options.highlight) for block in blocks]
    padding = [""] if rest else []  # as many rows as the time chart has, so that the two line up side by side
    return frame.figure(
        [
            frame.row_bars([right] * len(blocks), TRANSPARENT, hovers)
            | click_targets,  # makes the whole row easy to point at
            frame.row_bars(peaks, FAINT, hovers) | click_targets | {"name": "ceiling"},
            frame.row_bars(rates, colours, hovers) | click_targets | {"name": "achieved"},
            {"type": "scatter", "x": [None], "y": [0], "yaxis": "y2"},  # an axis is drawn only if it has a trace
        ],
        frame.rows_height(len(blocks) + len(padding)),
        barmode="overlay",
        bargap=0.3,
        showlegend=False,
        shapes=list(map(_level_line, levels)),
        annotations=_level_labels(levels, x_axis),
        xaxis=x_axis | {"fixedrange": True, "showgrid": False},
        yaxis=frame.rows_axis([*frame.distinct_labels(blocks), *padding]),
        yaxis2=frame.rows_axis([*map(note, blocks), *padding])
        | {"overlaying": "y", "side": "right", "tickmode": "array"},
    )


def _level_line(level: MemoryLevel) -> dict[str, Any]:
    style = {"color": NEUTRAL, "width": 1, "dash": "dash" if level.name == DRAM else "dot"}
    return {"type": "line", "x0": level.gbps, "x1": level.gbps, "yref": "paper", "y0": 0, "y1": 1, "line": style}


def _level_labels(levels: list[MemoryLevel], axis: dict[str, Any]) -> list[dict[str, Any]]:
    """Labels the levels above their lines, at one of two heights. A label that would overlap at both is left out."""
    names: list[dict[str, Any]] = []
    min_distance = (axis["range"][1] - axis["range"][0]) / 6
    for level in levels:
        x = math.log10(level.gbps) if axis.get("type") == "log" else level.gbps
        used_shifts = {name["yshift"] for name in names if x - name["x"] < min_distance}
        if free_shifts := {0, 14} - used_shifts:
            shift = min(free_shifts)
            text = f"{frame.escape(level.name, 12)} {units.number(level.gbps, 2)}"
            place = {"x": x, "y": 1, "yref": "paper", "xanchor": "center", "yanchor": "bottom", "yshift": shift}
            names.append(place | {"text": text, "showarrow": False, "font": {"size": 12}})
    return names
