"""Lists the charts by their public names, in the order in which a report shows them."""

from typing import Protocol, TypeVar

import plotly.graph_objects as go

from rooflight.experiments.compare.results import Comparison, Sweep
from rooflight.experiments.fix.results import FixReport
from rooflight.records.run import Run
from rooflight.reporting.blocks import View
from rooflight.reporting.charts import (
    bandwidth,
    curves,
    fix_curve,
    fix_layers,
    front,
    latency,
    matrix,
    memory,
    roofline,
    sizes,
    standings,
    time,
    timeline,
    treemap,
    waterfall,
)

Subject = TypeVar("Subject", contravariant=True)


class Titled(Protocol):
    TITLE: str
    HOW_TO_READ: str


class Chart(Titled, Protocol[Subject]):
    """The interface that every chart module provides."""

    def draw(self, subject: Subject, /) -> go.Figure: ...


RUN_CHARTS: dict[str, Chart[View]] = {
    "time": time,
    "bandwidth": bandwidth,
    "roofline": roofline,
    "modules": treemap,
    "timeline": timeline,
    "latency": latency,
    "memory": memory,
}
SIZE_CHARTS: dict[str, Chart[View]] = {"sizes": sizes}  # for a run whose samples have several sizes
COMPARISON_CHARTS: dict[str, Chart[Comparison]] = {"standings": standings, "waterfall": waterfall}
SWEEP_CHARTS: dict[str, Chart[Sweep]] = {"matrix": matrix, "front": front, "curves": curves}
FIX_CHARTS: dict[str, Chart[FixReport]] = {"curve": fix_curve, "layers": fix_layers}
CHARTS: dict[str, Titled] = {**RUN_CHARTS, **SIZE_CHARTS, **COMPARISON_CHARTS, **SWEEP_CHARTS, **FIX_CHARTS}


def charts_of(run: Run) -> dict[str, Chart[View]]:
    return RUN_CHARTS | SIZE_CHARTS if run.sizes else RUN_CHARTS
