"""Charts how an answer's time splits between its first token and the rest."""

import plotly.graph_objects as go

from rooflight import units
from rooflight.experiments.generate.results import Generation
from rooflight.reporting.charts import frame
from rooflight.reporting.palette import ACCENT, faded

TITLE = "The time of a whole answer"
HOW_TO_READ = "The wait for the first token grows with the prompt, and the rest with the answer."


def draw(result: Generation) -> go.Figure:
    answers = [side.typical for side in result.sides]
    parts = {
        "First token": ([answer.first_token_ms for answer in answers], ACCENT),
        "The other tokens": ([sum(answer.steps_ms) for answer in answers], faded(ACCENT, 0.4)),
    }
    traces = [
        frame.row_bars(times_ms, colour, [frame.hover(name, units.ms(each)) for each in times_ms]) | {"name": name}
        for name, (times_ms, colour) in parts.items()
    ]
    totals_ms = [answer.total_ms for answer in answers]
    traces.append(frame.row_notes(totals_ms, list(map(units.ms, totals_ms))))
    return frame.figure(
        traces,
        frame.rows_height(len(answers)) + 20,
        barmode="stack",
        showlegend=True,
        xaxis={"title": {"text": "Time (ms)"}, "range": [0, max(totals_ms) * 1.1]},
        yaxis=frame.rows_axis([frame.escape(side.name, frame.MAX_LABEL_LENGTH) for side in result.sides]),
    )
