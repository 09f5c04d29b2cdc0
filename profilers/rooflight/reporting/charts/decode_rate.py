"""Charts a decoder's tokens a second as its cache grows."""

import plotly.graph_objects as go

from rooflight import units
from rooflight.experiments.generate.results import Generation
from rooflight.reporting.charts import frame
from rooflight.reporting.charts.series import series_style
from rooflight.reporting.generation_facts import stretches

TITLE = "Tokens a second as the cache grows"
HOW_TO_READ = "Each point is a stretch of decode steps. Attention reads the whole cache in each, so expect a slow fall."


def draw(result: Generation) -> go.Figure:
    if result.new_tokens == 1:
        return frame.empty("An answer of one token has no decode steps.")
    traces, highest = [], 0.0
    for index, side in enumerate(result.sides):
        colour, symbol = series_style(index)
        points = stretches(side)
        highest = max(highest, *(each.tokens_per_s for each in points))
        texts = [f"{units.number(each.tokens_per_s)} tokens a second after {each.cached_tokens:,}" for each in points]
        traces.append(
            {
                "type": "scatter",
                "mode": "lines+markers",
                "name": frame.escape(side.name, 60),
                "x": [each.cached_tokens for each in points],
                "y": [each.tokens_per_s for each in points],
                "marker": {"color": colour, "symbol": symbol, "size": 7},
                "line": {"color": colour, "width": 2},
                "hovertext": [frame.hover(side.name, text) for text in texts],
                "hoverinfo": "text",
            }
        )
    return frame.figure(
        traces,
        360,
        showlegend=len(traces) > 1,
        xaxis={"title": {"text": "Tokens in the cache"}},
        yaxis={"title": {"text": "Tokens a second"}, "range": [0, highest * 1.1]},
    )
