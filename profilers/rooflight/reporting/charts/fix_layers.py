"""Charts the error that each layer adds at a lower precision against the time that it saves."""

from typing import Any

import plotly.graph_objects as go

from rooflight import units
from rooflight.experiments.fix.results import FixReport, Layer
from rooflight.reporting.charts import frame
from rooflight.reporting.palette import BETTER, NEUTRAL, faded

TITLE = "Each layer's error against the time that it saves"
HOW_TO_READ = "Down and right is better. Each mark is one recipe on one layer, with every other layer left alone."
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "cross", "x", "star")


def draw(report: FixReport) -> go.Figure:
    known = [layer for layer in report.layers if layer.error is not None and layer.saved_ms is not None]
    if not known:
        return frame.empty("No layer has both an error and a time. That takes an error budget.")
    recipes = list(dict.fromkeys(layer.recipe for layer in known))
    traces = []
    for chosen in (False, True):  # Those in use are drawn on top.
        for index, recipe in enumerate(recipes):
            if layers := [layer for layer in known if (layer.recipe, layer.chosen) == (recipe, chosen)]:
                traces.append(_trace(layers, _SYMBOLS[index % len(_SYMBOLS)]))
    errors = [layer.error or 0 for layer in known]
    title = "Error added (relative L2)"
    y_axis = frame.log_axis(title, min(errors) / 2, max(errors) * 2) if min(errors) > 0 else {"title": {"text": title}}
    x_axis = {"title": {"text": "Time saved (ms)"}, "zeroline": True, "zerolinecolor": NEUTRAL, "rangemode": "tozero"}
    return frame.figure(traces, 380, showlegend=True, xaxis=x_axis, yaxis=y_axis)


def _trace(layers: list[Layer], symbol: str) -> dict[str, Any]:
    recipe, chosen = layers[0].recipe, layers[0].chosen
    return {
        "type": "scatter",
        "mode": "markers",
        "name": frame.escape(f"{recipe}, used" if chosen else recipe),
        "x": [layer.saved_ms for layer in layers],
        "y": [layer.error for layer in layers],
        "marker": {"color": BETTER if chosen else faded(NEUTRAL, 0.55), "size": 9, "symbol": symbol},
        "hovertext": [
            frame.hover(
                layer.name,
                layer.module,
                f"{layer.op} as {recipe}",
                f"Adds an error of {units.number(layer.error, 2)}, and saves {units.ms(layer.saved_ms)}",
            )
            for layer in layers
        ],
        "hoverinfo": "text",
    }
