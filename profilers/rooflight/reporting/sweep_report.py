"""The report that `rooflight.sweep` returns."""

from typing import TYPE_CHECKING, Any

from rooflight.experiments.compare.results import Sweep
from rooflight.reporting.cells import failures, headline, truths
from rooflight.reporting.display import Displayable, find_chart
from rooflight.reporting.summary import summarise_sweep

if TYPE_CHECKING:
    import pandas as pd
    import plotly.graph_objects as go


class SweepReport(Displayable):
    """The measurements of every requested combination of provider, dtype, input size and thread count.

    `rooflight.sweep` creates it. As the last value of a notebook cell, it shows a summary and all three charts.
    """

    _NOTEBOOK_CHARTS = ("matrix", "front", "curves")

    def __init__(self, sweep: Sweep) -> None:
        self._sweep = sweep
        self.id = sweep.id

    @property
    def cells(self) -> "pd.DataFrame":
        """A DataFrame with one row for each combination.

        `run` is an id that `rooflight.load` opens, `on_front` marks the Pareto-optimal cells, and `error` says why a
        cell failed.
        """
        from rooflight.reporting import tables

        return tables.cells(self._sweep)

    def to_dict(self) -> dict[str, Any]:
        """Converts the sweep to plain data.

        Returns:
            The result that `rooflight sweep --json` prints.
        """
        return summarise_sweep(self._sweep)

    def figure(self, name: str) -> "go.Figure":
        """Draws one chart of the sweep.

        Args:
            name: "matrix" for a grid of all cells, "front" for latency against output error with the Pareto front, or
                "curves" for each op's time and verdict against input size.

        Returns:
            A Plotly figure.

        Raises:
            RooflightError: There is no chart of that name.
        """
        from rooflight.reporting.charts.catalogue import SWEEP_CHARTS

        return find_chart(SWEEP_CHARTS, name).draw(self._sweep)

    def __repr__(self) -> str:
        return f"<SweepReport: {headline(self._sweep)}>"

    def _repr_html_(self) -> str:
        from rooflight.reporting.panels import panel, styled

        remarks = panel("remarks", truths(self._sweep), failures(self._sweep))
        return styled(panel("headline", headline(self._sweep)), remarks)
