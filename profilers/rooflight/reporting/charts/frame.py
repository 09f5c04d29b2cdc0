"""What all charts share: their look, and text that Plotly shows as typed."""

import math
from collections.abc import Sequence
from typing import Any

import plotly.graph_objects as go

from rooflight import units
from rooflight.records.ceilings import DRAM, Ceilings, MemoryLevel
from rooflight.reporting.blocks import Block
from rooflight.reporting.palette import ACCENT, CLEAR, FAINT, INK, NAMES

# Plotly offers to upload a chart unless it is told not to.
CONFIG = {"displaylogo": False, "showSendToCloud": False, "responsive": True}
ROW_PX = 28

# Plotly reads tags and entities, MathJax reads $, templates read %, and Streamlit swaps some #colours.
_ENTITIES = {ord(sign): f"&#{ord(sign)};" for sign in "&<>$%#"} | {ord("\n"): " ", ord("\r"): " "}
_AXIS = {"gridcolor": FAINT, "zeroline": False, "automargin": True, "title": {"standoff": 8}}
_TEMPLATE = {"layout": {"font": {"color": INK, "family": "system-ui, sans-serif"}, "xaxis": _AXIS, "yaxis": _AXIS}}


def figure(traces: list[dict[str, Any]], height: int, **layout: Any) -> go.Figure:
    """Transparent, so that it suits a light page and a dark one."""
    base = {
        "template": _TEMPLATE,
        "height": height,
        "paper_bgcolor": CLEAR,
        "plot_bgcolor": CLEAR,
        "margin": {"l": 8, "r": 8, "t": 34, "b": 44},
        "font": {"size": 13},
        "hovermode": "closest",
        "hoverlabel": {"align": "left", "bgcolor": "#23262e", "bordercolor": "#555b68", "font": {"color": "#f2f3f5"}},
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "traceorder": "normal"},
        "modebar": {
            "bgcolor": CLEAR,
            "color": INK,
            "activecolor": ACCENT,
            "remove": ["sendChartToCloud", "select", "lasso", "zoomIn", "zoomOut", "autoScale"],
        },
    }
    return go.Figure(traces, base | layout)


def empty(reason: str) -> go.Figure:
    note = {"text": plain(reason), "showarrow": False, "xref": "paper", "yref": "paper", "x": 0.5, "y": 0.5}
    return figure([], 120, annotations=[note], xaxis={"visible": False}, yaxis={"visible": False})


def plain(text: str, width: int | None = None) -> str:
    """As typed, less its middle if it is longer than `width`: the end of a node's name tells most."""
    if width and len(text) > width:
        text = f"{text[: width // 4]}…{text[-(width - width // 4 - 1) :]}"
    return text.translate(_ENTITIES)


def hover(title: str, *lines: str) -> str:
    return "<br>".join([f"<b>{plain(title, 110)}</b>", *(plain(line, 140) for line in lines if line)])


def label(block: Block, width: int = 34) -> str:
    name = plain(block.group.name, width)
    if not block.is_rotary:
        return name + " <b>· rotary inside</b>" * block.contains_rotary
    return f"<b>{name}</b>" if "rotary" in block.group.name.casefold() else f"{name} <b>· rotary</b>"


def describe(block: Block) -> str:
    group, verdict = block.group, block.group.verdict
    level = f" in {verdict.level}" if block.bound == "bandwidth" and verdict.level else ""
    reach = "" if verdict.efficiency is None else f", at {units.percent(verdict.efficiency)} of its roof"
    return hover(
        group.name,
        block.members[0].kernel.op if len(block.members) == 1 else f"{len(block.members):,} kernels",
        f"{units.ms(group.time_ms)}, {units.percent(group.share)} of kernel time",
        f"{NAMES[block.bound]}{level}{reach}",
        f"Bytes: {units.size(group.bytes)}; {block.rate}",
        f"Arithmetic: {units.flops(group.flops)}",
        ", ".join(["rotary embedding"] * block.is_rotary + block.flags),
    )


def distinct_levels(ceilings: Ceilings) -> list[MemoryLevel]:
    """Slowest first. Caches of the same speed share one line and one name."""
    names: dict[tuple[float, bool], list[str]] = {}
    for level in ceilings.levels:
        names.setdefault((level.gbps, level.name != DRAM), []).append(level.name)
    return [MemoryLevel("/".join(each), gbps) for (gbps, _), each in sorted(names.items()) if gbps > 0]


def rows_axis(labels: list[str]) -> dict[str, Any]:
    """Rows are numbered, not named, so that two with the same label stay apart."""
    return {
        "tickvals": list(range(len(labels))),
        "ticktext": labels,
        "range": [len(labels) - 0.4, -0.6],
        "showgrid": False,
        "zeroline": False,
        "fixedrange": True,
        "ticks": "",
        "ticklabelstandoff": 6,
        "tickfont": {"size": 13},
    }


def rows_height(rows: int) -> int:
    return 90 + ROW_PX * max(rows, 2)


def row_bars(lengths: Sequence[float | None], colour: str | list[str], hovers: list[str]) -> dict[str, Any]:
    return {
        "type": "bar",
        "orientation": "h",
        "x": lengths,
        "y": list(range(len(lengths))),
        "marker": {"color": colour, "line": {"width": 0}},
        "hovertext": hovers,
        "hoverinfo": "text",
    }


def row_notes(ends: list[float], texts: list[str]) -> dict[str, Any]:
    """Text after the end of each row's bar."""
    return {
        "type": "scatter",
        "mode": "text",
        "x": ends,
        "y": list(range(len(ends))),
        "text": [f"&nbsp;{text}" for text in texts],
        "textposition": "middle right",
        "textfont": {"size": 13},
        "cliponaxis": False,
        "hoverinfo": "skip",
        "showlegend": False,
    }


def log_axis(title: str, low: float, high: float) -> dict[str, Any]:
    """Plotly's own log ticks print 2 and 5 for 20 and 500."""
    decades = math.log10(high / low)
    steps = (1, 1.5, 2, 3, 5, 7) if decades < 1.2 else (1, 2, 5) if decades < 2.5 else (1,)
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    ticks = [step * 10.0**power for power in powers for step in steps]
    return {
        "title": {"text": title},
        "type": "log",
        "range": [math.log10(low), math.log10(high)],
        "tickvals": ticks,
        "ticktext": [f"{tick:,.9g}" for tick in ticks],
        "showgrid": True,
    }
