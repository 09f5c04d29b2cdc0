"""Charts the memory of live activations over one inference."""

import math
from typing import Any

import plotly.graph_objects as go

from rooflight import units
from rooflight.analysis.memory import live_activations, measured_in_use
from rooflight.reporting.blocks import View
from rooflight.reporting.charts import frame
from rooflight.reporting.palette import ACCENT, BETTER, faded

TITLE = "Live activations"
HOW_TO_READ = (
    "Modelled: the least memory that inputs and outputs need while each kernel runs, without weights or scratch "
    "buffers. Measured, where the runtime reports it: what its arena has in use, in rounded-up blocks, without inputs."
)


def steps(view: View) -> dict[int, int]:
    """Returns the modelled live bytes by kernel index."""
    return _downsampled(dict(enumerate(live_activations(view.analysis))), view.display_options.marks)


def _downsampled(curve: dict[int, int], marks: int) -> dict[int, int]:
    """Downsamples a long run to the maximum of each interval, so that no peak is lost."""
    indices, stride = list(curve), max(1, math.ceil(len(curve) / marks))
    highest = (max(indices[i : i + stride], key=curve.__getitem__) for i in range(0, len(indices), stride))
    return {index: curve[index] for index in highest}


def _curve(view: View, data: dict[int, int], name: str, colour: str) -> dict[str, Any]:
    kernels = view.analysis.kernels
    return {
        "type": "scatter",
        "name": name,
        "mode": "lines+markers",
        "x": [index + 1 for index in data],
        "y": [nbytes / 1e6 for nbytes in data.values()],
        "line": {"color": colour, "width": 1.5, "shape": "hvh"},
        "marker": {"size": 6 if len(data) < 60 else 1},
        "hovertext": [frame.hover(kernels[i].label, f"{name}: {units.size(nbytes)}") for i, nbytes in data.items()],
        "hoverinfo": "text",
        "customdata": list(data),
    }


def draw(view: View) -> go.Figure:
    data, kernels = steps(view), view.analysis.kernels
    if not data:
        return frame.empty("Live memory is unknown: this run does not name its tensors.")
    peak = max(data, key=data.__getitem__)
    traces = [_curve(view, data, "Modelled", ACCENT) | {"fill": "tozeroy", "fillcolor": faded(ACCENT, 0.2)}]
    measured = _downsampled(measured_in_use(view.analysis), view.display_options.marks)
    if measured:
        traces.append(_curve(view, measured, "Measured", BETTER))
    top_mb = max([data[peak], *measured.values()]) / 1e6
    text = f"Peak: {units.size(data[peak])} modelled, at {frame.escape(kernels[peak].kernel.op, 30)}"
    side = "right" if peak > len(kernels) / 2 else "left"
    return frame.figure(
        traces,
        360,
        showlegend=bool(measured),
        annotations=[
            {
                "text": text,
                "x": peak + 1,
                "y": top_mb,
                "xanchor": side,
                "yanchor": "bottom",
                "showarrow": False,
            }
        ],
        xaxis={"title": {"text": "Kernel, in order of execution (number)"}, "showgrid": False},
        yaxis={"title": {"text": "Live activations (MB)"}, "range": [0, top_mb * 1.15]},
    )
