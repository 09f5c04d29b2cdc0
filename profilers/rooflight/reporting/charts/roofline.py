"""Arithmetic speed against arithmetic intensity, under the device's roofs."""

import math
from dataclasses import dataclass
from typing import Any

import plotly.graph_objects as go

from rooflight import units
from rooflight.analysis.results import Bound
from rooflight.records.ceilings import DRAM, Ceilings
from rooflight.reporting.blocks import Block, View
from rooflight.reporting.charts import frame
from rooflight.reporting.charts.plane import Plane
from rooflight.reporting.palette import COLOURS, INK, NAMES, SYMBOLS, WORSE, colour_of, faded

TITLE = "Roofline"
HOW_TO_READ = (
    "Under a slope, memory is the limit; under the flat roof, arithmetic. "
    "Large points take the most time, and the gap above a point is its room to improve."
)
_LABELS = 10


@dataclass(frozen=True)
class Point:
    block: Block
    intensity: float  # FLOP per byte
    gflops: float


def points(view: View) -> list[Point]:
    """Slowest first. Only a block with arithmetic, traffic and a true time has a place here."""
    return [
        Point(block, block.group.flops / block.group.bytes, block.group.gflops)
        for block in view.blocks
        if block.group.gbps and block.group.flops and block.group.bytes and block.group.gflops
    ][: view.lens.marks]


def peaks(view: View) -> dict[str, float]:
    """The compute roofs of the dtypes that really compute."""
    known = view.analysis.run.ceilings.gflops
    used = {kernel.compute_dtype for kernel in view.kernels if kernel.flops}
    return {dtype: peak for dtype, peak in known.items() if peak > 0 and (dtype in used or used.isdisjoint(known))}


def draw(view: View) -> go.Figure:
    data, roofs = points(view), peaks(view)
    if not data:
        return frame.empty("No op here has all of a true time, a byte count and arithmetic, so none has a place.")
    ceilings = view.analysis.run.ceilings
    ridges = [peak / level.gbps for peak in roofs.values() for level in ceilings.levels if level.gbps > 0]
    xs, ys = [point.intensity for point in data] + ridges, [point.gflops for point in data] + list(roofs.values())
    plane = Plane(min(xs) / 3, max(xs) * 4, min(ys) / 2.5, max(ys) * 2.5)
    _name(data, plane)
    lines = _roofs(ceilings, roofs, plane)
    marks = [
        _marks(view, [p for p in data if p.block.bound == b], b) for b in NAMES if any(p.block.bound == b for p in data)
    ]
    return frame.figure(
        [*lines, *marks, *_rings(data)],
        470,
        showlegend=True,
        annotations=[*plane.labels, *_left_out(view, data)],
        xaxis=frame.log_axis("Arithmetic intensity (FLOP/byte)", plane.left, plane.right),
        yaxis=frame.log_axis("Achieved arithmetic (GFLOP/s)", plane.bottom, plane.top),
    )


def _size(point: Point) -> float:
    return 8 + 34 * math.sqrt(max(point.block.group.share or 0, 0))


def _marks(view: View, data: list[Point], bound: Bound) -> dict[str, Any]:
    colour = colour_of(bound, view.lens.highlight)
    return {
        "type": "scatter",
        "mode": "markers",
        "name": NAMES[bound],
        "x": [point.intensity for point in data],
        "y": [point.gflops for point in data],
        "marker": {
            "color": colour,
            "opacity": 0.85,
            "size": [_size(point) for point in data],
            "symbol": [
                SYMBOLS[bound] + "-open-dot" * ("isolated" in point.block.timings and bound != "unknown")
                for point in data
            ],
            "line": {"width": 1, "color": "rgba(0, 0, 0, 0.35)"},
        },
        "hovertext": [frame.describe(point.block) for point in data],
        "hoverinfo": "text",
        "customdata": [point.block.members[0].index for point in data],
    }


def _rings(data: list[Point]) -> list[dict[str, Any]]:
    """A ring round each point above its roof, and the key to hollow points."""
    rings: list[dict[str, Any]] = []
    if above := [point for point in data if point.block.is_above_peak]:
        marker: dict[str, Any] = {
            "symbol": "circle-open",
            "color": WORSE,
            "size": [_size(point) * 1.3 + 7 for point in above],
        }
        rings.append(
            {
                "name": "Above its roof",
                "x": [p.intensity for p in above],
                "y": [p.gflops for p in above],
                "marker": marker,
            }
        )
    if any("isolated" in point.block.timings for point in data):
        marker = {"symbol": "circle-open-dot", "color": INK, "size": 10}
        rings.append({"name": "Hollow: isolated, replayed alone", "x": [None], "y": [None], "marker": marker})
    return [ring | {"type": "scatter", "mode": "markers", "hoverinfo": "skip"} for ring in rings]


def _roofs(ceilings: Ceilings, roofs: dict[str, float], plane: Plane) -> list[dict[str, Any]]:
    lines = []
    highest = max(roofs.values(), default=plane.top)
    levels = frame.distinct_levels(ceilings)
    for dtype, peak in roofs.items():
        name = f"{frame.plain(dtype, 12)} {units.number(peak)} GFLOP/s"
        start = peak / levels[-1].gbps if levels else plane.left
        lines.append(_line(name, [start, plane.right], [peak, peak], faded(COLOURS["compute"], 0.8), True))
        spots = [(plane.right / (plane.right / plane.left) ** (0.002 + 0.13 * step), peak) for step in range(4)]
        plane.write(name, spots, ["above left", "below left"], COLOURS["compute"])
    for level in levels:
        name, dram = f"{frame.plain(level.name, 12)} {units.gbps(level.gbps)}", level.name == DRAM
        start, ridge = max(plane.left, plane.bottom / level.gbps), highest / level.gbps
        colour = faded(COLOURS["bandwidth"], 0.8 if dram else 0.5)
        lines.append(_line(name, [start, ridge], [start * level.gbps, highest], colour, dram))
        spots = [(x, x * level.gbps) for x in (start * (ridge / start) ** (part / 10) for part in (5, 3, 7, 9, 1))]
        side = "above left" if level is levels[-1] and not dram else "below right"
        plane.write(name, spots, [side], COLOURS["bandwidth"] if dram else INK)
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


def _name(data: list[Point], plane: Plane) -> None:
    """Rotary embedding and the slowest blocks, as far as there is room."""
    for point in data[: 4 * _LABELS]:
        plane.keep_clear(point.intensity, point.gflops, _size(point) / 2)
    rotary = [point for point in data if point.block.is_rotary][:1]
    for point in [*rotary, *(point for point in data[:_LABELS] if point not in rotary)]:
        spot, gap = [(point.intensity, point.gflops)], _size(point) * (0.75 if point.block.is_above_peak else 0.5) + 2
        plane.write(frame.label(point.block, 32), spot, ["below", "right", "left", "above"], None, gap, point in rotary)


def _left_out(view: View, data: list[Point]) -> list[dict[str, Any]]:
    count = len(view.blocks) - len(data)
    share = sum(block.group.share or 0 for block in view.blocks) - sum(p.block.group.share or 0 for p in data)
    reasons = "no arithmetic or no true time" + (", or too small" if len(data) == view.lens.marks else "")
    text = frame.plain(f"Not drawn: {count:,} with {reasons} ({units.percent(round(abs(share), 9))} of time)")
    corner = {"xref": "paper", "yref": "paper", "x": 1, "y": 0, "xanchor": "right", "yanchor": "bottom"}
    return [corner | {"text": text, "showarrow": False, "font": {"size": 11, "color": INK}}] if count else []
