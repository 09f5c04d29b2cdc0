"""How a report shows itself as a notebook cell's last value."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, ClassVar, TypeVar

from rooflight.errors import RooflightError, suggest

if TYPE_CHECKING:
    import plotly.graph_objects as go

T = TypeVar("T")


class Displayable(ABC):
    _SHOWN: ClassVar[tuple[str, ...]]  # the figures that follow the text

    @abstractmethod
    def figure(self, name: str) -> "go.Figure": ...

    @abstractmethod
    def _repr_html_(self) -> str: ...

    def _ipython_display_(self) -> None:
        from rooflight.reporting.charts.catalogue import CHARTS
        from rooflight.reporting.charts.frame import CONFIG
        from rooflight.reporting.panels import panel

        display = import_module("IPython.display").display
        display({"text/html": self._repr_html_(), "text/plain": repr(self)}, raw=True)
        for name in self._SHOWN:
            display({"text/html": str(panel("section", CHARTS[name].TITLE, CHARTS[name].HOW_TO_READ))}, raw=True)
            # Not `show()`, which opens a browser when IPython runs in a terminal.
            figure = json.loads(self.figure(name).to_json())
            display({"application/vnd.plotly.v1+json": figure | {"config": CONFIG}}, raw=True)


def choose(charts: Mapping[str, T], name: str) -> T:
    if name not in charts:
        raise RooflightError(f"There is no figure '{name}'. {suggest(name, charts)}")
    return charts[name]
