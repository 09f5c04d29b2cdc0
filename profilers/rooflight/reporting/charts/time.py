"""Charts the time of each op, split by verdict."""

from dataclasses import dataclass
from typing import Any

import plotly.graph_objects as go

from rooflight import units
from rooflight.analysis.results import Category
from rooflight.reporting.blocks import View, time_by_category
from rooflight.reporting.charts import frame
from rooflight.reporting.palette import COLOURS, TRANSPARENT, colour_of

TITLE = "Time per op"
HOW_TO_READ = "Longer is slower. Each bar is split by what limits the kernels in it."


@dataclass(frozen=True)
class Row:
    label: str
    hover: str
    note: str
    times_ms: dict[Category, float]
    kernel: int | None  # one of its kernels, by which a click finds it


def rows(view: View) -> list[Row]:
    shown, rest = view.top()
    found = [
        Row(
            label,
            frame.block_hover(block),
            " · ".join([_time_and_share(view, block.group.time_ms), *block.timing_flags]),
            time_by_category(block.members),
            block.members[0].index,
        )
        for block, label in zip(shown, frame.distinct_labels(shown), strict=True)
    ]
    if rest:
        times = time_by_category(member for block in rest for member in block.members)
        known = any(block.group.time_ms is not None for block in rest)
        name, amount = f"{len(rest):,} more", _time_and_share(view, sum(times.values()) if known else None)
        found.append(Row(f"<i>{name}</i>", frame.hover(name, amount), amount, times, None))
    return found


def draw(view: View) -> go.Figure:
    data = rows(view)
    if not data:
        return frame.empty("No kernels to show.")
    ends = [sum(row.times_ms.values()) for row in data]
    right = max(end / max(0.35, 1 - len(row.note) / 50) for end, row in zip(ends, data, strict=True)) or 1
    bars = [
        _bars(data, [row.times_ms[category] for row in data], colour_of(category, view.display_options.highlight))
        | {"name": "Slow kernel" if category == "slow" else category.capitalize()}
        for category in COLOURS
        if any(row.times_ms[category] for row in data)
    ]
    # A transparent bar fills each row, so that even the shortest one is easy to point at.
    fill = _bars(data, [right - end for end in ends], TRANSPARENT) | {"showlegend": False}
    return frame.figure(
        [*bars, fill, frame.row_notes(ends, [frame.escape(row.note) for row in data])],
        frame.rows_height(len(data)),
        barmode="stack",
        bargap=0.3,
        showlegend=True,
        xaxis={"title": {"text": "Time per inference (ms)"}, "range": [0, right], "fixedrange": True},
        yaxis=frame.rows_axis([row.label for row in data]),
    )


def _bars(data: list[Row], lengths: list[float], colour: str) -> dict[str, Any]:
    return frame.row_bars(lengths, colour, [row.hover for row in data]) | {"customdata": [row.kernel for row in data]}


def _time_and_share(view: View, time_ms: float | None) -> str:
    if time_ms is None:
        return units.UNKNOWN
    return f"{units.ms(time_ms)} · {units.percent(view.analysis.share(time_ms))}" if time_ms else "too short to time"
