"""Charts one inference from start to end, with a lane for each device."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import plotly.graph_objects as go

from rooflight import units
from rooflight.analysis.results import KernelResult
from rooflight.reporting.blocks import View, main_category, time_by_category
from rooflight.reporting.charts import frame
from rooflight.reporting.palette import ACCENT, NAMES, NEUTRAL, colour_of, faded

TITLE = "Timeline"
HOW_TO_READ = (
    "Kernels end to end, in the order they ran and without the tracer's gaps. Drag to zoom; double-click to go back."
)


@dataclass
class Span:
    lane: str
    start_ms: float
    end_ms: float
    kernels: list[KernelResult]


def lane_of(result: KernelResult) -> str:
    kernel = result.kernel
    if kernel.added == "copy":
        return "host-device copies"
    return kernel.provider + {"host": " (enqueue time)", "isolated": " (isolated)"}.get(kernel.timing, "")


def starts_ms(kernels: Sequence[KernelResult]) -> list[float]:
    """Returns each kernel's start, then the last one's end.

    The kernels are laid end to end, because the recorded start times include the tracer's overhead.
    """
    return list(accumulate(((kernel.time_ms or 0) if kernel.counted else 0 for kernel in kernels), initial=0.0))


def spans(view: View, lane: Callable[[KernelResult], str], merge_under_ms: float) -> list[Span]:
    """Returns the kernels' spans, merging neighbours in a lane for as long as the result is under `merge_under_ms`."""
    starts = starts_ms(view.analysis.kernels)
    found: list[Span] = []
    for kernel in view.kernels:
        if not kernel.time_ms:
            continue
        start, end, name = starts[kernel.index], starts[kernel.index + 1], lane(kernel)
        if found and found[-1].lane == name and found[-1].end_ms == start and end - found[-1].start_ms < merge_under_ms:
            found[-1].end_ms = end
            found[-1].kernels.append(kernel)
        else:
            found.append(Span(name, start, end, [kernel]))
    return found


def draw(view: View) -> go.Figure:
    total_ms = view.analysis.kernel_ms
    work = spans(view, lane_of, total_ms / view.display_options.marks)
    if not work:
        return frame.empty("No timed kernels to show.")
    devices = list(dict.fromkeys(span.lane for span in work))
    depth = _layer_depth(view)
    layers = spans(view, lambda kernel: "/".join(kernel.module.split("/")[:depth]), math.inf)
    layers = [span for span in layers if span.lane and span.end_ms - span.start_ms > total_ms / 300]
    rotary = [span for span in spans(view, lambda k: k.pattern or "", math.inf) if span.lane == "rotary_embedding"]
    lanes = ["modules"] if layers else []
    first_device_row = len(lanes)
    lanes += [frame.escape(name, 30) for name in devices]
    if rotary:
        lanes.append("<b>rotary embedding</b>")
    traces, times_ms = [], time_by_category(view.kernels)
    for category, name in NAMES.items():
        if chosen := [span for span in work if main_category(span.kernels) == category]:
            rows = [first_device_row + devices.index(span.lane) for span in chosen]
            share = units.percent(view.analysis.share(times_ms[category]))
            traces.append(
                _bars(view, chosen, rows, colour_of(category, view.display_options.highlight))
                | {"name": frame.escape(f"{name} · {share}")}
            )
    if layers:
        traces.append(_layers(view, layers))
    if rotary:
        marker = {"color": ACCENT, "line": {"width": 1, "color": ACCENT}}  # the outline keeps a short span visible
        marks = _bars(view, rotary, [len(lanes) - 1] * len(rotary), ACCENT)
        traces.append(marks | {"showlegend": False, "marker": marker, "width": 0.5})
    return frame.figure(
        traces,
        110 + 75 * len(lanes),
        barmode="overlay",
        dragmode="zoom",
        showlegend=True,
        uniformtext={"minsize": 10, "mode": "hide"},
        xaxis={"title": {"text": "Kernel time since the start of the inference (ms)"}, "range": [0, total_ms]},
        yaxis=frame.rows_axis(lanes),
    )


def _layers(view: View, layers: list[Span]) -> dict[str, Any]:
    """Draws the lane of modules. A repeated layer is labelled with only its number, so that the label fits."""
    shades = [faded(NEUTRAL, 0.3 if number % 2 else 0.14) for number in range(len(layers))]
    return _bars(view, layers, [0] * len(layers), shades) | {
        "text": [frame.escape(re.sub(r".*[._](?=\d+$)", "", span.lane.rpartition("/")[2]), 30) for span in layers],
        "textposition": "inside",
        "insidetextanchor": "middle",
        "textangle": 0,
        "textfont": {"color": NEUTRAL},
        "hovertext": [frame.hover(span.lane, _time_and_share(view, span)) for span in layers],
        "customdata": None,
        "showlegend": False,
        "width": 0.5,
    }


def _layer_depth(view: View) -> int:
    """Returns the first depth of the module tree at which no single module takes most of the time."""
    for depth in range(2, 8):
        times: Counter[str] = Counter()
        for kernel in view.analysis.kernels:
            times["/".join(kernel.module.split("/")[:depth])] += round((kernel.time_ms or 0) * 1e6)
        if max(times.values()) < times.total() * 0.6:
            return depth
    return 2


def _bars(view: View, data: list[Span], rows: list[int], colour: str | list[str]) -> dict[str, Any]:
    slowest = [max(span.kernels, key=lambda kernel: kernel.time_ms or 0) for span in data]
    hovers = [
        frame.hover(
            kernel.label,
            kernel.kernel.op
            + (f", with {units.count(len(span.kernels) - 1, 'shorter kernel')}" if len(span.kernels) > 1 else ""),
            _time_and_share(view, span),
            NAMES[kernel.verdict.category],
        )
        for span, kernel in zip(data, slowest, strict=True)
    ]
    place = {"base": [span.start_ms for span in data], "y": rows, "width": 0.86}
    lengths = [span.end_ms - span.start_ms for span in data]
    return frame.row_bars(lengths, colour, hovers) | place | {"customdata": [kernel.index for kernel in slowest]}


def _time_and_share(view: View, span: Span) -> str:
    time_ms = span.end_ms - span.start_ms
    return f"{units.ms(time_ms)}, {units.percent(view.analysis.share(time_ms))} of kernel time"
