"""The layout, axes, labels and text escaping that all charts share."""

import math
from collections.abc import Sequence
from typing import Any

import plotly.graph_objects as go

from rooflight import units
from rooflight.analysis.labels import SEPARATOR, number_repeats
from rooflight.records.ceilings import DRAM, Ceilings, MemoryLevel
from rooflight.reporting.blocks import Block
from rooflight.reporting.facts import kernel_shapes
from rooflight.reporting.palette import ACCENT, FAINT, NAMES, NEUTRAL, TRANSPARENT
from rooflight.reporting.verdicts import evidence, time_split

# Plotly offers to upload a chart unless it is told not to.
CONFIG = {"displaylogo": False, "showSendToCloud": False, "responsive": True}
ROW_PX = 28
LABEL_LENGTH = 40
MAX_LABEL_LENGTH = 64  # labels that would look the same grow up to this

# Plotly reads tags and entities, MathJax reads $, templates read %, and Streamlit swaps some #colours.
_ENTITIES = {ord(sign): f"&#{ord(sign)};" for sign in "&<>$%#"} | {ord("\n"): " ", ord("\r"): " "}
_AXIS = {"gridcolor": FAINT, "zeroline": False, "automargin": True, "title": {"standoff": 8}}
_TEMPLATE = {"layout": {"font": {"color": NEUTRAL, "family": "system-ui, sans-serif"}, "xaxis": _AXIS, "yaxis": _AXIS}}


def figure(traces: list[dict[str, Any]], height: int, **layout: Any) -> go.Figure:
    """Creates a figure with a transparent background, which suits both light and dark pages."""
    base = {
        "template": _TEMPLATE,
        "height": height,
        "paper_bgcolor": TRANSPARENT,
        "plot_bgcolor": TRANSPARENT,
        "margin": {"l": 8, "r": 8, "t": 34, "b": 44},
        "font": {"size": 13},
        "hovermode": "closest",
        "hoverlabel": {"align": "left", "bgcolor": "#23262e", "bordercolor": "#555b68", "font": {"color": "#f2f3f5"}},
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "traceorder": "normal"},
        "modebar": {
            "bgcolor": TRANSPARENT,
            "color": NEUTRAL,
            "activecolor": ACCENT,
            "remove": ["sendChartToCloud", "select", "lasso", "zoomIn", "zoomOut", "autoScale"],
        },
    }
    return go.Figure(traces, base | layout)


def empty(reason: str) -> go.Figure:
    """Creates a placeholder figure that says why there is nothing to draw."""
    note = {"text": escape(reason), "showarrow": False, "xref": "paper", "yref": "paper", "x": 0.5, "y": 0.5}
    return figure([], 120, annotations=[note], xaxis={"visible": False}, yaxis={"visible": False})


def escape(text: str, width: int | None = None) -> str:
    """Escapes text so that Plotly shows it literally, and shortens it to `width`."""
    return (_shorten(text, width) if width else text).translate(_ENTITIES)


def _shorten(text: str, width: int) -> str:
    """A kernel's label keeps its layer and its op. Other text keeps its end, which is a path's most specific part."""
    if len(text) <= width:
        return text
    _, separator, op = text.rpartition(SEPARATOR)
    tail = len(separator + op) if separator and len(op) < width * 0.6 else width - width // 4 - 1
    return f"{text[: width - tail - 1].rstrip('.')}…{text[-tail:]}"


def hover(title: str, *lines: str) -> str:
    return "<br>".join([f"<b>{escape(title, 110)}</b>", *(escape(line, 140) for line in lines if line)])


def label(block: Block) -> str:
    return distinct_labels([block])[0]


def distinct_labels(blocks: Sequence[Block]) -> list[str]:
    """Labels the blocks of one chart, with the shortest labels that are still distinct."""
    for width in range(LABEL_LENGTH, MAX_LABEL_LENGTH + 1, 4):
        names = [_shorten(block.group.name, width) for block in blocks]
        if len(set(names)) == len(names):
            break
    return [_mark_rotary(block, escape(name)) for block, name in zip(blocks, number_repeats(names), strict=True)]


def _mark_rotary(block: Block, name: str) -> str:
    if block.is_rotary:
        return f"<b>{name}</b>" if block.is_named_rotary else f"{name} <b>· rotary</b>"
    return f"{name} <b>· includes rotary</b>" if block.contains_rotary else name


def block_hover(block: Block) -> str:
    """Returns the hover text of a block."""
    group, verdict = block.group, block.group.verdict
    level = f" in {verdict.limits.level}" if block.category == "bandwidth" and verdict.limits.level else ""
    efficiency = "" if verdict.efficiency is None else f", at {units.percent(verdict.efficiency)} of peak"
    return hover(
        group.name,
        kernel_shapes(block.members[0].kernel) if len(block.members) == 1 else f"{len(block.members):,} kernels",
        block.code,
        f"{units.ms(group.time_ms)}, {units.percent(group.share)} of kernel time",
        f"{NAMES[block.category]}{level}{efficiency}",
        ", ".join(filter(None, [evidence(group), time_split(group)])),
        f"Bytes: {units.size(group.bytes)}; {block.rate}",
        f"Arithmetic: {units.flops(group.flops)}",
        ", ".join(["rotary embedding", *block.flags] if block.is_rotary else block.flags),
    )


def distinct_levels(ceilings: Ceilings) -> list[MemoryLevel]:
    """Returns the memory levels, slowest first. Caches of the same bandwidth are merged into one, such as "L1/L2"."""
    names: dict[tuple[float, bool], list[str]] = {}
    for level in ceilings.levels:
        names.setdefault((level.gbps, level.name != DRAM), []).append(level.name)
    return [MemoryLevel("/".join(each), gbps) for (gbps, _), each in sorted(names.items()) if gbps > 0]


def rows_axis(labels: list[str]) -> dict[str, Any]:
    """Creates an axis with one row for each label. Rows are numbered, so that equal labels are not merged."""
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
    """Creates the text that follows the end of each row's bar."""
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
    """Creates a log axis with explicit tick labels, because Plotly's own print 2 and 5 for 20 and 500."""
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
