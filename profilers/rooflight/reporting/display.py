"""Displays a report that is the last value of a notebook cell."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, ClassVar, TypeVar

from rooflight.coercion import as_value
from rooflight.errors import RooflightError, suggest

if TYPE_CHECKING:
    import plotly.graph_objects as go

    from rooflight.reporting.charts.catalogue import Titled

T = TypeVar("T")


class Displayable(ABC):
    """A report that a notebook shows as an HTML summary followed by charts."""

    _NOTEBOOK_CHARTS: ClassVar[tuple[str, ...]]  # the names of the charts that follow the summary

    @abstractmethod
    def figure(self, name: str) -> "go.Figure": ...

    @abstractmethod
    def _repr_html_(self) -> str: ...

    def _notebook_charts(self) -> tuple[str, ...]:
        return self._NOTEBOOK_CHARTS

    def _chart(self, name: str) -> "Titled":
        from rooflight.reporting.charts.catalogue import CHARTS

        return CHARTS[name]

    def _ipython_display_(self) -> None:
        from rooflight.reporting.charts.frame import CONFIG
        from rooflight.reporting.panels import panel

        display = import_module("IPython.display").display
        display({"text/html": self._repr_html_(), "text/plain": repr(self)}, raw=True)
        for name in self._notebook_charts():
            chart = self._chart(name)
            display({"text/html": str(panel("section", chart.TITLE, chart.HOW_TO_READ))}, raw=True)
            # Plotly's own `show()` would open a browser when IPython runs in a terminal.
            figure = json.loads(self.figure(name).to_json())
            display({"application/vnd.plotly.v1+json": figure | {"config": CONFIG}}, raw=True)


def find_chart(charts: Mapping[str, T], name: str) -> T:
    name = as_value("name", name, str)
    if name not in charts:
        raise RooflightError(
            "no-such-figure", "There is no figure '{name}'. {suggestion}", name=name, suggestion=suggest(name, charts)
        )
    return charts[name]
