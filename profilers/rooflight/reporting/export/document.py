"""A report as plain parts, which markdown.py and page.py each lay out. All of its text is unescaped."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import plotly.graph_objects as go

from rooflight.reporting.charts.catalogue import Titled
from rooflight.reporting.facts import Row
from rooflight.reporting.tiles import Tile


@dataclass(frozen=True)
class Section:
    """Its parts are shown in this order. A section that has only a title is left out."""

    title: str = ""
    notes: Sequence[str] = ()
    tiles: Sequence[Tile] = ()
    facts: Row | None = None
    rows: Sequence[Row] = ()
    code: str = ""
    draw: Callable[[], go.Figure] | None = None  # A chart, whose section Markdown leaves out.

    @property
    def is_empty(self) -> bool:
        return not (self.notes or self.tiles or self.facts or self.rows or self.code or self.draw)


@dataclass(frozen=True)
class Document:
    title: str
    chips: Sequence[str]
    headlines: Sequence[str]
    warnings: Sequence[object]  # They come before the sections, because a reader must not miss them.
    sections: Sequence[Section]


def chart_section(chart: Titled, draw: Callable[[], go.Figure], of: str = "") -> Section:
    return Section(f"{chart.TITLE}: {of}" if of else chart.TITLE, [chart.HOW_TO_READ], draw=draw)
