"""Charts the memory of live activations over one inference."""

import math

import plotly.graph_objects as go

from rooflight import units
from rooflight.analysis.memory import live_activations
from rooflight.reporting.blocks import View
from rooflight.reporting.charts import frame
from rooflight.reporting.palette import ACCENT, faded

TITLE = "Live activations"
HOW_TO_READ = (
    "The minimum memory that inputs and outputs need while each kernel runs, not counting weights or scratch buffers."
)


def steps(view: View) -> dict[int, int]:
    """Returns live bytes by kernel index. A long run keeps the maximum of each stretch, so that no peak is lost."""
    live = live_activations(view.analysis)
    stride = max(1, math.ceil(len(live) / view.lens.marks))
    highest = (max(range(i, min(i + stride, len(live))), key=live.__getitem__) for i in range(0, len(live), stride))
    return {index: live[index] for index in highest}


def draw(view: View) -> go.Figure:
    data, kernels = steps(view), view.analysis.kernels
    if not data:
        return frame.empty("Live memory is unknown: this run does not name its tensors.")
    peak = max(data, key=data.__getitem__)
    trace = {
        "type": "scatter",
        "mode": "lines+markers",
        "x": [index + 1 for index in data],
        "y": [nbytes / 1e6 for nbytes in data.values()],
        "fill": "tozeroy",
        "fillcolor": faded(ACCENT, 0.2),
        "line": {"color": ACCENT, "width": 1.5, "shape": "hvh"},
        "marker": {"size": 6 if len(data) < 60 else 1},
        "hovertext": [frame.hover(kernels[i].kernel.name, f"{units.size(nbytes)} live") for i, nbytes in data.items()],
        "hoverinfo": "text",
        "customdata": list(data),
    }
    text = f"Peak: {units.size(data[peak])} at {frame.escape(kernels[peak].kernel.op, 30)}"
    side = "right" if peak > len(kernels) / 2 else "left"
    return frame.figure(
        [trace],
        360,
        annotations=[
            {
                "text": text,
                "x": peak + 1,
                "y": data[peak] / 1e6,
                "xanchor": side,
                "yanchor": "bottom",
                "showarrow": False,
            }
        ],
        xaxis={"title": {"text": "Kernel, in order of execution (number)"}, "showgrid": False},
        yaxis={"title": {"text": "Live activations (MB)"}, "range": [0, data[peak] / 1e6 * 1.15]},
    )
