"""Draws the roofline chart: achieved GFLOP/s against arithmetic intensity, under the device's peaks."""

import math
from dataclasses import dataclass
from typing import Any

import plotly.graph_objects as go

from rooflight import units
from rooflight.analysis.results import Category
from rooflight.records.ceilings import DRAM, Ceilings
from rooflight.reporting.blocks import Block, View
from rooflight.reporting.charts import frame, labels
from rooflight.reporting.charts.labels import LabelLayout
from rooflight.reporting.palette import COLOURS, NAMES, NEUTRAL, SYMBOLS, WORSE, colour_of, faded

TITLE = "Roofline"
HOW_TO_READ = (
    "Under a sloped line, memory bandwidth is the limit; under a flat one, peak FLOP/s. "
    "Large points take the most time, and the gap above a point is its room to improve."
)
_MAX_LABELS = 10


@dataclass(frozen=True)
class Point:
    block: Block
    intensity: float  # FLOP per byte
    gflops: float


def points(view: View) -> list[Point]:
    """Returns the blocks that have FLOPs, bytes and a usable time, slowest first."""
    return [
        Point(block, block.group.flops / block.group.bytes, block.group.gflops)
        for block in view.blocks
        if block.group.gbps and block.group.flops and block.group.bytes and block.group.gflops
    ][: view.display_options.marks]


def peaks(view: View) -> dict[str, float]:
    """Returns the peak GFLOP/s of the dtypes that the kernels compute in, or all peaks if none of those is known."""
    known = view.analysis.run.ceilings.gflops
    used = {kernel.compute_dtype for kernel in view.kernels if kernel.flops}
    return {dtype: peak for dtype, peak in known.items() if peak > 0 and (dtype in used or used.isdisjoint(known))}


def draw(view: View) -> go.Figure:
    data, roofs = points(view), peaks(view)
    if not data:
        return frame.empty("There is nothing to draw: no op has FLOPs, a byte count and a measured run time.")
    ceilings = view.analysis.run.ceilings
    ridges = [peak / level.gbps for peak in roofs.values() for level in ceilings.levels if level.gbps > 0]
    xs, ys = [point.intensity for point in data] + ridges, [point.gflops for point in data] + list(roofs.values())
    layout = LabelLayout(min(xs) / 3, max(xs) * 4, min(ys) / 2.5, max(ys) * 2.5)
    _label_points(data, layout)
    lines = _roof_lines(ceilings, roofs, layout)
    marks = [
        _marks(view, [p for p in data if p.block.category == b], b)
        for b in NAMES
        if any(p.block.category == b for p in data)
    ]
    return frame.figure(
        [*lines, *marks, *_rings(data)],
        470,
        showlegend=True,
        annotations=[*layout.annotations, *_omitted_note(view, data)],
        xaxis=frame.log_axis("Arithmetic intensity (FLOP/byte)", layout.left, layout.right),
        yaxis=frame.log_axis("Achieved arithmetic (GFLOP/s)", layout.bottom, layout.top),
    )


def _diameter_px(point: Point) -> float:
    return 8 + 34 * math.sqrt(max(point.block.group.share or 0, 0))


def _symbol(block: Block) -> str:
    is_hollow = "isolated" in block.timings and block.category != "unknown"  # a cross has no hollow form
    return f"{SYMBOLS[block.category]}-open-dot" if is_hollow else SYMBOLS[block.category]


def _marks(view: View, data: list[Point], category: Category) -> dict[str, Any]:
    colour = colour_of(category, view.display_options.highlight)
    return {
        "type": "scatter",
        "mode": "markers",
        "name": NAMES[category],
        "x": [point.intensity for point in data],
        "y": [point.gflops for point in data],
        "marker": {
            "color": colour,
            "opacity": 0.85,
            "size": [_diameter_px(point) for point in data],
            "symbol": [_symbol(point.block) for point in data],
            "line": {"width": 1, "color": "rgba(0, 0, 0, 0.35)"},
        },
        "hovertext": [frame.block_hover(point.block) for point in data],
        "hoverinfo": "text",
        "customdata": [point.block.members[0].index for point in data],
    }


def _rings(data: list[Point]) -> list[dict[str, Any]]:
    """Draws a ring around each point above its peak, and the legend entry for hollow points."""
    rings: list[dict[str, Any]] = []
    if above := [point for point in data if point.block.is_above_peak]:
        marker: dict[str, Any] = {
            "symbol": "circle-open",
            "color": WORSE,
            "size": [_diameter_px(point) * 1.3 + 7 for point in above],
        }
        rings.append(
            {
                "name": "Above peak",
                "x": [p.intensity for p in above],
                "y": [p.gflops for p in above],
                "marker": marker,
            }
        )
    if any("isolated" in point.block.timings for point in data):
        marker = {"symbol": "circle-open-dot", "color": NEUTRAL, "size": 10}
        rings.append({"name": "Hollow: isolated, replayed alone", "x": [None], "y": [None], "marker": marker})
    return [ring | {"type": "scatter", "mode": "markers", "hoverinfo": "skip"} for ring in rings]


def _roof_lines(ceilings: Ceilings, roofs: dict[str, float], layout: LabelLayout) -> list[dict[str, Any]]:
    lines = []
    highest = max(roofs.values(), default=layout.top)
    levels = frame.distinct_levels(ceilings)
    for dtype, peak in roofs.items():
        name = f"{frame.escape(dtype, 12)} {units.number(peak)} GFLOP/s"
        start = peak / levels[-1].gbps if levels else layout.left
        lines.append(_line(name, [start, layout.right], [peak, peak], faded(COLOURS["compute"], 0.8), True))
        spots = [(layout.right / (layout.right / layout.left) ** (0.002 + 0.13 * step), peak) for step in range(4)]
        layout.place(name, spots, [labels.ABOVE_LEFT, labels.BELOW_LEFT], COLOURS["compute"])
    for level in levels:
        name, dram = f"{frame.escape(level.name, 12)} {units.gbps(level.gbps)}", level.name == DRAM
        start, ridge = max(layout.left, layout.bottom / level.gbps), highest / level.gbps
        colour = faded(COLOURS["bandwidth"], 0.8 if dram else 0.5)
        lines.append(_line(name, [start, ridge], [start * level.gbps, highest], colour, dram))
        spots = [(x, x * level.gbps) for x in (start * (ridge / start) ** (part / 10) for part in (5, 3, 7, 9, 1))]
        side = labels.ABOVE_LEFT if level is levels[-1] and not dram else labels.BELOW_RIGHT
        layout.place(name, spots, [side], COLOURS["bandwidth"] if dram else NEUTRAL)
    return lines


def _line(name: str, x: list[float], y: list[float], colour: str, main: bool) -> dict[str, Any]:
    style = {"color": colour, "width": 2.2 if main else 1.2, "dash": "solid" if main else "dot"}
    return {
        "type": "scatter",
        "mode": "lines",
        "name": name,
        "x": x,
        "y": y,
        "line": style,
        "hoverinfo": "skip",
        "showlegend": False,
    }


def _label_points(data: list[Point], layout: LabelLayout) -> None:
    """Labels rotary embedding and the slowest blocks, as far as there is room."""
    for point in data[: 4 * _MAX_LABELS]:
        layout.reserve(point.intensity, point.gflops, _diameter_px(point) / 2)
    rotary = [point for point in data if point.block.is_rotary][:1]
    labelled = [*rotary, *(point for point in data[:_MAX_LABELS] if point not in rotary)]
    for point, label in zip(labelled, frame.distinct_labels([point.block for point in labelled]), strict=True):
        spot, gap = (
            [(point.intensity, point.gflops)],
            _diameter_px(point) * (0.75 if point.block.is_above_peak else 0.5) + 2,
        )
        layout.place(
            label,
            spot,
            [labels.BELOW, labels.RIGHT, labels.LEFT, labels.ABOVE],
            gap_px=gap,
            force=point in rotary,
        )


def _omitted_note(view: View, data: list[Point]) -> list[dict[str, Any]]:
    """Notes how many blocks are not drawn, and their share of the time."""
    count = len(view.blocks) - len(data)
    share = sum(block.group.share or 0 for block in view.blocks) - sum(p.block.group.share or 0 for p in data)
    reasons = "no FLOPs or no measured run time" + (", or too small" if len(data) == view.display_options.marks else "")
    text = frame.escape(f"Not drawn: {count:,} with {reasons} ({units.percent(round(abs(share), 9))} of time)")
    corner = {"xref": "paper", "yref": "paper", "x": 1, "y": 0, "xanchor": "right", "yanchor": "bottom"}
    return [corner | {"text": text, "showarrow": False, "font": {"size": 11, "color": NEUTRAL}}] if count else []
